import os
import shutil

from support import write_photos

from lookalike import Index
from lookalike.indexing.watching import Watcher


def test_polling_directories_detects_every_change_except_an_overwrite(tmp_path):
    first, second = write_photos(root := tmp_path.resolve() / "Pictures", [1, 2])
    (nested,) = write_photos(root / "a" / "b", [3])

    def append_bytes(path):
        with open(path, "ab") as file:
            file.write(b"more")

    def poll_after(change):
        for directory in (root, *root.rglob("*/")) if root.exists() else ():
            os.utime(
                directory, (0, 0)
            )  # Two changes within one tick of the clock would leave the same times.
        assert not watcher.poll_directories()
        change()
        return watcher.poll_directories()

    with Index(tmp_path / "index") as index:
        watcher = Watcher(index.catalogue, (os.fsencode(root) + os.fsencode(os.sep),))
        watcher.poll_files()
        assert not poll_after((root / "notes.txt").touch) and not watcher.poll_files()
        assert poll_after(lambda: write_photos(root / "a" / "new" / "newer", [4]))
        append_bytes(root / "a" / "new" / "newer" / "4.jpg")  # It was still being copied.
        assert watcher.poll_directories()
        assert poll_after(lambda: first.rename(root / "one.jpg"))
        assert poll_after(lambda: shutil.rmtree(nested.parent))
        assert poll_after(lambda: root.rename(tmp_path / "unplugged"))
        assert poll_after(lambda: (tmp_path / "unplugged").rename(root)) and not watcher.poll_files()
        assert not poll_after(lambda: None)
        append_bytes(second)
        assert not watcher.poll_directories() and watcher.poll_files() and not watcher.poll_files()
