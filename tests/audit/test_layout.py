import json

import pytest

from lookalike import LookalikeError
from lookalike.audit.directories import find_masks
from lookalike.audit.layout import read_layout


def read_pairs(root, names, texts=None, labels=True):
    """Write `texts`, and return the (label, split) of each image in `names`."""
    for name, text in (texts or {}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    layout = read_layout(
        root, [root / name for name in names], root / labels if isinstance(labels, str) else labels
    )
    return [(layout.labels.get(i), layout.splits.get(i)) for i in range(len(names))]


def make_coco(categories_by_file):
    return json.dumps(
        {
            "images": [{"id": i, "file_name": name} for i, name in enumerate(categories_by_file)],
            "categories": [{"id": 7, "name": "cat"}, {"id": 9, "name": "dog"}],
            "annotations": [
                {"image_id": i, "category_id": category, "segmentation": {"counts": [1], "size": [1, 1]}}
                for i, categories in enumerate(categories_by_file.values())
                for category in categories
            ],
        }
    )


@pytest.mark.parametrize(
    "expected",
    [
        {"cat/1.jpg": ("cat", None), "train/2.jpg": ("train", None), "3.jpg": (None, None)},
        {"train/cat/1.jpg": ("cat", "train"), "val/dog/2.jpg": ("dog", "val"), "test/3.jpg": (None, "test")},
        {"cat/train/1.jpg": ("cat", "train"), "dog/test/2.jpg": ("dog", "test")},
        {"images/train/1.jpg": (None, "train"), "images/valid/2.jpg": (None, "valid")},
        {"1.jpg": (None, None), "2.jpg": (None, None)},
        {"train/a/images/1.jpg": ("a", "train"), "train/b/images/2.jpg": ("b", "train")}
        | {"val/images/3.jpg": (None, "val"), "test/x/b/4.jpg": ("b", "test")},
        {"train/a/1.jpg": ("a", "train"), "train/train/2.jpg": ("train", "train")}
        | {"test/x/a/3.jpg": ("a", "test"), "test/x/c/4.jpg": ("c", "test")},
        {"train/images/1.jpg": (None, "train"), "train/depth/1.png": (None, "train")}
        | {"test/images/2.jpg": (None, "test")},
        {"data/train/a/1.jpg": ("a", "train"), "data/test/b/2.jpg": ("b", "test")}
        | {"docs/figures/3.jpg": (None, None), "runs/detect/4.jpg": (None, None)},
        {f"data/{label}/{i}.jpg": (label, None) for label in "ab" for i in range(10)}
        | {"runs/train/1.jpg": (None, None), "runs/val/2.jpg": (None, None)},
        {f"a/{i}.jpg": ("a", None) for i in range(20)} | {"b/1.jpg": ("b", None)},
        {f"{split}/{label}/1.jpg": (label, split) for split in ("train", "public") for label in "ab"},
        {
            f"{label}/{split}/1.jpg": (label, split)
            for split in ("train", "val")
            for label in ("bus", "train")
        },
        {"trainA/1.jpg": ("A", "train"), "trainB/1.jpg": ("B", "train"), "testB/1.jpg": ("B", "test")},
    ],
)
def test_directories(tmp_path, expected):
    assert read_pairs(tmp_path, list(expected)) == list(expected.values())


def test_table_with_a_column_of_splits(tmp_path):
    texts = {"labels.csv": "file;split;label\na.jpg;train;cat\nb.jpg;test;dog\n"}
    pairs = read_pairs(tmp_path, ["a.jpg", "b.jpg", "c.jpg"], texts, "labels.csv")
    assert pairs == [("cat", "train"), ("dog", "test"), (None, None)]


@pytest.mark.parametrize("template", ["{kind}/{split}/{name}", "{split}/{kind}/{name}"])
@pytest.mark.parametrize(
    "names",
    [
        {"data.yaml": "names: [cat, no]"},
        {"set.yml": "nc: 2\nnames:\n  0: cat\n  1: no"},
        {"classes.txt": "cat\nno\n"},
    ],
)
def test_yolo(tmp_path, template, names):
    boxes = {
        ("train", "a"): "0 .5 .5 .1 .1\r\n",
        ("train", "b"): "1 .5 .5 .1 .1\n0 0 0 1 0 1 1\n",
        ("val", "a"): "",
    }
    texts = {template.format(kind="labels", split=s, name=f"{n}.txt"): text for (s, n), text in boxes.items()}
    images = [template.format(kind="images", split=s, name=f"{n}.jpg") for s, n in boxes]
    assert read_pairs(tmp_path, images, texts | names) == [
        ("cat", "train"),
        ("cat, no", "train"),
        (None, "val"),
    ]


def test_oversized_class_names_fall_back_to_numbers(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("lookalike.audit.yolo.MAX_YOLO_BYTES", 20)
    texts = {"a.txt": "0 .5 .5 .1 .1", "classes.txt": "cat\n" * 10}
    assert read_pairs(tmp_path, ["a.jpg"], texts) == [("0", None)]
    assert "classes.txt: exceeds the limit" in caplog.text


def test_captions_and_sidecars_are_not_annotations(tmp_path):
    texts = {"cat/1.txt": "2 cats on a sofa", "dog/2.json": '{"title": "images"}', "broken.json": "{"}
    assert read_pairs(tmp_path, ["cat/1.jpg", "dog/2.jpg"], texts) == [("cat", None), ("dog", None)]


@pytest.mark.parametrize(
    "template",
    [
        "annotations/instances_{}2017.json",
        "annotations/{}_annotations.json",
        "{}2017/_annotations.coco.json",
        "{}2017/annotations/instances.json",
    ],
)
def test_coco_with_equal_names_in_two_splits(tmp_path, template):
    texts = {template.format("train"): make_coco({"1.jpg": [7, 7], "2.jpg": [9, 7]})}
    texts[template.format("val")] = make_coco({"1.jpg": [9], "missing.jpg": []})
    pairs = read_pairs(tmp_path, ["train2017/1.jpg", "train2017/2.jpg", "val2017/1.jpg"], texts)
    assert pairs == [("cat", "train2017"), ("cat, dog", "train2017"), ("dog", "val2017")]


@pytest.mark.parametrize("template", ["{}.json", "{}_annotations.json"])
def test_coco_file_names_give_the_splits_of_one_directory(tmp_path, template):
    texts = {
        template.format("train"): make_coco({"1.jpg": [7]}),
        template.format("val"): make_coco({"2.jpg": [9]}),
    }
    assert read_pairs(tmp_path, ["images/1.jpg", "images/2.jpg"], texts) == [("cat", "train"), ("dog", "val")]


@pytest.mark.parametrize("text", ["{", "[]", '{"images": 1}', make_coco({"other.jpg": [7]})])
def test_invalid_coco_file_is_named(tmp_path, text):
    with pytest.raises(LookalikeError, match=r"bad\.json"):
        read_pairs(tmp_path, ["1.jpg"], {"bad.json": text}, "bad.json")


@pytest.mark.parametrize(("name", "length"), [("labels.json", 40), ("_annotations.coco.json", 0)])
def test_truncated_coco_file_is_detected(tmp_path, name, length):
    with pytest.raises(LookalikeError, match=f"{name} is damaged"):
        read_pairs(tmp_path, ["1.jpg"], {name: make_coco({"1.jpg": [7]})[:length]})


def test_coco_file_does_not_label_another_directory_in_place_of_a_deleted_image(tmp_path):
    texts = {"x/labels.json": make_coco({"0.jpg": [7], "1.jpg": [7]})}
    texts["y/labels.json"] = make_coco({"0.jpg": [9], "1.jpg": [9]})
    pairs = read_pairs(tmp_path, ["x/data/0.jpg", "y/data/0.jpg", "y/data/1.jpg"], texts)
    assert pairs == [("cat", None), ("dog", None), ("dog", None)]


@pytest.mark.parametrize(("name", "expected"), [("0", None), ("2", "dog")])
def test_table_named_after_a_split_labels_another_only_if_names_are_unique(tmp_path, name, expected):
    texts = {"train.csv": "id,label\n0,cat\n" + "2,dog\n" * bool(expected)}
    pairs = read_pairs(tmp_path, ["train/0.jpg", f"val/{name}.jpg"], texts, "train.csv")
    assert pairs == [("cat", "train"), (expected, "val")]


def test_yolo_description_declares_splits(tmp_path):
    texts = {"data.yaml": "path: /other\ntrain: [a.txt, images/more]\nval: b.txt\ntest:\nnames: [cat]"}
    texts |= {"a.txt": "./images/1.jpg\nimages/2.jpg\n", "b.txt": "images/2.jpg\n\nimages/3.jpg"}
    (tmp_path / "images/more").mkdir(parents=True)
    pairs = read_pairs(tmp_path, [f"images/{name}.jpg" for name in (1, 2, 3, "more/4")], texts)
    assert [split for _, split in pairs] == ["train", "train, val", "val", "train"]


def test_hugging_face_metadata(tmp_path):
    texts = {"train/metadata.csv": "file_name,text,label\n1.jpg,a pet,cat\n"}
    texts["test/metadata.jsonl"] = '{"file_name": "1.jpg", "label": 0, "kind": "dog"}\n'
    texts["val/metadata.csv"] = "file_name,text\n1.jpg,a pet\n"
    names = ["train/1.jpg", "test/1.jpg", "val/1.jpg"]
    assert read_pairs(tmp_path, names, texts) == [("cat", "train"), ("0", "test"), (None, "val")]
    files = [tmp_path / name for name in names]
    assert read_layout(tmp_path, files, tmp_path / "test/metadata.jsonl", "kind").labels == {1: "dog"}
    with pytest.raises(LookalikeError, match=r"metadata\.jsonl is not a metadata file"):
        read_pairs(tmp_path, names, {"test/metadata.jsonl": '{"file_name": "1.'})


def test_masks_are_beside_a_directory_of_images(tmp_path):
    masks = {tmp_path / "a/masks/train/1.png", tmp_path / "b/SegmentationClass/1.png"}
    others = [
        "a/images/train/1.jpg",
        "a/with_mask/1.jpg",
        "b/JPEGImages/1.jpg",
        "c/masks/1.jpg",
        "c/hats/1.jpg",
    ]
    assert find_masks(tmp_path, [*masks, *(tmp_path / name for name in others)]) == masks
