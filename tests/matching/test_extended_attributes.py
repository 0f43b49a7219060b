import os
import subprocess
import sys

import pytest
from matching.apple_double import encode_apple_double

from lookalike.matching.extended_attributes import find_missing_attributes

TAG, AUTOMATIC = {
    "win32": ("comment", "Zone.Identifier"),
    "darwin": ("com.apple.metadata:kMDItemFinderComment", "com.apple.quarantine"),
}.get(sys.platform, ("user.xdg.comment", "user.xdg.origin.url"))


def set_attribute(path, name, value):
    if sys.platform == "win32":
        with open(f"{path}:{name}", "w") as stream:
            stream.write(value)
        if len(os.listdir(path.parent)) > 2:
            pytest.skip("needs NTFS streams")
    elif sys.platform == "darwin":
        subprocess.run(["xattr", "-w", name, value, path], check=True)
    else:
        os.setxattr(path, name, value.encode())


@pytest.fixture
def paths(tmp_path):
    paths = tmp_path / "copy.jpg", tmp_path / "kept.jpg"
    for path in paths:
        path.write_bytes(b"image")
    return paths


def test_plain_files_lack_nothing(paths):
    assert find_missing_attributes(*paths) == []


def test_user_attributes_count_by_name_and_value(paths):
    copy, kept = paths
    set_attribute(copy, AUTOMATIC, "downloaded")
    set_attribute(copy, TAG, "wedding")
    assert find_missing_attributes(copy, kept) == [TAG]
    assert find_missing_attributes(kept, copy) == []
    set_attribute(kept, TAG, "funeral")
    assert find_missing_attributes(copy, kept) == [TAG]
    set_attribute(kept, TAG, "wedding")
    assert find_missing_attributes(copy, kept) == []


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (encode_apple_double({}), []),
        (encode_apple_double({"com.apple.provenance": b"1"}, fork=b""), []),
        (encode_apple_double({"com.apple.macl": b"1", "note": b"wedding"}), ["note"]),
        (encode_apple_double({}, finder_info=bytes(9) + b"\x0c" + bytes(22)), ["com.apple.FinderInfo"]),
        (encode_apple_double({}, fork=b"icon"), ["com.apple.ResourceFork"]),
        (encode_apple_double({"note": b"wedding"})[:125], ["AppleDouble data"]),
        (b"another format", ["AppleDouble data"]),
    ],
    ids=range(7),
)
def test_attributes_in_an_apple_double_file_count(paths, data, expected):
    copy, kept = paths
    copy.with_name("._copy.jpg").write_bytes(data)
    assert find_missing_attributes(copy, kept) == expected
    kept.with_name("._kept.jpg").write_bytes(data)
    assert find_missing_attributes(copy, kept) == []
