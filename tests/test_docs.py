"""The docs' examples run, their links resolve, and they cover the commands and the public API."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from released import export_release
from support import require, require_model

import lookalike
from lookalike.cli import COMMANDS

ROOT = Path(__file__).parents[1]
README, PYTHON_REFERENCE = ROOT / "README.md", ROOT / "docs" / "python.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]


def read_examples(page, language):
    """Concatenate the page's code blocks in `language`."""
    return "".join(
        re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    )


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture(scope="session")
def sample_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sample") / "Pictures"
    subprocess.run([sys.executable, "-m", "lookalike.sample", directory], check=True, capture_output=True)
    return directory


def run_examples(page, sample_directory, tmp_path):
    """Run the `sh` and `python` blocks of a page in order, as a new user who has the sample photos."""
    require(shutil.which("bash"), "the examples need bash")
    if page.name == "learned.md":
        require_model("semantic")
        require_model("text")
    shutil.copytree(sample_directory, tmp_path / "Pictures")
    shutil.copy(sample_directory / "cat/cat.jpg", tmp_path)
    environment = os.environ | {
        "HOME": str(tmp_path),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache")),  # for the models
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
    }
    options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.DEVNULL, "timeout": 600}
    for command in (
        ["bash", "-exo", "pipefail", "-c", read_examples(page, "sh")],
        [sys.executable, "-c", read_examples(page, "python")],
    ):
        process = subprocess.run(command, capture_output=True, text=True, **options)
        assert process.returncode == 0, process.stderr[-3000:]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if read_examples(page, "(?:sh|python)")], ids=lambda page: page.name
)
def test_examples_run(page, sample_directory, tmp_path):
    run_examples(page, sample_directory, tmp_path)


@pytest.mark.slow
def test_examples_of_the_released_manual_run(sample_directory, tmp_path_factory, subtests):
    directory = export_release()
    for page in [directory / "README.md", *(directory / "docs").glob("*.md")]:
        with subtests.test(page.name):
            run_examples(page, sample_directory, tmp_path_factory.mktemp(page.stem))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target_path = page.parent / target if target else page
        assert target_path.exists(), target
        assert not anchor or anchor in list_anchors(target_path), f"{target}#{anchor}"


def test_cited_benchmarks_and_tests_exist():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    paths = set(re.findall(r"\b(?:benchmarks|tests)/[\w/]+(?:\.py)?", manual))
    assert "benchmarks/quality.py" in paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_command_is_documented():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in COMMANDS if f"lookalike {name}" not in manual] == []


def test_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in README.read_text("utf-8")] == []


def test_reference_covers_every_public_name():
    documented_names = re.findall(r"(?:`|\blookalike\.)(\w+)", PYTHON_REFERENCE.read_text("utf-8"))
    assert set(lookalike.__all__) - set(documented_names) == set()


def test_reference_calls_every_public_method_of_index():
    called_names = re.findall(r"\bindex\.(\w+)", read_examples(PYTHON_REFERENCE, "python"))
    assert {name for name in dir(lookalike.Index) if not name.startswith("_")} == set(called_names)
