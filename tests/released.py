"""Run the first release, which wrote format 1, from the repository's history."""

import io
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from filelock import FileLock
from support import require, write_photos

COMMIT = "ee2b2ed"
REPOSITORY = Path(__file__).resolve().parents[1]


def export_release():
    """Return a directory with the release's files. It is reused, so that its kernels compile only once."""
    directory = REPOSITORY / ".pytest_cache" / COMMIT
    directory.mkdir(parents=True, exist_ok=True)
    with FileLock(directory / "export.lock"):
        if not (directory / "complete").exists():
            require(shutil.which("git"), "needs git")
            archive = subprocess.run(["git", "archive", COMMIT], cwd=REPOSITORY, capture_output=True)
            require(archive.returncode == 0, f"needs commit {COMMIT} in the git history")
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
                tar.extractall(directory)
            (directory / "complete").touch()
    return directory


def run_released(script, directory):
    """Run Python code in `directory`, with `index` bound to the released `Index("index")`."""
    prelude = "import os, lookalike\nindex = lookalike.Index('index', jobs=1)\n"
    process = subprocess.run(
        [sys.executable, "-c", f"{prelude}{script}\nindex.close()"],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": os.fspath(export_release() / "src")},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert process.returncode == 0, process.stderr


def write_released_index(directory):
    """Write `directory/index` in format 1 and return its path.

    `photos/` has 1.jpg, 2.jpg, marked.jpg (identical to 2.jpg, marked as no copy), an excluded
    `private/3.jpg`, and `zcopy/1.jpg`, which run 1 quarantined with its sidecar `zcopy/1.jpg.xmp`.
    `drive/4.jpg` is offline.
    """
    first, second = write_photos(directory / "photos", [1, 2])
    write_photos(directory / "photos/private", [3])
    write_photos(directory / "drive", [4])
    os.utime(first, (10**9, 10**9))  # The older file is kept.
    (directory / "photos/zcopy").mkdir()
    shutil.copyfile(first, directory / "photos/zcopy/1.jpg")
    for path in ("photos/1.jpg.xmp", "photos/zcopy/1.jpg.xmp"):
        (directory / path).write_text("<x:xmpmeta/>")
    shutil.copyfile(second, directory / "photos/marked.jpg")
    script = """
index.add('photos', exclude='private')
index.add('drive')
index.not_copies(['photos/2.jpg', 'photos/marked.jpg'])
index.clean(index.plan_clean('photos'))
assert not os.path.exists('photos/zcopy/1.jpg') and not os.path.exists('photos/zcopy/1.jpg.xmp')
os.rename('drive', 'unmounted')
assert index.ensure().offline
"""
    run_released(script, directory)
    return directory / "index"
