import json

import numpy as np
import pytest
from support import require, require_model

from lookalike.methods import learned
from lookalike.methods.learned import runtime


@pytest.fixture(autouse=True, scope="session")
def _require_extra():
    require(learned.is_extra_installed(), "needs the extra `learned`")


@pytest.fixture(scope="session")
def semantic():
    require_model("semantic")
    return learned.Semantic()


@pytest.fixture(scope="session")
def text():
    require_model("text")
    return learned.Text()


@pytest.fixture
def build_float32_tower(monkeypatch):
    """Returns a function that builds a tower without quantization."""
    from lookalike.methods.learned.conversion.graph import Graph

    def build(build_graph, checkpoint):
        with monkeypatch.context() as patch:
            patch.setattr(Graph, "add_linear", Graph.add_exact_linear)
            patch.setattr(Graph, "add_linear_after_gelu", Graph.add_exact_linear)
            return runtime.Tower(build_graph(checkpoint))

    return build


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """An empty directory for converted models."""
    monkeypatch.setenv("LOOKALIKE_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(scope="session")
def write_tiny_model():
    """Writes the files of a DINOv2 with one narrow layer of random weights, and returns its tensors."""

    def write(directory, seed=0, width=32, patch=2):
        from safetensors.numpy import save_file

        layer = "encoder.layer.0"
        shapes = {
            "embeddings.cls_token": (1, 1, width),
            "embeddings.position_embeddings": (1, 1 + 11 * 11, width),
            f"{layer}.layer_scale1.lambda1": (width,),
            f"{layer}.layer_scale2.lambda1": (width,),
        }
        weights = {
            "embeddings.patch_embeddings.projection": (width, 3, patch, patch),
            **{f"{layer}.attention.attention.{part}": (width, width) for part in ("query", "key", "value")},
            f"{layer}.attention.output.dense": (width, width),
            f"{layer}.mlp.fc1": (2 * width, width),
            f"{layer}.mlp.fc2": (width, 2 * width),
            **dict.fromkeys([f"{layer}.norm1", f"{layer}.norm2", "layernorm"], (width,)),
        }
        for name, shape in weights.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        rng = np.random.default_rng(seed)
        tensors = {name: rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in shapes.items()}
        config = {
            "model_type": "dinov2",
            "hidden_act": "gelu",
            "hidden_size": width,
            "layer_norm_eps": 1e-6,
            "num_attention_heads": 2,
            "num_hidden_layers": 1,
            "patch_size": patch,
        }
        scaling = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.25, 0.3]}
        directory.mkdir(exist_ok=True)
        save_file(tensors, directory / "model.safetensors")
        (directory / "config.json").write_text(json.dumps(config))
        (directory / "preprocessor_config.json").write_text(json.dumps(scaling))
        return tensors

    return write


@pytest.fixture
def tiny_method(tmp_path, model_directory, write_tiny_model):
    """Method semantic on a tiny model from a local directory, not yet converted."""
    write_tiny_model(tmp_path / "tiny")
    return learned.Semantic(weights=str(tmp_path / "tiny"))
