import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import settings

import lookalike

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Test processes already fill the cores.

from support import LIBRARY_IMAGE_COUNT, make_photo  # It imports NumPy, which reads that variable.

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _isolate_default_index(tmp_path_factory, monkeypatch):
    """Keep tests away from the user's default index."""
    monkeypatch.setenv("LOOKALIKE_INDEX", os.fspath(tmp_path_factory.mktemp("default") / "index"))


@pytest.fixture
def index(tmp_path):
    """An index whose `add` runs on a thread, which saves each test the start of a worker process."""
    with lookalike.Index(tmp_path / "index") as index, ThreadPoolExecutor(1) as executor:
        index.add = functools.partial(index.add, executor=executor)
        yield index


@pytest.fixture
def search_paths(index):
    """A function that returns the sorted paths of all hits in `index`, given options of `Index.search`."""
    return lambda **options: sorted(hit.path for hit in index.search(make_photo(0), n=1000, **options))


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Distinct crops in seven directories. Describing one compiles the kernels before any timeout starts."""
    root = tmp_path_factory.mktemp("library")
    source = make_photo(0, (1200, 900))
    for number in range(LIBRARY_IMAGE_COUNT):
        (root / str(number % 7)).mkdir(exist_ok=True)
        x, y = number % 50 * 16, number // 50 * 16
        source.crop((x, y, x + 384, y + 256)).save(root / f"{number % 7}/{number}.jpg")
    lookalike.describe(source)
    return root
