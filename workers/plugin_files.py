"""The modules and data files that are stored with a plug-in, and the directory that it imports them from."""

import base64
import fcntl
import functools
import importlib
import os
import re
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

MAX_TOTAL_BYTES = 5_000_000
"""The limit on the files of one plug-in, before compression. Every job carries a copy."""

_CACHE_PREFIX = "evo-plugins-"
EXTRACTED_DIRECTORY = re.compile(rf".*/{_CACHE_PREFIX}\d+/[0-9a-f]{{16}}")
"""Matches the directories that `extract_files` returns."""

RESERVED_MODULES = frozenset(["__main__", "evo", "workers", *sys.stdlib_module_names])
"""Top-level modules that a file beside a plug-in never replaces."""


def encode_content(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content)).decode()


def decode_files(encoded_files: Mapping[str, str]) -> dict[str, bytes]:
    """Invert `encode_content` for each file. Raise ValueError beyond MAX_TOTAL_BYTES."""
    files, remaining_bytes = {}, MAX_TOTAL_BYTES
    for path, encoded in encoded_files.items():
        decompressor = zlib.decompressobj()
        files[path] = decompressor.decompress(base64.b64decode(encoded), remaining_bytes + 1)
        remaining_bytes -= len(files[path])
        if remaining_bytes < 0 or not decompressor.eof:
            raise ValueError(f"{path} is truncated, or exceeds the total of {MAX_TOTAL_BYTES:,} bytes")
    return files


def validate_relative_path(path: str) -> str:
    if {"", ".", ".."}.intersection(path.split("/")) or "\0" in path:
        raise ValueError(f"must be a normalized path inside the plug-in's directory, not {path!r}.")
    return path


def extract_files(digest: str, files: Mapping[str, bytes]) -> Path:
    """Return a directory that holds `files`, which this user's processes share under the name `digest`.

    A directory per process would leak, because workers and a trainer's subprocesses skip exit handlers.
    """
    cache = _prepare_cache()
    for name, content in files.items():
        path = cache / digest / validate_relative_path(name)
        if not (path.is_file() and path.read_bytes() == content):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=cache, delete=False) as partial_file:
                partial_file.write(content)
            Path(partial_file.name).replace(path)
    importlib.invalidate_caches()
    return cache / digest


def has_extracted_files(digest: str, names: Iterable[str]) -> bool:
    directory = _prepare_cache() / digest
    return all(os.access(f"{directory}/{name}", os.R_OK) for name in names)


def _prepare_cache() -> Path:
    """Return a directory that only this user can access, since code is imported from it."""
    cache = Path(tempfile.gettempdir()).resolve() / f"{_CACHE_PREFIX}{os.getuid()}"
    cache.mkdir(mode=0o700, exist_ok=True)
    status = cache.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise PermissionError(
            f"{cache} must be a directory that only this user can access. "
            "Delete it, or set TMPDIR to another directory."
        )
    _lock_directory(cache, status.st_ino)
    return cache


@functools.cache
def _lock_directory(directory: Path, inode: int) -> None:
    """Hold a shared lock on each `inode` until this process exits: systemd-tmpfiles skips locked directories.

    If `directory` were deleted while it is on `sys.path`, another user could recreate it.
    """
    with suppress(OSError):  # Some file systems have no locks.
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_SH | fcntl.LOCK_NB)


def get_stored_name(path: str) -> str | None:
    """Return the name under which the extracted file at `path` is stored, or None for any other path."""
    match = EXTRACTED_DIRECTORY.match(path)
    return path[match.end() + 1 :] if match else None


@contextmanager
def import_from(directory: Path) -> Iterator[None]:
    """Import from `directory` first. On exit, unload its modules and restore those that they shadowed."""
    names = {path.stem for path in directory.glob("*.py")}
    names |= {path.parent.name for path in directory.glob("*/__init__.py")}
    shadowed_modules = _pop_modules(names - RESERVED_MODULES)
    initial_entries = set(sys.path)
    sys.path.insert(0, str(directory))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        # The plug-in may have added subdirectories itself.
        entries = [
            entry for entry in set(sys.path) - initial_entries if Path(entry).is_relative_to(directory)
        ]
        _pop_modules(set().union(*map(list_imported_names, [directory, *map(Path, entries)])))
        sys.modules.update(shadowed_modules)
        with suppress(ValueError):  # The program may have replaced sys.path.
            sys.path.remove(str(directory))
        sys.path[:] = [entry for entry in sys.path if entry not in entries]


def list_imported_names(directory: Path) -> set[str]:
    """Return the top-level modules and packages that have been imported from `directory`."""
    names = {path.name.partition(".")[0] for path in directory.glob("*")} - RESERVED_MODULES
    return {
        name
        for name in names
        if (spec := getattr(sys.modules.get(name), "__spec__", None))
        for location in spec.submodule_search_locations or [spec.origin or ""]
        if Path(location).parent == directory
    }


def _pop_modules(top_level_names: set[str]) -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] in top_level_names]
    return {name: sys.modules.pop(name) for name in names}
