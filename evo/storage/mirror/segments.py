"""Segments: immutable objects that each hold the changes to a run's journals and JSON files.

A segment is gzipped. It has one line of JSON, which lists every file of the run as [name, offset, size], and
then the bytes of each, which replace that file's content from `offset` on.
"""

import gzip
import io
import json
import logging
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeInt

from evo.errors import EvoError, InputError
from evo.storage.mirror.layout import METADATA_NAME, SEGMENT_DIRECTORY, list_current_segments
from evo.storage.mirror.store import ObjectStore, StoreError, map_concurrently

SEGMENT_FORMAT = 1
MAX_READ_ATTEMPTS = 3

log = logging.getLogger(__name__)


class CorruptMirrorError(EvoError):
    """The newest snapshot of a mirror cannot be decoded."""


class FileChange(NamedTuple):
    offset: int
    content: bytes


class _Version(BaseModel):
    format: int


class _Index(_Version):
    files: list[tuple[str, NonNegativeInt, NonNegativeInt]]


def encode_segment(changes: Mapping[str, FileChange]) -> bytes:
    files = [(name, offset, len(content)) for name, (offset, content) in changes.items()]
    index = json.dumps({"format": SEGMENT_FORMAT, "files": files}).encode()
    parts = [index, b"\n", *(change.content for change in changes.values())]
    return gzip.compress(b"".join(parts), compresslevel=1)


def read_metadata_files(store: ObjectStore) -> dict[str, bytearray]:
    """Return the journals and JSON files of the mirrored run by relative path, or {} if there is no run."""
    files: dict[str, bytearray] = {}
    for name, segment in _download_segments(store).items():
        try:
            files = _apply_changes(files, _decode_segment(segment, f"{name} of {store.uri}"))
        except (ValueError, EOFError, OverflowError, gzip.BadGzipFile, zlib.error):
            if not files:
                raise CorruptMirrorError(f"{name} of {store.uri} is corrupt.") from None
            log.warning("%s of %s is corrupt, so the run is read up to that segment.", name, store.uri)
            break
    return files


def _download_segments(store: ObjectStore) -> dict[str, bytes]:
    # A running writer deletes the listed segments when it has written a new snapshot.
    for _ in range(MAX_READ_ATTEMPTS):
        names = list_current_segments(store.list_objects(SEGMENT_DIRECTORY))
        contents = [content for content in map_concurrently(store.read_object, names) if content is not None]
        if len(contents) == len(names):
            return dict(zip(names, contents, strict=True))
    raise StoreError(f"The segments of {store.uri} were deleted while they were being read. Try again.")


def _decode_segment(segment: bytes, description: str) -> dict[str, FileChange]:
    stream = io.BytesIO(gzip.decompress(segment))
    index_line = stream.readline()
    if _Version.model_validate_json(index_line).format > SEGMENT_FORMAT:
        raise InputError(f"{description} is in a newer format. Upgrade evo.")
    changes = {}
    for name, offset, size in _Index.model_validate_json(index_line).files:
        if not METADATA_NAME.fullmatch(name):
            raise InputError(f"{description} has the file {name[:200]!r}, which is not part of a run.")
        changes[name] = FileChange(offset, stream.read(size))
    return changes


def _apply_changes(files: dict[str, bytearray], changes: dict[str, FileChange]) -> dict[str, bytearray]:
    changed_files = {name: files.get(name, bytearray()) for name in changes}
    if any(change.offset > len(changed_files[name]) for name, change in changes.items()):
        raise ValueError("An offset is past the end of its file.")
    for name, (offset, content) in changes.items():
        changed_files[name][offset:] = content
    return changed_files
