"""`import`: what is present is safe to erase, and no kill point loses or overwrites a file."""

import errno
import io
import json
import os
import shutil
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import pytest
import support
from cleanup.albums import Album, InProcessIndex, encode_photo, simulate_kill
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lookalike import UsageError
from lookalike.cleanup import disk, operation_journal, verified_copies
from lookalike.cli import cli
from lookalike.images.picture import Picture
from lookalike.importing import copying

DAY = "lib/2021/2021-06-30"


def add_exif(data, time="2021:06:30 14:05:09", thumbnail=b""):
    """Insert a capture time, and optionally a thumbnail, without changing the compressed samples."""

    def pack_directory(entries, next_offset):
        rows = (
            tag.to_bytes(2) + kind.to_bytes(2) + n.to_bytes(4) + value.to_bytes(4)
            for tag, kind, n, value in entries
        )
        return len(entries).to_bytes(2) + b"".join(rows) + next_offset.to_bytes(4)

    tiff = b"MM\0*\0\0\0\x08" + pack_directory([(34665, 4, 1, 26)], 64 * bool(thumbnail))
    tiff += pack_directory([(36867, 2, 20, 44)], 0) + time.encode() + b"\0"
    tiff += (
        pack_directory([(513, 4, 1, 94), (514, 4, 1, len(thumbnail))], 0) + thumbnail if thumbnail else b""
    )
    return data[:2] + b"\xff\xe1" + (len(tiff) + 8).to_bytes(2) + b"Exif\0\0" + tiff + data[2:]


def encode_camera_photo(seed, time="2021:06:30 14:05:09"):
    padded = Image.new("RGB", (160, 120))
    padded.paste(Image.open(io.BytesIO(encode_photo(seed))).resize((160, 106)), (0, 7))
    padded.save(thumbnail := io.BytesIO(), "JPEG")
    return add_exif(encode_photo(seed), time, thumbnail.getvalue())


class Card(Album):
    """A source `card` and a library `lib`."""

    def plan_import(self, **options):
        return self.index.plan_import(self / "card", self / "lib", **options)

    def run_import(self):
        return self.index.import_files(self.plan_import())

    def describe_plan(self, plan=None):
        """Return by source name the status, and the target or else the existing path."""

        def shorten(path):
            return path and path.relative_to(self.root).as_posix()

        files = (plan or self.plan_import()).files
        return {shorten(f.path)[5:]: (f.status, shorten(f.target_path or f.existing_path)) for f in files}

    def read_files(self, prefix):
        return {name: found for name, found in self.read_all_files().items() if name.startswith(prefix)}


@pytest.fixture
def card(tmp_path):
    card = Card(tmp_path)
    yield card
    card.index.close()


def test_files_go_by_date_with_their_companions_and_times(card):
    takeout = json.dumps({"photoTakenTime": {"timestamp": "1500000000"}}).encode()
    card.write_files(
        {"card/DCIM/A.JPG": encode_camera_photo(1), "card/DCIM/A.CR2": b"raw", "card/DCIM/A.MOV": b"live"}
        | {"card/DCIM/A.xmp": b"stars", "card/b.jpg": 2, "card/b.jpg.json": takeout, "card/c.mp4": b"video"}
        | {
            "card/c.srt": b"words",
            "card/notes.txt": b"text",
            "card/.Trashes/d.jpg": 3,
            "card/e.jpg": b"text.",
        }
    )
    before, plan = card.read_all_files(), card.plan_import()
    assert card.read_all_files() == before
    by_mtime = datetime.fromtimestamp((card / "card/c.mp4").stat().st_mtime).strftime("lib/%Y/%Y-%m-%d")
    assert card.describe_plan(plan) == (
        {f"DCIM/A.{suffix}": ("new", f"{DAY}/A.{suffix}") for suffix in ("JPG", "CR2", "MOV", "xmp")}
        | {name: ("new", f"lib/2017/2017-07-14/{name}") for name in ("b.jpg", "b.jpg.json")}
        | {name: ("new", f"{by_mtime}/{name}") for name in ("c.mp4", "c.srt")}
        | dict.fromkeys(["notes.txt", ".Trashes/d.jpg", "e.jpg"], ("unchecked", None))
    )
    outcome = card.index.import_files(plan)
    assert sorted(card.read_files("lib").values()) == sorted(
        before[name] for name in card.get_names(outcome.done)
    )
    assert (len(outcome.done), card.read_files("card")) == (8, before)
    assert not card.run_import().done
    assert [status for status, _ in card.describe_plan().values()].count("present") == 8
    assert [run.imported for run in card.index.runs()] == [8]
    assert len(card.index.undo().done) == 8
    assert ([run.kind for run in card.index.runs()], card.index.review().runs.list_runs()) == (["import"], [])
    assert (card.read_all_files(), (card / "lib").exists()) == (before, False)


