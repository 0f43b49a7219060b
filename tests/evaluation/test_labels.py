import csv
import io
import itertools
import os
import threading
import tracemalloc
import unicodedata
from contextlib import nullcontext, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lookalike import LookalikeError, UsageError
from lookalike.evaluation.datasets import table
from lookalike.evaluation.datasets.dataset import load_dataset

LABELS = {"a/1.jpg": "big cat", "a/2.jpg": "big cat", "b/3.jpg": "café", "b/é 4.png": "café"}
ROWS = "a/1.jpg,big cat\na/2.jpg,big cat\nb/3.jpg,café\nb/é 4.png,café\n"


def create_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def load_labels(*arguments, **options):
    dataset = load_dataset(*arguments, **options)
    return {dataset.get_name(index): label for index, label in enumerate(dataset.labels)}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return create_files(tmp_path_factory.mktemp("labels") / "pets", LABELS)


def load_table(root, text, **options):
    (root.parent / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_labels(root, root.parent / "labels.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeffFile,Label\r\n" + ROWS.replace("\n", "\r\n"),
        ROWS.replace("\n", "\r"),
        "sep=;\n" + ROWS.replace(",", ";"),
        ROWS.replace(",", "\t"),
        "file;label;weight\n" + ROWS.replace(",", ";").replace("\n", ";0,5\n"),
        "My pets, 2024,\n,,\nimage,kind,\n" + ROWS.replace("\n", ",\n,,\n") + "Checked in May,,\n",
        " file , label \n" + ROWS.replace(",", " , ").replace("big ", "big\xa0", 1),
        ROWS.replace("/", "\\"),
        ROWS.replace("a/", "C:\\Users\\me\\pets\\a\\"),
        ROWS.replace("a/", "").replace("b/", "./b/"),
        ROWS.replace("a/", "pets/a/"),
        ROWS.replace(".jpg", "").replace(".png", "").replace("a/", ""),
        ROWS.replace(".jpg", ".JPG"),
        unicodedata.normalize("NFD", ROWS),
        "file,label\n" + ROWS + "file,label\n" + ROWS,
        "n,Class,size,path\n" + "".join(f"{i},{v},{i % 2},{k}\n" for i, (k, v) in enumerate(LABELS.items())),
        "".join(f"{i},{k},{v}\n" for i, (k, v) in enumerate(LABELS.items())),
        "".join(f'"{k}" {v}\n' for k, v in LABELS.items()),
    ],
)
def test_table_layouts_are_inferred(root, text):
    assert load_table(root, text) == LABELS


@given(
    st.lists(
        st.text('ab,;"|= é', min_size=1).map(lambda s: " ".join(f"x{s}".split())), min_size=4, max_size=4
    ),
    st.sampled_from(",;\t"),
)
def test_csv_writer_output_round_trips(root, labels, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(zip(LABELS, labels, strict=True))
    assert load_table(root, text.getvalue()) == dict(zip(LABELS, labels, strict=True))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(root, encoding):
    with pytest.raises(LookalikeError, match="--encoding"):
        load_table(root, ROWS.encode(encoding))
    assert load_table(root, ROWS.encode(encoding), encoding=encoding) == LABELS


@pytest.fixture
def create_pipe(tmp_path):
    """Returns a function that creates a named pipe, to which a thread writes the given chunks."""
    if not hasattr(os, "mkfifo"):
        pytest.skip("needs named pipes")
    path = tmp_path / "pipe"

    def write_chunks(chunks):
        with suppress(BrokenPipeError), path.open("wb") as pipe:
            pipe.writelines(chunks)

    def create(chunks):
        os.mkfifo(path)
        threading.Thread(target=write_chunks, args=[chunks], daemon=True).start()
        return path

    return create


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_labels_are_read_from_a_pipe(root, create_pipe, encoding):
    pipe = create_pipe([("file;label\n" + ROWS.replace(",", ";")).encode(encoding)])
    assert load_labels(root, pipe, encoding=encoding) == LABELS


def test_an_endless_pipe_is_rejected_in_bounded_memory(root, create_pipe, monkeypatch):
    monkeypatch.setattr(table, "MAX_FILE_BYTES", 10_000_000)
    pipe = create_pipe(itertools.repeat(ROWS.encode() * 1000))
    tracemalloc.start()
    try:
        with pytest.raises(LookalikeError, match="pipe exceeds the limit of 10,000,000 bytes"):
            load_labels(root, pipe)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


def test_a_missing_file_a_directory_and_an_unknown_encoding_are_usage_errors(root):
    for path in root / "missing.csv", root:
        with pytest.raises(UsageError, match=f"{path.name}: "):
            load_labels(root, path)
    with pytest.raises(UsageError, match="unknown encoding 'rot13'"):
        load_table(root, ROWS, encoding="rot13")


def test_an_ambiguous_column_must_be_named(root):
    text = "file,animal,place\n" + ROWS.replace("\n", ",home\n").replace("home", "park", 1)
    with pytest.raises(LookalikeError, match="choose among 'animal', 'place' with --label-column"):
        load_table(root, text)
    assert load_table(root, text, column="Animal") == load_table(root, text, column="2") == LABELS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (ROWS + "b/1.jpg,dog\ngone,dog\n", r"2 files that the data set lacks: b/1.jpg \(line 5\), gone"),
        ("1,x.jpg,cat\n2,y.jpg,cat\n3,z.jpg,dog\n", "none of the data set's images; it has x.jpg"),
        ("9,cat\n1,cat\n2,cat\n3,dog\n", r"1 file that the data set lacks: 9 \(line 1\)"),
        (ROWS + "a/1.jpg,dog\n", "line 5: a/1.jpg has labels 'big cat' and 'dog'"),
        (ROWS.replace("big cat", "big, cat", 1), "line 1: more than 2 cells"),
        ("a/1.jpg,\na/2.jpg,\n", "no column of labels"),
        ("", "a column of file names and one of labels"),
    ],
)
def test_invalid_tables_name_the_cause(root, text, cause):
    with pytest.raises(LookalikeError, match=cause):
        load_table(root, text)


