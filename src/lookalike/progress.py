"""The progress callback of long operations, and the notice of JIT compilation."""

import functools
import logging
from collections.abc import Callable

log = logging.getLogger(__name__)

type Progress = Callable[[str, int, int | None], None]
"""Called with a stage's name, its completed count, and its total if known. An exception cancels the job."""


def ignore_progress(stage: str, done: int, total: int | None) -> None:
    """The default progress callback."""


@functools.cache
def announce_compiling() -> None:
    log.warning("Compiling for this processor. Each feature does that once after installing.")
