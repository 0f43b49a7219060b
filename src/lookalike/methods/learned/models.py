"""The published models: the repository, revision and file checksums of each."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

CONFIG = "config.json"
PREPROCESSOR = "preprocessor_config.json"
TENSORS = "model.safetensors"
TOKENIZER = "tokenizer.model"

# The outputs of conversion. The tokenizer is copied.
IMAGE_GRAPH = "image.onnx"
TEXT_GRAPH = "text.onnx"
PROBE_GRAPH = "probe.onnx"
TOKEN_TABLE = "tokens.npy"


@dataclass(frozen=True)
class Model:
    """One revision of a repository on Hugging Face."""

    method: str
    architecture: str  # `model_type` in its config.json
    repository: str
    revision: str
    licence: str
    size: int  # of all its files, in bytes
    checksums: dict[str, str] = field(hash=False)  # SHA-256 by file name


def compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


MODELS = {
    "semantic": Model(
        "semantic",
        "dinov2",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "Apache-2.0",
        88_250_943,
        {
            CONFIG: "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
            PREPROCESSOR: "14e780d86fa1861f8751f868d7f45425b5feb55c38ca26f152ca5097ab30f828",
            TENSORS: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        },
    ),
    "text": Model(
        "text",
        "siglip",
        "google/siglip2-base-patch16-224",
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        "Apache-2.0",
        1_505_042_554,
        {
            CONFIG: "fe8b5fe6d5734360678fd71c11c21e1ea3364bd8598d34295d9206335973ffd7",
            PREPROCESSOR: "9b36b57ebaf20f09bf4c22100ccc21877ea6bfe5aead0c00c59f8af8ccefacfc",
            TOKENIZER: "61a7b147390c64585d6c3543dd6fc636906c9af3865a5548f27f31aee1d4c8e2",
            TENSORS: "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
        },
    ),
}
