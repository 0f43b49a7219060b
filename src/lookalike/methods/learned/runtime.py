"""Inference on converted models with ONNX Runtime. A process loads each model once."""

import os
import threading
import unicodedata
from functools import lru_cache
from pathlib import Path

import numpy as np

from lookalike.errors import UsageError
from lookalike.methods.learned.models import IMAGE_GRAPH, PROBE_GRAPH, TEXT_GRAPH, TOKEN_TABLE, TOKENIZER
from lookalike.methods.learned.weights import Weights

MAX_THREADS = 4  # inference on one image does not scale further
_load_lock = threading.Lock()


class Tower:
    """An ONNX graph that maps one array to one vector. It is thread-safe."""

    def __init__(self, graph: Path | bytes, wide_accumulator: bool = False) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library loads
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # for Windows, and for callers who loaded it before
        options = onnxruntime.SessionOptions()
        is_worker = os.environ.get("OMP_NUM_THREADS") == "1"
        options.intra_op_num_threads = 1 if is_worker else min(MAX_THREADS, os.cpu_count() or 1)
        options.log_severity_level = 3
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.x64quantprecision", str(int(wide_accumulator)))
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.length: int = self._session.get_inputs()[0].shape[0]  # the side in pixels, or the token count

    def __call__(self, array: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"input": array})[0]


def load_tower(weights: Weights, name: str) -> Tower:
    """Load the converted graph `name` with the fastest int8 kernel that is exact on this processor.

    On x86 without VNNI, the default kernel saturates its 16-bit accumulators. The kernel with wide
    accumulators takes twice as long on every x86 processor, so a probe graph tests whether it is needed.
    """
    probe = Tower(weights.get_verified_file(PROBE_GRAPH))
    is_exact = np.allclose(probe(np.ones((probe.length, probe.length), np.float32)), 1, atol=0.01)
    return Tower(weights.get_verified_file(name), wide_accumulator=not is_exact)


class TextTower:
    """The tokenizer, embedding table and graph that map text to a vector."""

    def __init__(self, weights: Weights) -> None:
        from sentencepiece import SentencePieceProcessor

        self._tower = load_tower(weights, TEXT_GRAPH)
        tokenizer_model = weights.get_verified_file(TOKENIZER).read_bytes()
        self._tokenizer = SentencePieceProcessor(model_proto=tokenizer_model)
        self._table = np.load(weights.directory / TOKEN_TABLE, mmap_mode="r")

    def tokenize_text(self, text: str) -> list[int]:
        """Tokenize as in training: normalized, in lower case, with an end token and padding."""
        tokenizer, length = self._tokenizer, self._tower.length
        valid_text = text.encode(errors="replace").decode()
        token_ids = tokenizer.encode(" ".join(unicodedata.normalize("NFKC", valid_text).lower().split()))
        if len(token_ids) >= length:
            raise UsageError(
                f"the text is too long: it has {len(token_ids):,} tokens, and the limit is {length - 1}"
            )
        return [*token_ids, tokenizer.eos_id(), *[tokenizer.pad_id()] * (length - 1 - len(token_ids))]

    def __call__(self, text: str) -> np.ndarray:
        records = self._table[self.tokenize_text(text)]
        return self._tower(records["values"] * records["scale"][:, None])


def get_image_tower(weights: Weights) -> Tower:
    with _load_lock:
        return _load_image_tower(weights, weights.identity)


def get_text_tower(weights: Weights) -> TextTower:
    with _load_lock:
        return _load_text_tower(weights, weights.identity)


@lru_cache(2)
def _load_image_tower(weights: Weights, identity: str) -> Tower:
    return load_tower(weights, IMAGE_GRAPH)


@lru_cache(1)
def _load_text_tower(weights: Weights, identity: str) -> TextTower:
    return TextTower(weights)