def test_a_bare_name_that_matches_two_files_is_rejected(tmp_path):
    with pytest.raises(LookalikeError, match=r"line 1: '1\.jpg' matches 2 images"):
        load_table(create_files(tmp_path / "set", ["a/1.jpg", "b/1.jpg"]), "1.jpg,cat\n")


def test_blank_and_nearly_equal_labels_are_reported(root, caplog):
    labels = load_table(root, ROWS.replace("big cat", "Big cat", 1).replace("café", "", 1))
    assert list(labels) == ["a/1.jpg", "a/2.jpg", "b/é 4.png"]
    assert "1 row with no label: line 3" in caplog.text and "'Big cat' and 'big cat'" in caplog.text


def test_subdirectories_are_classes_below_any_wrapping_directory(tmp_path, caplog):
    names = ["all/cats/10.jpg", "all/cats/2.jpg", "all/dogs/old/1.jpg", "cover.jpg", "all/.thumbnails/1.jpg"]
    expected = [("all/cats/2.jpg", "cats"), ("all/cats/10.jpg", "cats"), ("all/dogs/old/1.jpg", "dogs")]
    assert list(load_labels(create_files(tmp_path, names)).items()) == expected
    assert "1 image with no class: cover.jpg" in caplog.text


def test_flat_wang_directory_is_labeled_by_block(tmp_path):
    labels = load_labels(create_files(tmp_path, [f"image.orig/{n}.jpg" for n in range(1000)]))
    assert list(labels.values()) == [f"{n}-{n + 99}" for n in range(0, 1000, 100) for _ in range(100)]


@pytest.mark.parametrize(
    ("numbers", "expected"),
    [([0, 1, 2, 4], ["0-2"] * 3 + ["3-5"]), ([1, 2, 3, 4, 6], ["1-3"] * 3 + ["4-6"] * 2)],
)
def test_blocks_start_at_zero_or_one(tmp_path, numbers, expected):
    root = create_files(tmp_path, [f"v2_{number:03}.jpg" for number in numbers])
    assert list(load_labels(root, block=3).values()) == expected


def test_ambiguous_numbering_is_rejected(tmp_path):
    root = create_files(tmp_path, [f"{number}.jpg" for number in range(1, 6)])
    with pytest.raises(LookalikeError, match=r"--labels.*--block"):
        load_dataset(root)
    with pytest.raises(LookalikeError, match="do not show where blocks of 3 start"):
        load_dataset(root, block=3)


@pytest.mark.parametrize(
    ("filler", "cause"),
    [
        ("a/1.jpg,big cat\n", None),
        ("note\n", None),
        ("gone.jpg,dog\n", "at least 1,000 files"),
        ("ab,", "a row exceeds 1,000 characters"),
        ('"a\n",', "a row exceeds 1,000 characters"),
    ],
)
def test_memory_does_not_grow_with_the_table(root, monkeypatch, filler, cause):
    monkeypatch.setattr(table, "_SAMPLE_CELLS", 1000)
    monkeypatch.setattr(table, "MAX_ROW_LENGTH", 1000)
    (path := root.parent / "labels.csv").write_bytes((ROWS + filler * 30_000).encode())
    tracemalloc.start()
    try:
        with pytest.raises(LookalikeError, match=cause) if cause else nullcontext():
            assert load_labels(root, path) == LABELS
        assert tracemalloc.get_traced_memory()[1] < 1_000_000  # Keeping all rows would take over 5 MB.
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "template",
    ["{split}/{label}", "data/{split}/images/{label}", "seg_{split}/seg_{split}/{label}", "{label}/{split}"],
)
@pytest.mark.parametrize(
    "splits", [["train", "val", "test"], ["Training Set", "Testing"], ["train2017", "valid"]]
)
def test_splits_are_not_classes(tmp_path, template, splits):
    expected = {
        template.format(split=split, label=label) + "/1.jpg": label
        for split in splits
        for label in ("bus", "train")
    }
    assert load_labels(create_files(tmp_path, expected)) == expected


def test_splits_without_class_directories_need_a_table(tmp_path):
    with pytest.raises(LookalikeError, match="no two class directories"):
        load_dataset(create_files(tmp_path, ["train/images/1.jpg", "val/images/2.jpg"]))
