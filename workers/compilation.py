"""Numba kernels with a disk cache that is never stale and that many workers can share."""

import atexit
import functools
import hashlib
import os
import platform
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast
from unittest.mock import patch

import numba
from numba.core import caching, event
from numba.core.dispatcher import Dispatcher
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])


def _create_cache_directory() -> Path:
    """Return a per-host directory, so that nodes with a shared home directory write to separate files."""
    directory = user_cache_path("evo") / platform.node()
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
    if os.access(directory, os.W_OK):
        return directory
    # A container's home directory may be read-only. Each process then compiles for itself.
    atexit.register(shutil.rmtree, temporary := tempfile.mkdtemp(prefix="evo-"), ignore_errors=True)
    return Path(temporary)


CACHE_DIRECTORY = _create_cache_directory()
SHARED = [Path(__file__).parent / name for name in ("compilation.py", "rng.py", "environments/interface.py")]

_source_directories: dict[object, frozenset[Path]] = {}
"""For each kernel, the directories whose source files its machine code can depend on."""


def kernel(function: Function) -> Function:
    """Compile `function` on first use, and cache the result.

    It may use the kernels and constants of `SHARED`, of its own directory, and of any directory from which
    its module imports a kernel by name. It cannot allocate arrays, which avoids Numba's atomic reference
    counting of its arguments.
    """
    return _compile(function)


def inline_kernel(function: Function) -> Function:
    """Compile a `kernel` that is inlined into its callers, so that their loops can be vectorised."""
    return _compile(function, forceinline=True)


def _compile(function: Function, **options: bool) -> Function:
    directories = _find_source_directories(function)
    with (
        patch.object(numba.config, "CACHE_DIR", _compute_cache_path(directories)),
        patch.object(caching, "IndexDataCacheFile", _LockFreeCacheFile),
    ):
        dispatcher = numba.njit(cache=True, error_model="numpy", _nrt=False, **options)(function)
    _source_directories[dispatcher] = directories
    return cast(Function, dispatcher)


def _find_source_directories(function: Callable[..., Any]) -> frozenset[Path]:
    path = Path(function.__code__.co_filename)
    if path in SHARED:
        return frozenset()
    kernels = (value for value in function.__globals__.values() if isinstance(value, Dispatcher))
    return frozenset([path.parent]).union(*(_source_directories.get(callee, ()) for callee in kernels))


@functools.cache
def _compute_cache_path(directories: frozenset[Path]) -> str:
    """Name the cache after all sources in `directories`: Numba detects edits to a kernel's own file only."""
    paths = sorted(path for directory in directories for path in directory.glob("*.py"))
    sources = b"".join(path.read_bytes() for path in [*SHARED, *paths])
    return str(CACHE_DIRECTORY / hashlib.sha256(sources).hexdigest()[:16])


class _LockFreeCacheFile(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Stores each overload of a kernel atomically, in a file that is named after its cache key.

    Numba numbers these files through an index, so concurrent writers can map one signature to the code
    of another. A lock around the index would let a suspended process block every run on the host.
    """

    def save(self, key: object, data: object) -> None:
        self._save_data(self._get_file_name(key), (key, data))

    def load(self, key: object) -> object:
        with suppress(OSError):
            stored_key, data = self._load_data(self._get_file_name(key))
            # Distinct types can have equal reprs.
            if stored_key == key:
                return data
        return None

    def _get_file_name(self, key: object) -> str:
        digest = hashlib.sha256(repr((self._version, self._source_stamp, key)).encode()).hexdigest()
        return f"{Path(self._index_name).stem}.{digest[:16]}.nbc"


class _CompilationTimer(event.Listener):  # type: ignore[misc]
    """Accumulates the CPU time spent compiling or loading kernels. Numba's events nest."""

    def __init__(self) -> None:
        self.depth = 0
        self.cpu_seconds = 0.0

    def on_start(self, _: object) -> None:
        self.depth += 1
        if self.depth == 1:
            self.cpu_seconds -= time.process_time()

    def on_end(self, _: object) -> None:
        if self.depth == 1:
            self.cpu_seconds += time.process_time()
        self.depth -= 1


_compilation_timer = _CompilationTimer()
event.register("numba:compiler_lock", _compilation_timer)


def get_net_cpu_seconds() -> float:
    """Return this process's CPU time, excluding the time spent compiling or loading kernels."""
    return time.process_time() - _compilation_timer.cpu_seconds
