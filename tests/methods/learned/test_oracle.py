"""Our graphs against `transformers`. These need the extra `oracle`."""

from importlib.util import find_spec

import numpy as np
import pytest
from support import get_shared_path, require

from lookalike.images.picture import Picture
from lookalike.methods.learned import runtime
from lookalike.progress import ignore_progress
from lookalike.ranking.dense_scan import normalize_rows

pytestmark = pytest.mark.slow


def load_models(method):
    """The publisher's files, and the same as a model of `transformers`."""
    from lookalike.methods.learned import hub
    from lookalike.methods.learned.conversion.checkpoint import Checkpoint

    require(find_spec("transformers"), "needs the extra `oracle`")
    from transformers import AutoModel

    model = method.files.model
    reference = AutoModel.from_pretrained(model.repository, revision=model.revision).requires_grad_(False)
    return Checkpoint(hub.fetch_files(model, ignore_progress)), reference


def compute_cosines(actual, expected):
    return (normalize_rows(np.array(actual)) * normalize_rows(expected.numpy())).sum(axis=1)


@pytest.mark.parametrize(("name", "graph"), [("semantic", "build_dinov2"), ("text", "build_siglip_image")])
def test_image_graphs(name, graph, request, build_float32_tower):
    method = request.getfixturevalue(name)
    source, reference = load_models(method)
    from transformers import AutoImageProcessor

    from lookalike.methods.learned.conversion import towers

    tower = build_float32_tower(getattr(towers, graph), source)
    paths = sorted(get_shared_path("data/wang").glob("*/*"))[::100]
    images = [Picture(path).pixels(tower.length, square=True) for path in paths]
    processor = AutoImageProcessor.from_pretrained(method.files.model.repository)
    inputs = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
    expected = getattr(reference, "vision_model", reference)(**inputs).pooler_output
    exact = compute_cosines([tower(image) for image in images], expected)
    stored = compute_cosines([method.describe(Picture(path)) for path in paths], expected)
    print(f"{name}: float {exact.min():.6f} at least, int8 {stored.mean():.4f} on average")
    assert exact.min() > 0.9999 and stored.mean() > 0.985


def test_text_graph(text, build_float32_tower):
    source, reference = load_models(text)
    from transformers import AutoTokenizer

    from lookalike.methods.learned.conversion import towers

    texts = [
        "a red bus in the rain",
        "zwei elefanten auf der straße",
        "montañas",
        "雪の中の猫 😀",
        "route 66, 1950",
    ]
    tokenizer = AutoTokenizer.from_pretrained(text.files.model.repository)
    token_ids = tokenizer(texts, padding="max_length", max_length=64, return_tensors="pt").input_ids
    text_tower = runtime.get_text_tower(text.files)
    assert [text_tower.tokenize_text(caption) for caption in texts] == token_ids.tolist()
    expected = reference.text_model(token_ids).pooler_output
    tower = build_float32_tower(towers.build_siglip_text, source)
    exact = compute_cosines(
        [tower(row) for row in reference.text_model.embeddings.token_embedding(token_ids).numpy()], expected
    )
    stored = compute_cosines([text_tower(caption) for caption in texts], expected)
    print(f"words: float {exact.min():.6f} at least, int8 {stored.mean():.4f} on average")
    assert exact.min() > 0.9999 and stored.min() > 0.995