@pytest.mark.parametrize(
    ("source", "existing", "expected"),
    [
        (encode_photo(1), encode_photo(1, "small"), "better"),
        (encode_photo(1), encode_photo(1, "recompressed"), "better"),
        (encode_camera_photo(1), encode_photo(1), "better"),
        (encode_camera_photo(1), encode_photo(1, "small"), "better"),
        (encode_photo(1, "tagged"), encode_photo(1), "better"),
        (encode_photo(1) + b"a motion video", encode_photo(1), "better"),
        (encode_photo(1), encode_photo(1, "upscaled"), "better"),
        (encode_photo(1), encode_camera_photo(1), "present"),
        (encode_photo(1, "small"), encode_photo(1), "present"),
        (encode_photo(1, "cropped"), encode_photo(1), "new"),
        (encode_photo(1, "gray"), encode_photo(1), "new"),
        (encode_photo(2), encode_photo(1), "new"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_versions(card, source, existing, expected):
    card.write_files({"card/a.jpg": source, "lib/old/b.jpg": existing})
    (file,) = card.plan_import().files
    assert (file.status, file.existing_path) == (
        expected,
        None if expected == "new" else card / "lib/old/b.jpg",
    )
    assert bool(file.target_path) == (expected != "present")
    assert not card.index.get_entry(card / "card/a.jpg")


@pytest.mark.parametrize("damage", [slice(0, 1), slice(2000, 2512)], ids=["signature", "sector"])
def test_an_intact_source_is_better_than_its_corrupt_copy(card, damage):
    corrupt = bytearray(intact := encode_photo(1))
    corrupt[damage] = bytes(damage.stop - damage.start)
    card.write_files({"card/a.jpg": intact, "lib/b.jpg": bytes(corrupt)})
    (file,) = card.plan_import().files
    assert (file.status, file.existing_path) == ("better", card / "lib/b.jpg")
    assert file.reason == "the library's version is corrupt"


def test_invisible_damage_does_not_make_a_source_present(card):
    corrupt = bytearray(intact := encode_photo(1))
    corrupt[intact.index(b"\xff\xdb") + 68] ^= 1  # the last step of the first quantization table
    card.write_files({"card/a.jpg": intact, "lib/b.jpg": bytes(corrupt)})
    (file,) = card.plan_import().files
    assert (file.status, "one of them is corrupt" in file.reason) == ("new", True)


@pytest.mark.parametrize(
    "existing",
    [encode_photo(2), encode_camera_photo(1, "2020:01:01 00:00:00") + b"x"],
    ids=["dateless", "dated"],
)
def test_a_new_camera_file_is_not_decoded(card, monkeypatch, existing):
    card.write_files({"card/a.jpg": encode_camera_photo(1), "lib/b.jpg": existing})
    card.update_index(card / "lib")
    opened, initialize = [], Picture.__init__
    monkeypatch.setattr(Picture, "__init__", lambda *a, **k: opened.append(a) or initialize(*a, **k))
    assert (len(card.run_import().done), opened) == (1, [])


@pytest.mark.parametrize("change", ["edit", "offline", "trash", "quarantine", "link"])
@pytest.mark.parametrize("form", ["original", "small"])
def test_an_unreliable_library_file_proves_nothing(card, change, form):
    card.write_files({"card/a.jpg": (1, form), "lib/x/b.jpg": 1})
    card.update_index(card / "lib")
    path, status = card / "lib/x/b.jpg", (card / "lib/x/b.jpg").stat()
    if change == "edit":
        path.write_bytes(encode_photo(2).ljust(status.st_size)[: status.st_size])
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    else:
        path.parent.rename(
            card / {"trash": "lib/.Trash", "quarantine": "lib/.lookalike-held"}.get(change, "away")
        )
    if change == "link":
        support.create_symlink(card / "lib/a.jpg", card / "card/a.jpg")
        support.create_symlink(card / "lib/card", card / "card")
    assert card.plan_import().files[0].status == "new"


@pytest.mark.parametrize("name", [".trashed-1700000000-a.jpg", ".lookalike-0123456789abcdef.tmp"])
def test_a_hidden_library_file_proves_nothing(card, name):
    card.write_files({"card/a.jpg": 1, f"lib/{name}": 1, "card/.picasa.ini": b"x", "lib/.picasa.ini": b"x"})
    assert [file.status for file in card.plan_import().files] == ["new", "present"]


def test_a_missing_companion_joins_its_image_or_else_brings_it(card):
    card.write_files({"card/a.jpg": 1, "card/a.xmp": b"five", "lib/x/b.jpg": 1, "lib/y/other.xmp": b"five"})
    assert card.describe_plan() == {"a.jpg": ("present", "lib/x/b.jpg"), "a.xmp": ("new", "lib/x/b.xmp")}
    card.write_files({"lib/x/b.xmp": b"four"})
    assert [file.status for file in card.plan_import().files] == ["better", "new"]
    assert len(card.run_import().done) == 2
    assert card.plan_import().is_complete


def test_no_name_or_stem_is_reused(card):
    card.write_files({f"{DAY}/img_1.cr2": b"another picture", "card/3/IMG_E1.JPG": encode_camera_photo(4)})
    card.write_files({f"card/{n}/IMG_1.JPG": encode_camera_photo(n) for n in (1, 2, 3)})
    card.write_files({"card/1/IMG_1.JPG.xmp": b"stars", "card/4/same.jpg": encode_camera_photo(2)})
    assert {name: target[len(DAY) + 1 :] for name, (_, target) in card.describe_plan().items()} == {
        "1/IMG_1.JPG": "IMG_1 (2).JPG",
        "1/IMG_1.JPG.xmp": "IMG_1 (2).JPG.xmp",
        "2/IMG_1.JPG": "IMG_1 (3).JPG",
        "3/IMG_1.JPG": "4/IMG_1.JPG",
        "3/IMG_E1.JPG": "4/IMG_E1.JPG",
        "4/same.jpg": "IMG_1 (3).JPG",
    }


def test_a_stale_plan_overwrites_nothing(card):
    card.write_files(
        {f"card/{name}.jpg": encode_camera_photo(n) for n, name in enumerate("abc")} | {"card/a.xmp": b"x"}
    )
    plan = card.plan_import()
    card.write_files({f"{DAY}/a.jpg": b"", "card/b.jpg": 5})
    outcome = card.index.import_files(plan)
    assert card.get_names(outcome.left) == ["card/a.jpg", "card/a.xmp", "card/b.jpg"]
    assert {name: data for name, (data, _) in card.read_files("lib").items()} == {
        f"{DAY}/a.jpg": b"",
        f"{DAY}/c.jpg": encode_camera_photo(2),
    }


@pytest.mark.parametrize("fault", ["full disk", "failed flush", "bad write"])
def test_a_failed_copy_leaves_nothing(card, monkeypatch, fault):
    def raise_full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    def copy_with_fault(source, target, mode):
        digest = verified_copies.copy_file(source, target, mode)
        target.write_bytes(bytes(target.stat().st_size))
        return digest if fault == "bad write" else raise_full()

    card.write_files({"card/a.jpg": 1, "card/a.xmp": b"stars", "card/x/a.jpg": 1})
    if fault == "failed flush":
        monkeypatch.setattr(disk, "sync_file", raise_full)
    else:
        monkeypatch.setattr(copying, "copy_file", copy_with_fault)
    assert len(card.run_import().left) == 3
    assert (card.index.runs(), (card / "lib").exists()) == ([], False)


def test_every_copy_is_flushed_before_the_first_gets_its_name(card, monkeypatch):
    card.write_files({"card/a.jpg": encode_camera_photo(1), "card/a.mov": bytes(range(251)) * 40_000})
    events, sync_file, move_file = [], disk.sync_file, disk.move_file
    monkeypatch.setattr(disk, "sync_file", lambda path, **k: (sync_file(path, **k), events.append(path)))
    monkeypatch.setattr(disk, "move_file", lambda *paths: (events.append(paths), move_file(*paths)))
    outcome = card.run_import()
    moves = [each for each in events if isinstance(each, tuple)]
    assert {source for source, _ in moves} == set(events[: events.index(moves[0])])
    assert [move.target_path.read_bytes() == move.path.read_bytes() for move in outcome.done] == [True] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="needs os.O_DIRECT")
def test_a_library_without_direct_io(card, monkeypatch):
    def open_without_direct_io(path, flags, *arguments, open_file=os.open, **options):
        if flags & os.O_DIRECT:
            raise OSError(errno.EINVAL, "Invalid argument")
        return open_file(path, flags, *arguments, **options)

    card.write_files({"card/a.jpg": encode_camera_photo(1)})
    monkeypatch.setattr(os, "open", open_without_direct_io)
    assert card.run_import().done[0].target_path.read_bytes() == encode_camera_photo(1)


@pytest.mark.parametrize("action", ["import", "undo"])
def test_a_kill_at_every_step(card, monkeypatch, action):
    monkeypatch.setattr(operation_journal, "BATCH_FILE_COUNT", 1)
    card.write_files(
        {
            "card/a.jpg": encode_camera_photo(1),
            "card/a.xmp": b"stars",
            "card/b.jpg": encode_camera_photo(2, "2020:01:01 00:00:00"),
        }
    )
    before, plan = card.read_all_files(), card.plan_import()
    for count in range(100):
        if action == "undo":
            card.index.import_files(plan)
        with simulate_kill(count) as kills:
            card.index.import_files(plan) if action == "import" else card.index.undo()
        assert card.read_files("card") == before
        assert all(
            found in before.values() or not found[0]
            for name, found in card.read_files("lib").items()
            if not name.endswith(".tmp")
        )
        card.index.close()
        card.index = InProcessIndex(card.index.path)
        assert not card.run_import().left
        assert {Path(name).name: found for name, found in card.read_files("lib").items()} == {
            name[5:]: found for name, found in before.items()
        }
        while card.index.undo().done:
            pass
        assert card.read_all_files() == before
        if not kills:
            break
    assert 10 < count < 99


def test_undo_needs_the_source_and_an_unchanged_file(card):
    card.write_files(
        {f"card/{name}.jpg": encode_camera_photo(n) for n, name in enumerate("abcde")} | {"card/d.xmp": b"x"}
    )
    card.run_import()
    (card / "card/a.jpg").unlink()
    card.write_files({"card/b.jpg": 7, f"{DAY}/c.jpg": 8, f"{DAY}/d.xmp": b"edited"})
    assert card.get_names(card.index.undo().done) == [f"{DAY}/e.jpg"]
    assert len(card.read_files("lib")) == 5
    card.write_files({"card/a.jpg": encode_camera_photo(0)})
    assert card.get_names(card.index.undo().done) == [f"{DAY}/a.jpg"]


def test_undo_spares_a_file_that_replaced_another(card):
    card.write_files({"card/a.jpg": 1, "lib/small.jpg": (1, "small")})
    run = card.run_import().run
    assert len(card.clean("lib").done) == 1
    assert "a later run" in card.index.undo(run).left[0].reason


def test_a_source_inside_the_library_is_no_part_of_it(card):
    card.write_files({"lib/inbox/a.jpg": 1, "lib/inbox/a.xmp": b"stars", "lib/inbox/b.jpg": 2})
    for source, count in (("lib/inbox", 3), ("lib/inbox/a.jpg", 2)):
        plan = card.index.plan_import(card / source, card / "lib", pattern="all")
        assert [file.target_path.parent for file in plan.files] == [card / "lib/all"] * count


def test_invalid_arguments(card):
    card.write_files({"card/a.jpg": 1})
    for pattern in ("../%Y", "/%Y", ".%Y", "%H:%M"):
        with pytest.raises(UsageError, match="pattern="):
            card.plan_import(pattern=pattern)
    for library in ("card", "card/lib", "offline/lib", "a.photoslibrary"):
        with pytest.raises(UsageError):
            card.index.plan_import(card / "card", card / library)


@pytest.mark.skipif(sys.platform != "linux", reason="needs os.setxattr")
def test_permissions_and_attributes_are_copied(card):
    card.write_files({"card/a.jpg": 1, "lib/a.jpg": 1})
    (card / "card/a.jpg").chmod(0o700)
    os.setxattr(card / "card/a.jpg", "user.xdg.tags", b"beach")
    assert card.plan_import().files[0].status == "better"
    target = card.run_import().done[0].target_path
    assert (target.stat().st_mode & 0o777, os.getxattr(target, "user.xdg.tags")) == (0o600, b"beach")
    os.removexattr(target, "user.xdg.tags")  # as on a file system without attributes
    assert card.plan_import().files[0].status == "unchecked"


@pytest.mark.skipif(sys.platform != "linux", reason="needs os.setxattr")
def test_a_fat_library_reports_lost_attributes_and_gets_no_second_copy(card, monkeypatch):
    card.write_files({"card/a.jpg": 1})
    os.setxattr(card / "card/a.jpg", "user.xdg.tags", b"beach")
    monkeypatch.setattr(copying.permissions, "copy_attributes", lambda source, target: None)
    outcome = card.run_import()
    assert "lacks its extended attributes (user.xdg.tags)" in outcome.left[0].reason
    os.utime(target := outcome.done[0].target_path, (0, target.stat().st_mtime // 2 * 2))
    assert [(file.status, file.target_path) for file in card.plan_import().files] == [("unchecked", None)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs os.setxattr")
def test_undo_keeps_a_file_that_was_tagged_since(card):
    card.write_files({"card/a.jpg": 1})
    os.setxattr(target := card.run_import().done[0].target_path, "user.xdg.tags", b"beach")
    assert "user.xdg.tags" in card.index.undo().left[0].reason
    assert target.exists()


names = st.builds("{}/{}".format, st.sampled_from("xy"), st.sampled_from(["a", "A (2)", "b"]))
trees = st.tuples(
    st.dictionaries(names.map("{}.jpg".format), st.integers(1, 3), max_size=4),
    st.dictionaries(
        st.builds("{}{}".format, names, st.sampled_from([".xmp", ".jpg.json", ".cr2"])),
        st.sampled_from([b"1", b"2"]),
        max_size=4,
    ),
)


@given(trees, trees)
def test_after_an_import_every_checked_file_is_present(source, library):
    with tempfile.TemporaryDirectory() as directory:
        card = Card(directory)
        card.write_files({"card/notes.txt": b"notes"})
        for top, (photos, others) in {"card": source, "lib": library}.items():
            photos = {name: add_exif(encode_photo(n), f"2021:06:30 00:00:0{n}") for name, n in photos.items()}
            card.write_files({f"{top}/{name}": data for name, data in (photos | others).items()})
        before, plan = card.read_all_files(), card.plan_import(pattern="x")
        assert not card.index.import_files(plan).left
        assert before.items() <= card.read_all_files().items()
        for file in plan.files:
            if file.status != "unchecked":
                assert (file.target_path or file.existing_path).read_bytes() == file.path.read_bytes()
        assert not card.plan_import(pattern="x").copies
        card.index.undo()
        assert card.read_all_files() == before
        card.index.close()


def test_the_command(card):
    def invoke(*arguments):
        result = CliRunner().invoke(
            cli, ["import", str(card / "card"), "--into", str(card / "lib"), *arguments]
        )
        assert result.exit_code == 0, result.output
        return result

    card.write_files({"card/a.jpg": encode_camera_photo(1)})
    assert "Do not erase" in invoke("--dry-run").stderr and "Add --yes" in invoke().stderr
    (row,) = json.loads(invoke("--yes", "--json", "--pattern", "%Y").stdout)
    assert (row["status"], row["existing_path"], row["target_path"]) == (
        "new",
        None,
        str(card / "lib/2021/a.jpg"),
    )
    assert "can be erased" in invoke("--dry-run").stderr
    card.write_files({"card/notes.txt": b"text"})
    assert invoke("--dry-run").stdout.startswith(f"unchecked  {card / 'card/notes.txt'}  [its suffix is not")
    shutil.rmtree(card / "card")
    result = CliRunner().invoke(cli, ["undo"])
    assert result.exit_code == 1 and "1 file could not be deleted" in result.stderr
    assert (card / "lib/2021/a.jpg").exists()
