"""Small libraries of photos and their copies, and a simulated kill of a cleanup."""

import functools
import io
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest import mock

import support
from PIL import Image

from lookalike import Index
from lookalike.store.catalogue import Catalogue

QUARANTINE_ROOT = ".lookalike-held"
_THREAD = ThreadPoolExecutor(1)


class InProcessIndex(Index):
    """Runs tasks on a thread, so that no test starts worker processes."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        scheduler_factory = self.indexer.create_scheduler
        self.indexer.create_scheduler = lambda *_: scheduler_factory(1, _THREAD)


@functools.cache
def encode_photo(seed, form="original"):
    """Return an encoded synthetic photo, or the variant `form` of it."""
    picture, options = support.make_photo(seed, (300, 200)), {"format": "JPEG", "quality": 92}
    if form == "small":
        picture, options["quality"] = picture.resize((210, 140), Image.Resampling.LANCZOS), 75
    elif form == "recompressed":
        options["quality"] = 60
    elif form == "upscaled":
        picture = Image.open(io.BytesIO(encode_photo(seed))).resize((600, 400), Image.Resampling.BICUBIC)
    elif form == "cropped":
        picture = picture.crop((25, 15, 280, 190))
    elif form == "gray":
        picture = picture.convert("L")
    elif form == "rotated":
        picture, options["quality"] = picture.transpose(Image.Transpose.ROTATE_90), 85
    elif form == "bordered":
        bordered = Image.new("RGB", (340, 240), "white")
        bordered.paste(picture, (20, 20))
        picture = bordered
    elif form == "tiff":
        options = {"format": "TIFF"}
    elif form == "tagged":
        exif = Image.Exif()
        exif[0x010E] = "Grandmother, 1962"
        picture, options = picture.resize((210, 140)), options | {"quality": 75, "exif": exif}
    else:
        assert form == "original"
    picture.save(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


class Album:
    """A directory of photos with its own index."""

    def __init__(self, directory):
        self.root = Path(os.path.realpath(directory)) / "photos"
        self.root.mkdir()
        self.index = InProcessIndex(self.root.with_name("index"))

    def __truediv__(self, name):
        return self.root / name

    def write_files(self, files):
        """Write files, each later than the last. A value is bytes, a seed, or a seed and a form."""
        for name, data in files.items():
            path = self / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if not isinstance(data, bytes):
                data = encode_photo(*data) if isinstance(data, tuple) else encode_photo(data)
            path.write_bytes(data)
            self._time = getattr(self, "_time", 10**18) + 10**12 + 1
            os.utime(path, ns=(self._time, self._time))

    def update_index(self, *directories):
        return self.index.add(directories or self.root, "fingerprint")

    def plan(self, *directories, lossy=True, **options):
        """`lossy` is on, so that tests can tell a copy from its kept file by its bytes."""
        directories = [self / directory for directory in directories] or [self.root]
        return self.index.plan_clean(directories, lossy=lossy, **options)

    def clean(self, *directories, **options):
        return self.index.clean(self.plan(*directories, **options))

    def get_names(self, items):
        return sorted(each.path.relative_to(self.root).as_posix() for each in items)

    def get_reasons(self, result):
        return {each.path.relative_to(self.root).as_posix(): each.reason for each in result.left}

    def read_visible_files(self):
        """Return the bytes and modification time of each file outside quarantine."""
        return {name: found for name, found in self.read_all_files().items() if QUARANTINE_ROOT not in name}

    def read_all_files(self):
        return {
            path.relative_to(self.root).as_posix(): (path.read_bytes(), path.stat().st_mtime_ns)
            for path in sorted(self.root.rglob("*"))
            if path.is_file()
        }


class Killed(BaseException):
    pass


@contextmanager
def simulate_kill(count, die=None):
    """Raise `Killed` just before the `count`-th change to the disk or commit to the journal.

    Every later change fails too, so no `finally` can clean up, as after a real kill. Yields a list that
    is empty at the end if the work finished first.
    """
    remaining, kills = [count], []

    def count_change():
        remaining[0] -= 1
        if remaining[0] < 0:
            if die:
                die()
            kills.append(count)
            raise Killed

    def wrap_function(function):
        def wrapper(*arguments, **options):
            if (
                not os.fsdecode(arguments[0]).endswith(".lock")
                and Path(os.fsdecode(arguments[0])).name != "index"
            ):
                count_change()
            return function(*arguments, **options)

        return wrapper

    transaction = Catalogue.transaction

    @contextmanager
    def counting_transaction(self):
        with transaction(self) as db:
            yield db
            count_change()

    with ExitStack() as stack:
        for name in ("open", "replace", "unlink", "mkdir", "rmdir"):
            stack.enter_context(mock.patch.object(os, name, wrap_function(getattr(os, name))))
        stack.enter_context(mock.patch.object(Catalogue, "transaction", counting_transaction))
        with suppress(Killed):
            yield kills
