"""Reading a model's files as its publisher ships them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from lookalike.errors import LookalikeError
from lookalike.methods.learned.conversion.graph import Affine
from lookalike.methods.learned.models import CONFIG, PREPROCESSOR, TENSORS, Model

TOKEN_EMBEDDINGS = "text_model.embeddings.token_embedding.weight"
_REQUIRED_TENSORS = {"dinov2": "embeddings.cls_token", "siglip": TOKEN_EMBEDDINGS}


class Checkpoint:
    """A model's configuration, and its tensors by name.

    The tensor file is memory-mapped for each read. If it stayed open, all of it would become resident.
    """

    def __init__(self, files: Mapping[str, Path]) -> None:
        self.files = files
        self.config: dict[str, Any] = json.loads(files[CONFIG].read_bytes())
        self.preprocessor: dict[str, Any] = json.loads(files[PREPROCESSOR].read_bytes())

    def __getitem__(self, name: str) -> np.ndarray:
        with safe_open(self.files[TENSORS], "np") as tensors:
            return tensors.get_tensor(name).astype(np.float32, copy=False)

    def read_shape(self, name: str) -> tuple[int, ...]:
        with safe_open(self.files[TENSORS], "np") as tensors:
            return tuple(tensors.get_slice(name).get_shape())

    def read_rows(self, name: str, start: int, stop: int) -> np.ndarray:
        with safe_open(self.files[TENSORS], "np") as tensors:
            return tensors.get_slice(name)[start:stop].astype(np.float32, copy=False)

    def read_linear(self, name: str) -> Affine:
        return Affine(self[f"{name}.weight"].T, self[f"{name}.bias"])


@contextmanager
def open_checkpoint(model: Model, files: Mapping[str, Path]) -> Iterator[Checkpoint]:
    """Open the checkpoint in `files`, and report any sign of a wrong or corrupt model as `LookalikeError`."""
    try:
        source = Checkpoint(files)
        if source.config["model_type"] != model.architecture:
            raise ValueError(f"its type is {source.config['model_type']}")
        source.read_shape(_REQUIRED_TENSORS[model.architecture])
        yield source
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise LookalikeError(
            f"{files[TENSORS].parent} contains no complete model like {model.repository} ({error}); "
            "copy that model's files there again"
        ) from error
