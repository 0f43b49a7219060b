"""Files that should be identical, but differ in a few bytes."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from PIL import Image
from support import make_photo
from synthetic import encode_image, open_bytes

from lookalike.duplicates import formatting
from lookalike.duplicates.forensics.integrity import compare_integrity, diagnose_corruption

SCENE = make_photo(3, (320, 240))
JPEG, PNG, BMP = (encode_image(SCENE, format, quality=90) for format in ("JPEG", "PNG", "BMP"))


def flip_bit(data, offset, bit=0):
    flipped = bytearray(data)
    flipped[offset] ^= 1 << bit
    return bytes(flipped)


def encode_with_tag(tag, value, format="JPEG"):
    exif = Image.Exif()
    exif[tag] = value
    return encode_image(SCENE, format, exif=exif)


@pytest.fixture
def find_groups(tmp_path, index):
    def write_and_search(files, **options):
        for name, data in files.items():
            (path := tmp_path / "photos" / name).parent.mkdir(exist_ok=True, parents=True)
            path.write_bytes(data)
        return index.duplicates(tmp_path / "photos", **options)

    return write_and_search


def list_members(group):
    return [(member.entry.path.name, member.relation, member.corruption) for member in group.files]


@pytest.mark.parametrize(
    ("intact", "corrupt"),
    [
        (PNG, flip_bit(PNG, len(PNG) // 2)),
        (PNG, flip_bit(PNG, -13)),
        (JPEG, JPEG[:2000] + b"\xff\xd0" + JPEG[2002:]),
        (JPEG, JPEG[:2000] + bytes(512) + JPEG[2512:]),
        (JPEG, flip_bit(JPEG, 0)),
    ],
    ids=["PNG data", "PNG checksum", "JPEG marker", "zeroed sector", "JPEG signature"],
)
def test_the_file_that_fails_its_format_checks_is_corrupt(find_groups, intact, corrupt):
    for _ in range(2):  # the second result is cached
        (group,) = find_groups({"old/a.jpg": corrupt, "b.jpg": intact})
        assert list_members(group) == [("b.jpg", "keeper", None), ("a.jpg", "same", "corrupt")]
        assert (group.reason, group.files[1].is_no_better) == ("undamaged", False)


def test_two_files_that_both_decode_are_undetermined_until_a_backup_votes(find_groups):
    (group,) = find_groups({"a.bmp": flip_bit(BMP, 5000), "b.bmp": BMP})
    assert [member.corruption for member in group.files] == ["undetermined"] * 2
    assert "nothing shows which file is intact" in "".join(formatting.format_lines([group], False))
    (group,) = find_groups({"c.bmp": BMP, "small.jpg": encode_image(SCENE.reduce(2))})
    assert list_members(group) == [
        ("b.bmp", "keeper", None),
        ("c.bmp", "identical", None),
        ("a.bmp", "same", "outvoted"),
        ("small.jpg", "same", None),
    ]
    record = json.loads(json.dumps(formatting.make_record(group), default=str))
    assert [file["corruption"] for file in record["files"]] == [None, None, "outvoted", None]
    assert formatting.format_total([group]).endswith("A file is corrupt in 1 group.")


def test_a_corrupt_file_is_matched_across_two_collections(find_groups, tmp_path):
    files = {"a.png": flip_bit(PNG, -13), "backup/a.png": PNG}
    (group,) = find_groups(files, against=tmp_path / "photos" / "backup")
    assert [(member.side, member.corruption) for member in group.files] == [
        ("against", None),
        ("own", "corrupt"),
    ]


@pytest.mark.parametrize(
    "files",
    [
        (encode_with_tag(274, 1), encode_with_tag(274, 3)),
        (encode_with_tag(274, 1, "TIFF"), encode_with_tag(274, 2, "TIFF")),
        (encode_with_tag(18246, 4), encode_with_tag(18246, 5)),
        (encode_with_tag(18246, 4, "PNG"), encode_with_tag(18246, 5, "PNG")),
        (JPEG + b"rating=4", JPEG + b"rating=5"),
        (BMP, BMP[:5004] + bytes(value ^ 0xFF for value in BMP[5004:5007]) + BMP[5007:]),
    ],
    ids=["orientation", "TIFF orientation", "rating", "PNG rating", "trailer", "one painted pixel"],
)
def test_an_edit_in_place_is_no_corruption(files):
    assert len(files[0]) == len(files[1])
    assert diagnose_corruption(*files) is None


def test_damage_to_a_coding_table_is_reported_and_never_blamed_on_the_intact_file():
    """A smaller quantization step smooths the image, and an unused Huffman code changes no pixel."""
    quantization, huffman_end = JPEG.index(b"\xff\xdb") + 5, JPEG.index(b"\xff\xda")
    offsets = [*range(quantization, quantization + 4), huffman_end - 1]
    assert {diagnose_corruption(JPEG, flip_bit(JPEG, each, bit)) for each in offsets for bit in (0, 1)} <= {
        0,
        1,
    }


def test_every_zeroed_sector_is_found():
    for offset in range(1024, len(JPEG) - 512, 512):
        corrupt = JPEG[:offset] + bytes(512) + JPEG[offset + 512 :]
        assert (diagnose_corruption(JPEG, corrupt), diagnose_corruption(corrupt, JPEG)) == (1, -1)


def test_a_seam_shows_which_file_is_corrupt():
    """A flipped bit in a DC coefficient offsets all later blocks, and leaves the scan valid."""
    intact = encode_image(make_photo(3, (640, 480)), quality=75)
    verdicts = set()
    for offset in range(len(intact) // 2, len(intact) // 2 + 40):
        corrupt = flip_bit(intact, offset, 3)
        if compare_integrity(open_bytes(intact), open_bytes(corrupt)) == 0:
            verdicts.add((diagnose_corruption(intact, corrupt), diagnose_corruption(corrupt, intact)))
    assert (1, -1) in verdicts
    assert verdicts <= {(1, -1), (0, 0), (None, None)}


@seed(0)
@settings(max_examples=40, deadline=None)
@given(st.integers(700, len(JPEG) - 3), st.integers(0, 7))
def test_the_intact_file_is_never_called_corrupt(offset, bit):
    assert diagnose_corruption(JPEG, flip_bit(JPEG, offset, bit)) != -1


def test_a_link_has_no_vote(find_groups, tmp_path):
    find_groups({"bad.bmp": flip_bit(BMP, 5000), "good.bmp": BMP})
    (tmp_path / "photos/link.bmp").hardlink_to(tmp_path / "photos/bad.bmp")
    (group,) = find_groups({})
    assert {member.corruption for member in group.files} == {"undetermined"}
