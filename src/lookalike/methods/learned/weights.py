"""The location and identity of a method's weights, and their one-time download and conversion."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import platformdirs
import xxhash

from lookalike.errors import LookalikeError, UsageError
from lookalike.methods.learned.models import MODELS, Model, compute_sha256
from lookalike.progress import Progress, ignore_progress

log = logging.getLogger(__name__)

INSTALL_COMMAND = "pip install '.[learned]' in lookalike's source directory"
CONVERSION_VERSION = 1  # increment it when previously converted models become incompatible
_LIBRARIES = ("huggingface_hub", "onnx", "onnxruntime", "safetensors", "sentencepiece", "tqdm")
_MANIFEST = "manifest.json"


def is_extra_installed() -> bool:
    """Whether the extra `learned` is installed."""
    return all(find_spec(library) for library in _LIBRARIES)


def get_model_directory() -> Path:
    """The directory of converted models. It is not a cache directory, which the system could empty."""
    default = platformdirs.user_data_path("lookalike", False) / "models"
    return Path(os.environ.get("LOOKALIKE_MODELS") or default).expanduser()


@dataclass(frozen=True)
class Weights:
    """A model from its publisher, or from the directory `source`, which has files of the same names."""

    model: Model
    source: str = ""

    @property
    def identity(self) -> str:
        """A digest of the model's files, independent of their location."""
        return self._hash_source_files() if self.source else _compute_digest(self.model.checksums.values())

    @property
    def directory(self) -> Path:
        return get_model_directory() / f"{self.model.method}-{CONVERSION_VERSION}-{self.identity}"

    def is_ready(self) -> bool:
        """Whether all converted files exist with their recorded sizes."""
        directory = self.directory
        files = _read_json(directory / _MANIFEST)
        with suppress(OSError):
            return bool(files) and all((directory / name).stat().st_size == files[name][0] for name in files)
        return False

    def prepare(self, progress: Progress | None = None) -> None:
        """Download and convert the model unless it is ready. Several processes may call this at once."""
        self._require_extra()
        if self.is_ready():
            return
        from filelock import FileLock

        progress = progress or ignore_progress
        stage, log_once = f"Waiting for another run to fetch {self.model.repository}", cache(log.info)

        def report_waiting() -> bool:
            log_once("%s.", stage)
            progress(stage, 0, None)  # It cancels the wait by raising.
            return False

        lock_path = get_model_directory() / f"{self.model.method}.lock"
        with _translate_os_errors(), FileLock(lock_path).acquire(cancel_check=report_waiting):
            if not self.is_ready():
                self._convert_model(progress)

    def get_verified_file(self, name: str) -> Path:
        """Return the path of a converted file, converting again if it or its tensor file is corrupt."""
        self.prepare()
        path, manifest = self.directory / name, _read_json(self.directory / _MANIFEST)
        parts = self.directory.glob(f"{path.stem}.*")
        if any(manifest.get(part.name) != _compute_size_and_hash(part) for part in parts):
            log.warning("%s is corrupt, and is converted again.", path)
            (self.directory / _MANIFEST).unlink(missing_ok=True)
            self.prepare()
        return path

    def _require_extra(self) -> None:
        if not is_extra_installed():
            raise LookalikeError(f"method {self.model.method} needs an extra; run: {INSTALL_COMMAND}")

    def _convert_model(self, progress: Progress) -> None:
        from lookalike.methods.learned import hub
        from lookalike.methods.learned.conversion.convert import convert_model

        directory, staging_directory = self.directory, get_model_directory() / f"{self.model.method}.draft"
        files = self._list_source_files() if self.source else hub.fetch_files(self.model, progress)
        log.info("Converting %s, once.", self.source or self.model.repository)
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir()
        try:
            convert_model(self.model, files, staging_directory, progress)
            for path in staging_directory.iterdir():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            manifest = {path.name: _compute_size_and_hash(path) for path in staging_directory.iterdir()}
            (staging_directory / _MANIFEST).write_text(json.dumps(manifest))
            shutil.rmtree(directory, ignore_errors=True)
            staging_directory.rename(directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)

    def _list_source_files(self) -> dict[str, Path]:
        files = {name: Path(self.source, name) for name in self.model.checksums}
        if missing := [name for name, path in files.items() if not path.is_file()]:
            raise LookalikeError(
                f"{self.source} lacks {', '.join(missing)}; copy the files of {self.model.repository} there"
            )
        return files

    def _hash_source_files(self) -> str:
        """Hashing takes seconds, so the digest is cached until the files change, and after their deletion."""
        path_digest = _compute_digest([self.source])
        cache_file = get_model_directory() / f"{self.model.method}-source-{path_digest}.json"
        cached = _read_json(cache_file)
        if cached and not any(Path(self.source, name).exists() for name in self.model.checksums):
            return cached["identity"]
        files = self._list_source_files()
        signatures = [[s.st_size, s.st_mtime_ns, s.st_ctime_ns] for s in map(os.stat, files.values())]
        if cached.get("stamps") != signatures:
            self._require_extra()
            from lookalike.methods.learned.conversion.checkpoint import open_checkpoint

            # Validate first: a new identity makes an index drop its descriptors.
            with _translate_os_errors(), open_checkpoint(self.model, files):
                identity = _compute_digest(map(compute_sha256, files.values()))
                cached = {"stamps": signatures, "identity": identity}
                cache_file.parent.mkdir(parents=True, exist_ok=True)
                cache_file.write_text(json.dumps(cached))
        return cached["identity"]


@dataclass(frozen=True)
class ModelStatus:
    """The installation state and download size of a method's model."""

    method: str
    installed: bool  # the extra; `INSTALL_COMMAND` is the command that adds it
    ready: bool  # downloaded and converted
    repository: str
    url: str
    size: int  # bytes to download
    licence: str


def status(method: str) -> ModelStatus:
    """Return the status of the published model of "semantic" or "text", without any network access."""
    model = _get_model(method)
    is_ready, url = Weights(model).is_ready(), f"https://huggingface.co/{model.repository}"
    return ModelStatus(
        method, is_extra_installed(), is_ready, model.repository, url, model.size, model.licence
    )


def download(method: str, progress: Progress | None = None) -> None:
    """Download and convert the published model of "semantic" or "text", unless that is done."""
    Weights(_get_model(method)).prepare(progress)


def _get_model(method: str) -> Model:
    if method not in MODELS:
        raise UsageError(f"method {method!r} has no model; those that do are {', '.join(MODELS)}")
    return MODELS[method]


@contextmanager
def _translate_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LookalikeError(
            f"cannot prepare the model ({error}); check free space and write permission in "
            f"{get_model_directory()}, or set LOOKALIKE_MODELS to another directory"
        ) from error


def _compute_digest(parts: Iterable[str]) -> str:
    return hashlib.sha256(os.fsencode(" ".join(parts))).hexdigest()[:16]


def _compute_size_and_hash(path: Path) -> list[object]:
    with path.open("rb") as file:
        return [path.stat().st_size, hashlib.file_digest(file, xxhash.xxh3_64).hexdigest()]  # type: ignore[arg-type]


def _read_json(path: Path) -> dict[str, Any]:
    """Return {} for a missing or corrupt file."""
    try:
        return json.loads(path.read_bytes())
    except OSError, ValueError:
        return {}
