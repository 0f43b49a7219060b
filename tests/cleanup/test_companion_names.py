"""Matching companions to images by name. No file here needs valid contents."""

import os

import pytest

from lookalike.cleanup.companions import CompanionFinder

LONG_STEM = "Screenshot_20240102_030405_org.example.gallery_app"


@pytest.fixture
def root(tmp_path):
    """A directory whose siblings are not those of other tests."""
    return tmp_path / "root"


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def find_kinds(root, image_name):
    return {
        each.path.relative_to(root).as_posix(): each.kind
        for each in CompanionFinder().find_companions(root / image_name)
    }


@pytest.mark.parametrize(
    ("image", "companion", "kind"),
    [
        ("a.jpg", "a.jpg.supplemental-meta.json", "sidecar"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json", "sidecar"),
        ("a-edited.jpg", "a.jpg.json", "sidecar"),
        (f"{LONG_STEM}.png", f"{LONG_STEM[:46]}.json", "sidecar"),
        ("PXL_1.MP.jpg", "PXL_1.MP", "attachment"),
        ("PXL_1.MP.jpg", "PXL_1.mp4", "attachment"),
        ("MVIMG_1.jpg", "MVIMG_1.MV", "attachment"),
        ("20240101_1.heic", "20240101_1.mp4", "attachment"),
        ("IMG_1.HEIC", "IMG_1_HEVC.MOV", "attachment"),
        ("IMG_1.HEIC", "IMG_1(1).MP4", "attachment"),
        ("IMG_1.HEIC", "IMG_O1.AAE", "sidecar"),
        ("IMG_1.HEIC", "IMG_E1.JPG", "related"),
        ("IMG_E1.JPG", "IMG_1.HEIC", "related"),
        ("IMG_E1.JPG", "IMG_E1.MOV", "attachment"),
        ("a.cr2", "a_01.cr2.xmp", "sidecar"),
        ("a.jpg", "a.jpg.out.pp3", "sidecar"),
        ("a.jpg", "a.jpg.dop", "sidecar"),
        ("a.tif", "a.tif.aux.xml", "sidecar"),
        ("a.jpg", "CaptureOne/Settings166/a.jpg.cos", "sidecar"),
        ("a.nef", "NKSC_PARAM/a.nef.nksc", "sidecar"),
        ("a.jpg", ".a.mov.icloud", "attachment"),
        ("a.jpg", "a.unknown", "attachment"),
        ("a.jpg", "a.jpg.v2.unknown", "attachment"),
        ("a.jpg", "a_mask.png", "attachment"),
        ("a_mask.png", "a.jpg", "subject"),
        ("images/a.jpg", "labels/a.txt", "attachment"),
        ("images/train/a.jpg", "labels/train/a.txt", "attachment"),
        ("train/images/a.jpg", "train/labels/a.txt", "attachment"),
        ("images/w/x/y/z/a.jpg", "labels/w/x/y/z/a.txt", "attachment"),
        ("JPEGImages/a.jpg", "Annotations/a.xml", "attachment"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png", "attachment"),
        ("images/a.jpg", "annotations/trimaps/a.png", "attachment"),
        ("train/a.jpg", "train_masks/a_mask.gif", "attachment"),
        ("scans/a.jpg", "scans/labels/a.json", "attachment"),
        ("images/a.jpg", "poses/a.npy", "related"),
        ("a.tif", "a_seg.npy", "attachment"),
        ("a.jpg", ".a.jpg.xmp", "sidecar"),
        ("a.jpg", "metadata/a.jpg.json", "related"),
        ("scans/a.jpg", "ocr/a.txt", "related"),
        ("images/22_training.tif", "1st_manual/22_manual1.gif", "related"),
        ("scans/train/a.jpg", "ocr/train/a.txt", "related"),
        ("images/img_2.jpg", "gt/gt_img_2.txt", "related"),
        ("image/image_02.png", "mask/mask_02.png", "related"),
        ("mask/mask_02.png", "image/image_02.png", "subject"),
        ("images/a.jpg", "labels/a_points.npy", "attachment"),
        ("scenes/val/ulm/a_leftImg8bit.png", "gtFine/val/ulm/a_gtFine_polygons.json", "attachment"),
        ("masks/val/a.png", "images/val/a.jpg", "subject"),
    ],
)
def test_finds_companion(root, image, companion, kind):
    create_files(root, image, companion)
    assert find_kinds(root, image) == {companion: kind}


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("leftImg8bit/val/ulm/ulm_1_leftImg8bit.png", "gtFine/val/ulm/ulm_1_gtFine_labelIds.png"),
        ("images/21_training.tif", "mask/21_manual1.gif"),
        ("images/a.jpg", "targets/a_mask.png"),
        ("images/val/a_rgb.jpg", "targets/val/a_depth_16.png"),
        ("1_sat.jpg", "1_mask.png"),
        ("train/a.png", "trainannot/a.png"),
        ("Skin_Training_Input/a.jpg", "Skin_Training_GroundTruth/a_segmentation.png"),
        ("train2017/a.jpg", "annotations/panoptic_train2017/a.png"),
        ("imagesTr/la_002_0000.png", "labelsTr/la_002.png"),
    ],
)
def test_image_and_mask_with_different_stems_find_each_other(root, image, mask):
    create_files(root, image, mask)
    assert find_kinds(root, image) == {mask: "attachment"}
    assert find_kinds(root, mask) == {image: "subject"}


