"""The append-only journal: one JSON record per line, prefixed with its CRC-32 checksum."""

import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import ValidationError

from evo.errors import EvoError, InputError
from evo.storage.atomic_files import sync_directory, write_atomically
from evo.storage.records import RECORD_ADAPTER, Record

CHECKSUM_LENGTH = len("0123abcd ")


def read_journal(path: Path, start_offset: int = 0) -> Iterator[Record | str]:
    """Yield the records from the byte `start_offset` on, and an error message for each corrupt line."""
    if not path.exists():
        return
    with path.open("rb") as file:
        file.seek(start_offset)
        for line_number, line in enumerate(file, 1):
            if not _is_intact(line):
                defect = "corrupt" if line.endswith(b"\n") else "truncated"
                yield f"{path}, line {line_number} is {defect}"
                continue
            try:
                yield RECORD_ADAPTER.validate_json(line[CHECKSUM_LENGTH:])
            except ValidationError:
                raise InputError(f"{path}, line {line_number} is in a newer format. Upgrade evo.") from None


def drop_corrupt_lines(path: Path) -> None:
    with path.open("rb") as file:
        write_atomically(path, b"".join(line for line in file if _is_intact(line)))


class JournalWriter:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("ab", buffering=0)
        self._expected_signature = _get_signature(os.fstat(self._file.fileno()))
        sync_directory(path.parent)

    def append(self, records: Iterable[Record]) -> None:
        """Commit `records`. They have been fsynced when this returns."""
        pending = memoryview(b"".join(_encode_line(RECORD_ADAPTER.dump_json(record)) for record in records))
        # The lock normally keeps a second driver out, but some network file systems do not share locks.
        if not self._path.exists() or _get_signature(self._path.stat()) != self._expected_signature:
            raise EvoError(f"{self._path} was changed by another driver or program, so this driver stops.")
        while pending:
            pending = pending[self._file.write(pending) :]
        os.fsync(self._file.fileno())
        self._expected_signature = _get_signature(os.fstat(self._file.fileno()))

    def close(self) -> None:
        self._file.close()


def _get_signature(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_size


def _encode_line(payload: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(payload), payload)


def _is_intact(line: bytes) -> bool:
    return line == _encode_line(line[CHECKSUM_LENGTH:-1])
