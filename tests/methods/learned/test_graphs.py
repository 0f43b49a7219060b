"""The graphs compute what the models define."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf, softmax
from support import make_photo

from lookalike import UsageError, describe
from lookalike.methods.learned import runtime
from lookalike.ranking.dense_scan import normalize_rows


def run_reference_dinov2(tensors, pixels):
    """The tiny model as the paper defines it, with no folded weights and no rotation."""

    def normalize(x, name):
        value = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return value * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    def apply_linear(x, name):
        return x @ tensors[f"encoder.layer.0.{name}.weight"].T + tensors[f"encoder.layer.0.{name}.bias"]

    image = ((pixels / 255 - [0.5, 0.4, 0.3]) / [0.2, 0.25, 0.3]).reshape(11, 2, 11, 2, 3)
    name = "embeddings.patch_embeddings.projection"
    patches = (
        np.einsum("aybxc,ocyx->abo", image, tensors[f"{name}.weight"]).reshape(121, 32)
        + tensors[f"{name}.bias"]
    )
    x = (
        np.vstack([tensors["embeddings.cls_token"][0], patches])
        + tensors["embeddings.position_embeddings"][0]
    )
    q, k, v = (
        apply_linear(normalize(x, "encoder.layer.0.norm1"), f"attention.attention.{part}").reshape(-1, 2, 16)
        for part in ("query", "key", "value")
    )
    attended = np.einsum("hij,jhd->ihd", softmax(np.einsum("ihd,jhd->hij", q, k) / 4, axis=2), v).reshape(
        -1, 32
    )
    x = x + apply_linear(attended, "attention.output.dense") * tensors["encoder.layer.0.layer_scale1.lambda1"]
    hidden = apply_linear(normalize(x, "encoder.layer.0.norm2"), "mlp.fc1")
    x = (
        x
        + apply_linear(hidden * (1 + erf(hidden / 2**0.5)) / 2, "mlp.fc2")
        * tensors["encoder.layer.0.layer_scale2.lambda1"]
    )
    return normalize(x, "layernorm")[0]


@pytest.mark.parametrize("seed", range(3))
def test_reparameterized_graph_equals_the_reference(tmp_path, write_tiny_model, seed, build_float32_tower):
    from lookalike.methods.learned.conversion import towers
    from lookalike.methods.learned.conversion.checkpoint import Checkpoint

    pixels = np.array(make_photo(seed, (22, 22)))
    expected = run_reference_dinov2(write_tiny_model(tmp_path, seed), pixels)
    source = Checkpoint({path.name: path for path in tmp_path.iterdir()})
    assert build_float32_tower(towers.build_dinov2, source)(pixels) == pytest.approx(expected, abs=1e-3)
    assert (
        normalize_rows(runtime.Tower(towers.build_dinov2(source), wide_accumulator=True)(pixels))
        @ normalize_rows(expected)
        > 0.995
    )


@given(st.integers(0, 1000), st.floats(1, 1e4))
def test_outlier_token_does_not_degrade_the_other_tokens(seed, size):
    from lookalike.methods.learned.conversion.graph import Affine, Graph

    rng = np.random.default_rng(seed)
    layer = Affine(rng.normal(size=(64, 16)), rng.normal(size=16))
    tokens = rng.random((8, 64), np.float32)
    tokens[3] *= size
    graph = Graph(np.float32, [8, 64])
    tower = runtime.Tower(
        graph.serialize_model(graph.add_linear_after_gelu(graph.input, layer)), wide_accumulator=True
    )
    actual, expected = tower(tokens).reshape(8, 16), tokens @ layer.weight + layer.bias
    assert (np.linalg.norm(actual - expected, axis=1) < 0.03 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize(("probe_result", "needs_wide"), [(1.0, False), (0.506, True)])
def test_a_kernel_that_overflows_is_replaced(tiny_method, monkeypatch, probe_result, needs_wide):
    """Two products of 255 and 127 saturate at 32,767, which is 0.506 of their sum."""
    requested = []

    class FakeTower:
        length = 2

        def __init__(self, graph, wide_accumulator=False):
            requested.append(wide_accumulator)

        def __call__(self, array):
            return array * probe_result

    monkeypatch.setattr(runtime, "Tower", FakeTower)
    runtime.load_tower(tiny_method.files, "image.onnx")
    assert requested == [False, needs_wide]


def test_the_probe_is_exact_on_the_exact_kernel():
    from lookalike.methods.learned.conversion.graph import build_probe

    assert runtime.Tower(build_probe(), wide_accumulator=True)(
        np.ones((64, 64), np.float32)
    ) == pytest.approx(1)


def test_a_worker_gets_the_same_descriptors(semantic, text):
    """It has one thread, and has seen other images before."""
    job = pickle.dumps(([semantic, text], [make_photo(1), make_photo(0)]))
    script = (
        "import pickle, sys, lookalike; methods, images = pickle.load(sys.stdin.buffer);"
        "pickle.dump([[lookalike.describe(i, m) for i in images][-1] for m in methods], sys.stdout.buffer)"
    )
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    process = subprocess.run(
        [sys.executable, "-c", script], input=job, env=environment, capture_output=True, check=True
    )
    for method, worker_descriptor in zip([semantic, text], pickle.loads(process.stdout), strict=True):
        assert np.array_equal(worker_descriptor, describe(make_photo(0), method))
        assert np.array_equal(worker_descriptor, method.unpack(method.pack(worker_descriptor)))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5000), (40, 40)])
@pytest.mark.parametrize("value", [0, 255])
def test_uniform_and_thin_images_have_unit_descriptors(semantic, text, shape, value):
    for method in (semantic, text):
        descriptor = describe(np.full((*shape, 3), value, np.uint8), method)
        assert np.linalg.norm(descriptor) == pytest.approx(1, abs=1e-3)


def test_tokenizer_normalizes_case_whitespace_and_unicode(text):
    tokenize = runtime.get_text_tower(text.files).tokenize_text
    from_transformers = [235250, 3118, 1986, 575, 573, 8980, 1] + [0] * 57
    assert (
        tokenize("a red bus in the rain") == tokenize(" A Red\u00a0BUS  in the\train\n") == from_transformers
    )
    assert tokenize("un autobu\u0301s") == tokenize("un autobús")
    assert tokenize("<eos> caf\udce9 猫").count(1) == 1
    assert 0 not in tokenize("bus " * 63)
    with pytest.raises(UsageError, match="too long"):
        tokenize("bus " * 64)
