"""Reading what a mirror lacks from a run directory, while its driver writes it."""

import os
import shutil
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path
from typing import Self

from evo.paths import ANALYSIS_DIRECTORY, BLOB_DIRECTORY, JOURNAL_FILE
from evo.storage.mirror.layout import BLOB_NAME, METADATA_NAME
from evo.storage.mirror.segments import FileChange

JOURNAL_TAIL_BYTES = 1024


class MetadataReader:
    """Returns the changes to the journals and JSON files since its previous call."""

    def __init__(self, run_path: Path) -> None:
        self._run_path = run_path
        self._tails: dict[str, FileChange] = {}
        """What was last read of each file: the end of a journal, or all of a JSON file."""

    def read_changes(self) -> dict[str, FileChange] | None:
        """Return a change for every file, or None if no file has changed."""
        changes, previous_tails, self._tails = {}, self._tails, {}
        # In sorted order a journal precedes its header, which is never older than the journal's copy of it.
        for name in sorted(filter(METADATA_NAME.fullmatch, _iterate_names(self._run_path, ""))):
            with suppress(FileNotFoundError):
                changes[name] = self._read_change(name, previous_tails.get(name, FileChange(0, b"")))
        return None if self._tails == previous_tails else changes

    def _read_change(self, name: str, tail: FileChange) -> FileChange:
        with (self._run_path / name).open("rb") as file:
            file.seek(tail.offset)
            # The tail differs if the file was replaced, as when a resume drops a journal's corrupt lines.
            if file.read(len(tail.content)) != tail.content:
                tail = FileChange(file.seek(0), b"")
            change = FileChange(file.tell(), file.read())
        if name.endswith(JOURNAL_FILE):
            # The driver may be in the middle of appending a line.
            change = FileChange(change.offset, change.content[: change.content.rfind(b"\n") + 1])
            content = (tail.content + change.content[-JOURNAL_TAIL_BYTES:])[-JOURNAL_TAIL_BYTES:]
        else:
            content = tail.content + change.content
        self._tails[name] = FileChange(change.offset + len(change.content) - len(content), content)
        return change


class PinnedBlobs:
    """Hard-links new blobs into `pin_directory`, so that the driver may delete them before their upload."""

    def __init__(self, run_path: Path, pin_directory: Path, uploaded_names: Set[str]) -> None:
        self._run_path, self._pin_directory, self._uploaded_names = run_path, pin_directory, uploaded_names
        self.names: set[str] = set()
        """The blobs that any call of `pin_new_blobs` has found, uploaded or not."""
        self.new_paths: dict[str, Path] = {}
        """Where to read each blob that is not uploaded, by its name."""

    def __enter__(self) -> Self:
        self._pin_directory.mkdir(exist_ok=True)
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._pin_directory, ignore_errors=True)

    def pin_new_blobs(self) -> None:
        names = set(_iterate_names(self._run_path, f"{BLOB_DIRECTORY}/")) - self.names
        self.names |= names
        for name in filter(BLOB_NAME.fullmatch, names - self._uploaded_names):
            path = self.new_paths[name] = self._run_path / name
            # Without a link, the blob is uploaded only if it still exists by then.
            with suppress(OSError):
                with suppress(FileExistsError):
                    os.link(path, self._pin_directory / path.name)
                self.new_paths[name] = self._pin_directory / path.name


def _iterate_names(run_path: Path, subdirectory: str) -> Iterator[str]:
    """Yield the relative path of each entry of `subdirectory`, in the run and in each of its analyses."""
    analysis_prefixes = [
        f"{ANALYSIS_DIRECTORY}/{name}/" for name in _list_names(run_path / ANALYSIS_DIRECTORY)
    ]
    for prefix in ("", *analysis_prefixes):
        directory = prefix + subdirectory
        yield from (directory + name for name in _list_names(run_path / directory))


def _list_names(directory: Path) -> list[str]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(directory)  # noqa: PTH208 (a Path for each of 100,000 blobs is slow)
    return []
