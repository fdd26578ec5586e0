"""Observes the files that code reads or lists, through Python's audit events."""

import functools
import glob
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

_LISTING_EVENTS = ("os.listdir", "glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob")
_LISTING_MODULES = ("os", "glob", "pathlib")


class FileObserver(NamedTuple):
    on_read: Callable[[Path], None]
    """Called before a file is opened for reading."""
    on_list: Callable[[Path, Iterator[Path]], None]
    """Called with the source file that lists a directory, and lazily with the entries that it gets."""


_observers: list[FileObserver] = []


@contextmanager
def observe_files(observer: FileObserver) -> Iterator[None]:
    _install_audit_hook()
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.pop()


# An audit hook cannot be removed, so a process installs only one.
@functools.cache
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_event)


def _handle_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _observers or (event != "open" and event not in _LISTING_EVENTS):
        return
    if not isinstance(arguments[0], str | bytes | os.PathLike):  # It is a file descriptor.
        return
    path = Path(os.path.normpath(os.fsdecode(arguments[0])))
    if event != "open":
        _observers[-1].on_list(_find_calling_file(), _iterate_entries(event, path, arguments[-1]))
    elif arguments[-1] & os.O_ACCMODE == os.O_RDONLY:
        _observers[-1].on_read(path)


def _find_calling_file() -> Path:
    for frame, _ in traceback.walk_stack(sys._getframe()):
        name = frame.f_globals.get("__name__", "")
        if name != __name__ and name.partition(".")[0] not in _LISTING_MODULES:
            return Path(frame.f_globals.get("__file__") or "")
    return Path()


def _iterate_entries(event: str, path: Path, option: Any) -> Iterator[Path]:
    match event:
        case "os.listdir":
            yield from path.glob("*")
        case "glob.glob":
            yield from map(Path, glob.glob(str(path), recursive=option))  # noqa: PTH207
        case _:
            yield from getattr(path, event.rpartition(".")[2])(option)
