"""The disk cache of a kernel. It overrides private parts of Numba's."""

import os
from collections.abc import Callable
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys

from lookalike.progress import announce_compiling


def _get_lock_path(name: str) -> str:
    """Return a path in the directory where Numba would cache this module's functions."""
    return os.path.join(FunctionCache(_get_lock_path).cache_path, f"{name}.lock")


class _Serializer(CompileResultCacheImpl):
    def reduce(self, cres: Any) -> tuple:
        """Omit the environments of callees. Only object mode uses them, and loading them imports SciPy."""
        *fields, _ = super().reduce(cres)
        return *fields, ()


class KernelCache(FunctionCache):
    _impl_class = _Serializer

    def __init__(self, function: Callable[..., Any], source_hash: bytes) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = source_hash

    def is_empty(self) -> bool:
        return not self._cache_file._load_index()

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached code, or None, after which Numba compiles it in this process."""
        if overload := self._load_cached_code(signature, target_context):
            return overload
        from lookalike.jit.precompilation import precompile_kernels

        announce_compiling()
        name = f"{self._py_func.__module__}:{self._py_func.__qualname__}"
        precompile_kernels(name, _get_lock_path("compile"))
        return self._load_cached_code(signature, target_context)

    def save_overload(self, signature: Any, data: Any) -> None:
        """Lock the cache: two processes would give the code of different signatures the same file name."""
        from filelock import FileLock

        with FileLock(_get_lock_path("save")):
            super().save_overload(signature, data)

    def _load_cached_code(self, signature: Any, target_context: Any) -> Any:
        """Cached code needs only the runtime. The base class also imports the compiler."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)
