"""Compile the kernels of the default methods and of `dupes` on several cores, ahead of their first calls.

Numba compiles a kernel when it is called, since only then are its argument types known. `signatures.toml`
lists those types. It is a hint: whatever is missing from it, or fails here, is compiled when it is called.
"""

import functools
import gc
import multiprocessing
import os
import pkgutil
import sys
import tomllib
from concurrent.futures import wait
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock
from numba.core.sigutils import normalize_signature

from lookalike.worker_group import WorkerGroup

SIGNATURES_PATH = Path(__file__).with_name("signatures.toml")
MAX_PROCESSES = 6  # each takes 250 MB, and with more the slowest kernel decides
MIN_KERNELS_PER_PROCESS = 2  # starting one costs as much as compiling a kernel or two
TIMEOUT = 100  # seconds, less than that of a batch; about five times the duration on two slow cores

_attempted_names: set[str] = set()  # of the kernels that this process has tried to precompile


@functools.cache
def _read_signatures() -> dict[str, list[str]]:
    """Return the signatures by kernel name."""
    return tomllib.loads(SIGNATURES_PATH.read_text("utf-8"))


def precompile_kernels(needed_name: str, lock_path: str) -> None:
    """If the kernel `needed_name` is listed, cache all listed kernels of the modules that are imported.

    Those modules predict what the running operation will need. Other processes that need a kernel wait.
    """
    signatures = {name: each for name, each in _read_signatures().items() if name not in _attempted_names}
    if needed_name not in signatures or multiprocessing.current_process().daemon:  # which can have no child
        return
    imported = {name: each for name, each in signatures.items() if _is_imported(name)}
    _attempted_names.update(imported)
    with suppress(OSError), FileLock(lock_path, TIMEOUT):
        missing = [item for item in imported.items() if pkgutil.resolve_name(item[0])._cache.is_empty()]
        size = min(os.process_cpu_count() or 1, MAX_PROCESSES, len(missing) // MIN_KERNELS_PER_PROCESS)
        if size > 1:
            with closing(WorkerGroup(size)) as group:
                wait([group.submit(_compile_kernel, *item) for item in missing], TIMEOUT)


def _is_imported(name: str) -> bool:
    module_name, _, function_name = name.partition(":")
    return hasattr(sys.modules.get(module_name), function_name)


def _compile_kernel(name: str, signatures: list[str]) -> None:
    _attempted_names.update(_read_signatures())  # This process starts no others.
    gc.disable()  # Collection takes a tenth of the time, and the process is short-lived.
    for signature in signatures:
        pkgutil.resolve_name(name).compile(normalize_signature(signature)[0])
