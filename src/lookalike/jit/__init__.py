"""Kernel compilation with Numba: once after each installation or upgrade, into a cache on disk.

Numba is imported at the first call of a kernel, so work that needs none, such as an update with no change,
does not pay for it.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import xxhash


def _iter_source_versions(directory: str) -> Iterator[tuple[str, int, int]]:
    """Yield the name, size and time of each module, by which Python's own bytecode cache detects changes."""
    for entry in os.scandir(directory):
        if entry.name.endswith(".py"):
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _iter_source_versions(entry.path)


# Numba keys a kernel's cache on its own file, but inlines the functions and constants of other files. The
# hash is computed at import, so a program that runs during an upgrade cannot cache old code as new.
_SOURCE_HASH = xxhash.xxh3_128_digest(
    ascii(sorted(_iter_source_versions(os.path.dirname(__path__[0])))).encode()
)
_lock = threading.Lock()


class _Kernel:
    """A lazy proxy for the Numba dispatcher of a function. Other kernels can call it too."""

    _dispatcher: Any = None

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._options: Any = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._dispatcher or self._create_dispatcher())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dispatcher or self._create_dispatcher(), name)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """The kernel as other kernels call it. That needs no wrapper for Python, and no cache entry."""
        from numba import njit

        self._callee: Any = njit(self._function, **self._options | {"no_cpython_wrapper": True})
        return self._callee._numba_type_  # which refers to the dispatcher only weakly

    def _create_dispatcher(self) -> Any:
        cache_class = load_numba()
        from numba import njit

        dispatcher: Any = njit(self._function, **self._options)
        dispatcher._cache = cache_class(self._function, _SOURCE_HASH)
        return self.__dict__.setdefault("_dispatcher", dispatcher)


def load_numba() -> type:
    """Import Numba, and return the class of our kernel caches. An idle thread can call this in advance."""
    with _lock:  # Numba's modules import one another, which fails if two threads start that at once.
        from lookalike.jit.cache import KernelCache

    return KernelCache


def kernel[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Compile a function with Numba. Kernels are serial and release the GIL; callers divide the work.

    Numba caches beside the source, or in the user's cache directory if that is read-only. It compiles again
    for each new argument type, and a read-only array is a separate type.
    """
    return cast(Callable[[F], F], functools.partial(_Kernel, options=options))


def make_read_only_view(array: np.ndarray) -> np.ndarray:
    """Return a contiguous read-only view, so that a kernel compiles once for in-memory and mapped arrays."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
