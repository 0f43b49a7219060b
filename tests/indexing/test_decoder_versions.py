"""An update reads again the files that an older decoder read, and describes only those that it misread."""

import os
import shutil

import numpy as np
import pytest
from support import make_photo, write_photos

import lookalike
from lookalike.errors import UnreadableImage
from lookalike.images import picture
from lookalike.images.formats import DECODER_VERSION
from lookalike.indexing import feature_extraction, update


def downgrade_catalogue(index):
    """Make the catalogue look as if decoder version 1 had filled it."""
    with index.catalogue.transaction() as db:
        db.execute("UPDATE contents SET decoder_version = 1")
        db.execute("UPDATE skips SET decoder_version = 1")
        db.execute("UPDATE directories SET listing_digest = x'00'")


def misread_first_photo(monkeypatch):
    """Decode `1.jpg` as another image until `monkeypatch` is undone."""
    picture_class = picture.Picture
    monkeypatch.setattr(
        picture,
        "Picture",
        lambda data, name: picture_class(make_photo(9, (90, 60)) if "1.jpg" in name else data),
    )


def require_current_decoder_for_first_photo(monkeypatch):
    class Picture(picture.Picture):
        def __init__(self, source, name=""):
            super().__init__(source, name)
            self.min_decoder_version = DECODER_VERSION if "1.jpg" in name else 1

    monkeypatch.setattr(picture, "Picture", Picture)


@pytest.mark.parametrize("first_method", ["markov", "fingerprint"])
def test_only_misread_files_are_described_again_by_every_method(index, tmp_path, monkeypatch, first_method):
    misread_path, _ = write_photos(tmp_path / "p", [1, 2])
    shutil.copytree(tmp_path / "p", tmp_path / "backup")
    with monkeypatch.context() as patch:
        misread_first_photo(patch)
        index.add([tmp_path / "p", tmp_path / "backup"], ["markov", "histogram", "fingerprint"])
    downgrade_catalogue(index)
    content = index.get_entry(misread_path).content
    index.catalogue.db.execute("INSERT INTO encoding_metadata SELECT id, '', 0 FROM contents")
    assert len(index.search(make_photo(2))) == 4

    with monkeypatch.context() as patch:
        require_current_decoder_for_first_photo(patch)
        summary = index.add(tmp_path / "p", first_method)
    assert (summary.unchanged, summary.described) == (2, 1)
    assert index.get_entry(tmp_path / "backup/1.jpg").width == 240
    assert index.catalogue.db.execute("SELECT content = ? FROM encoding_metadata", [content]).fetchall() == [
        (0,)
    ]
    assert list(index.status().methods.values()) == [2, 2, 2]

    assert index.add(tmp_path / "backup", index.methods()).described == 0
    for method in ("markov", "histogram"):
        gallery = index.gallery(method)
        (descriptor,) = gallery.load_descriptors(np.flatnonzero(gallery.ids == content))
        np.testing.assert_array_equal(descriptor, lookalike.describe(misread_path, method))
    monkeypatch.setattr(update, "run_extraction_jobs", None)
    assert index.update_all(index.methods()).unchanged == 4


def test_skipped_files_are_tried_again_once(index, tmp_path, monkeypatch):
    def refuse(data, name):
        raise UnreadableImage(name, "unsupported variant")

    write_photos(tmp_path / "p", [1])
    (tmp_path / "p/text.jpg").write_text("no image")
    with monkeypatch.context() as patch:
        patch.setattr(picture, "Picture", refuse)
        assert len(index.add(tmp_path / "p").skipped) == 2
    assert index.update_all().added == 0
    downgrade_catalogue(index)
    assert index.update_all().added == 1
    monkeypatch.setattr(update, "run_extraction_jobs", None)
    assert [skip.path.name for skip in index.update_all().skipped] == ["text.jpg"]


@pytest.mark.parametrize("reason", ["cloud placeholder", "unreadable"])
def test_a_file_that_cannot_be_read_again_keeps_its_descriptors(
    index, search_paths, tmp_path, monkeypatch, reason
):
    def refuse(path):
        raise UnreadableImage(os.fsdecode(path), reason, is_permanent=False)

    paths = write_photos(tmp_path / "p", [1])
    index.add(tmp_path / "p")
    downgrade_catalogue(index)
    with monkeypatch.context() as patch:
        patch.setattr(feature_extraction, "read_file", refuse)
        index.update_all()
    assert search_paths() == paths
    index.update_all()
    assert index.catalogue.db.execute("SELECT decoder_version FROM contents").fetchall() == [
        (DECODER_VERSION,)
    ]