def test_mask_with_its_own_sidecar_does_not_move_with_its_image(root):
    create_files(root, "a.jpg", "a_mask.png", "a_mask.png.xmp")
    assert find_kinds(root, "a.jpg") == {"a_mask.png": "related"}


@pytest.mark.parametrize(
    ("image", "others"),
    [
        ("a.jpg", ["ab.xmp", "a notes.docx", "a_2.jpg", "a.png"]),
        ("a.jpg", ["a.1.jpg", "a.1.txt"]),
        ("a.jpg", ["a.png", "a.png.xmp", "._a.png"]),
        ("a.jpg", ["a_01.jpg", "a_01.jpg.xmp"]),
        ("a.jpg", ["a(1).jpg", "a.jpg(1).json"]),
        ("a.jpg", ["a (1).jpg", "a (1).mov"]),
        ("2019/a.jpg", ["2020/a.jpg", "2020/a.xmp"]),
        ("images/a.jpg", ["backup/a.jpg", "backup/a.xmp"]),
        ("images/train/a.jpg", ["labels/val/a.txt"]),
        ("images/a_1.jpg", ["labels/a_2.txt", "backup/a_1 (1).jpg"]),
        ("images/a_left.jpg", ["images/a_right.jpg", "labels/a_right.txt"]),
        ("a_beach.jpg", ["a_notes.txt"]),
        ("2019/a.jpg", ["Ann and Bob/a.jpg"]),
    ],
)
def test_ignores_the_files_of_other_images(root, image, others):
    create_files(root, image, *others)
    assert find_kinds(root, image) == {}


@pytest.mark.parametrize(
    ("image", "companion", "dependent"),
    [
        ("a.jpg", "a.jpg.json", "a-edited.jpg"),
        ("a.jpg", "a.xmp", "a.mov"),
        ("a.jpg", "a.mov.json", "a.mov"),
        ("images/a.jpg", "labels/a.txt", "images/a.png"),
        ("images/a.jpg", "labels/a.txt", "images_infrared/a.jpg"),
    ],
)
def test_shared_companion_is_needed_until_its_last_dependent_is_removed(root, image, companion, dependent):
    create_files(root, image, companion, dependent)
    companions = CompanionFinder()
    (shared,) = (each for each in companions.find_companions(root / image) if each.path == root / companion)
    assert shared.is_needed({root / image})
    assert not shared.is_needed({root / image, root / dependent})


def test_file_system_calls_grow_linearly_with_the_file_count(root, monkeypatch):
    images = [f"images/cat.{number}.jpg" for number in range(200)]
    create_files(root, *images, *(f"labels/cat.{number}.txt" for number in range(200)))
    calls = []
    for module, name in ((os, "scandir"), (os.path, "isfile")):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda path, call=function: (calls.append(path), call(path))[1])
    companions = CompanionFinder()
    assert all(len(companions.find_companions(root / image)) == 1 for image in images)
    assert len(calls) < 3 * len(images)
