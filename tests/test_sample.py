import sys

from click.testing import CliRunner

from lookalike.images.picture import Picture
from lookalike.sample import main


def test_sample_has_classes_dates_and_copies_and_overwrites_nothing(tmp_path):
    assert "Made 107" in CliRunner().invoke(main, [str(tmp_path)]).output
    files = sorted(tmp_path.glob("*/*.jpg"))
    assert len({path.parent for path in files}) == 10
    assert len({path.read_bytes() for path in files}) == 105  # two are identical copies
    assert Picture(tmp_path / "cat" / "cat.jpg").facts.taken == "2019-03-09T10:30:00"

    deleted_bytes = files[5].read_bytes()
    files[5].unlink()
    files[6].write_text("mine")
    assert "Made 1 " in CliRunner().invoke(main, [str(tmp_path)]).output
    assert (files[5].read_bytes(), files[6].read_text()) == (deleted_bytes, "mine")


def test_without_scikit_image_the_error_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "skimage", None)
    result = CliRunner().invoke(main, [str(tmp_path)])
    assert result.exit_code == 1 and "pip install scikit-image" in result.output
