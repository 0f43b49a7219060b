"""Downloading a model's files. Apart from a cluster, this is all that contacts another machine."""

import io
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import constants
from tqdm import tqdm

from lookalike.errors import LookalikeError
from lookalike.methods.learned.models import Model, compute_sha256
from lookalike.progress import Progress, ignore_progress
from lookalike.text import format_size

log = logging.getLogger(__name__)

MAX_TIMEOUT_SECONDS = 2_000_000  # a larger value, set to mean "never", overflows poll()'s 2**31 milliseconds
_TIMEOUT_NAMES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")


def fetch_files(model: Model, progress: Progress) -> dict[str, Path]:
    """Return the model's files by name, in the hub client's cache, with their checksums verified."""
    paths: dict[str, Path] = {}
    if not all(_find_cached_file(model, name) for name in model.checksums):
        log.info("Downloading %s (%s), once.", model.repository, format_size(model.size))
    for name, checksum in model.checksums.items():
        path = _find_cached_file(model, name)
        if path is None or compute_sha256(path) != checksum:
            path = _download_file(model, name, progress, sum(map(os.path.getsize, paths.values())))
            if compute_sha256(path) != checksum:
                raise LookalikeError(
                    f"{name} of {model.repository} has a wrong checksum; check any proxy and try again"
                )
        paths[name] = path
    return paths


def _find_cached_file(model: Model, name: str) -> Path | None:
    path = huggingface_hub.try_to_load_from_cache(model.repository, name, revision=model.revision)
    return Path(path) if isinstance(path, str) else None


def _download_file(model: Model, name: str, progress: Progress, completed_bytes: int) -> Path:
    """Download one file. If `progress` is `ignore_progress`, the client shows its own bar on a terminal."""
    callback_errors: list[Exception] = []

    class ProgressAdapter(tqdm):
        """Forwards to `progress` and draws nothing. The client reports progress only to a tqdm class."""

        def __init__(self, **options: Any) -> None:
            super().__init__(total=options["total"], file=io.StringIO())
            self.update(0)

        def update(self, n: float | None = 1) -> None:
            self.n += n
            megabytes = (completed_bytes + int(self.n)) // 10**6
            try:
                progress(f"Downloading {model.repository} (MB)", megabytes, model.size // 10**6)
            except Exception as error:
                callback_errors.append(error)
                raise

    try:
        with _configure_client():
            path = huggingface_hub.hf_hub_download(
                model.repository,
                name,
                revision=model.revision,
                token=False,
                force_download=_find_cached_file(model, name) is not None,
                tqdm_class=None if progress is ignore_progress else ProgressAdapter,
            )
    except Exception as error:  # The client propagates many exception types, from several libraries.
        if error in callback_errors:
            raise
        cause = str(error.__cause__ or error).strip().partition("\n")[0].rstrip(".")
        raise LookalikeError(
            f"cannot download {model.repository} ({cause}); check the network and the disk and try again, "
            f"or name a directory of its files with --method {model.method}:weights=DIRECTORY"
        ) from error
    return Path(path)


@contextmanager
def _configure_client() -> Iterator[None]:
    """Configure the client for plain HTTP, no telemetry, bounded timeouts and no log line per retry.

    It reads its environment variables on import, which may have happened already, so this sets constants.
    """
    logger, settings = logging.getLogger(huggingface_hub.__name__), vars(constants)
    overrides = {name: min(settings[name], MAX_TIMEOUT_SECONDS) for name in _TIMEOUT_NAMES}
    overrides |= {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_DISABLE_XET": True}
    previous, level = {name: settings[name] for name in overrides}, logger.level
    settings.update(overrides)
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        settings.update(previous)
        logger.setLevel(level)
