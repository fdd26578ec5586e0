"""Reading a mirror: restoring it to a run directory, or opening it without downloading its blobs."""

import hashlib
import logging
import os
import shutil
import tempfile
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evo.errors import InputError
from evo.paths import BLOB_DIRECTORY, PathName, expand_home, is_uri
from evo.storage.atomic_files import write_atomically
from evo.storage.blobs import BlobStore, CorruptBlobError
from evo.storage.mirror import layout
from evo.storage.mirror.link import MirrorLink, write_link
from evo.storage.mirror.segments import read_metadata_files
from evo.storage.mirror.store import ObjectStore, map_concurrently
from evo.storage.mirror.writer import format_restore_command
from evo.storage.run_directory import RunDirectory

HEARTBEAT_TIMEOUT_SECONDS = 120.0

log = logging.getLogger(__name__)


def is_mirror(location: PathName) -> bool:
    """Return whether `location` is a URI, or the path of a mirror rather than of a run directory."""
    has_claims = os.path.isdir(expand_home(location) / layout.CLAIM_DIRECTORY)  # noqa: PTH112 (never raises)
    return is_uri(location) or (has_claims and not RunDirectory(location).is_run())


@contextmanager
def restore_run(store: ObjectStore, directory: RunDirectory) -> Iterator[None]:
    """Download the mirrored run into `directory`, which is empty and whose lock the caller holds.

    If the download fails, or the `with` block raises InputError, `directory` is emptied again.
    """
    is_restored = False
    try:
        _download_run(store, directory.path)
        is_restored = True
        yield
    except BaseException as error:
        if not is_restored or isinstance(error, InputError):
            for path in directory.path.iterdir():
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not is_restored and isinstance(error, OSError):
            raise InputError(f"Cannot write to {directory.path}: {error.strerror}.") from None
        raise


class MirroredRunDirectory(RunDirectory):
    """A read-only snapshot of a mirror. `path` is a temporary copy of its journals and JSON files."""

    def __init__(
        self, store: ObjectStore, parent: "MirroredRunDirectory | None" = None, name: str = ""
    ) -> None:
        """With `parent`, this is its subdirectory `name`, and nothing is downloaded."""
        # The reference to `parent` keeps its temporary directory from being deleted.
        self.store, self._parent = store, parent
        self._has_driver = parent is None and _has_recent_heartbeat(store)
        super().__init__(parent.path / name if parent else self._download_metadata())
        self.blobs = _MirroredBlobStore(store, f"{name}/{BLOB_DIRECTORY}".lstrip("/"))

    def __fspath__(self) -> str:
        return str(self.store.uri)

    def has_driver(self) -> bool:
        return self._has_driver

    def acquire_lock(self) -> IO[bytes]:
        raise self.create_read_only_error()

    def create_read_only_error(self) -> InputError:
        return InputError(
            f"{self.store.uri} is a mirror, which this command cannot write to. "
            f"First make a run directory from it: {format_restore_command(self.store)}"
        )

    def _download_metadata(self) -> Path:
        files = _read_run_files(self.store)
        temporary_directory = tempfile.mkdtemp(prefix="evo-mirror-")
        weakref.finalize(self, shutil.rmtree, temporary_directory, ignore_errors=True)
        path = Path(temporary_directory, self.store.uri.run_name)
        _write_files(path, files, durable=False)
        return path


class _MirroredBlobStore(BlobStore):
    """Downloads a blob whenever it is read."""

    def __init__(self, store: ObjectStore, prefix: str) -> None:
        super().__init__(Path(os.devnull))
        self._store, self._prefix = store, prefix

    def get(self, digest: str) -> bytes:
        name = f"{self._prefix}/{digest}"
        content = self._store.read_object(name) if layout.BLOB_NAME.fullmatch(name) else None
        if content is None or hashlib.sha256(content).hexdigest() != digest:
            raise CorruptBlobError(f"{name} of {self._store.uri} is missing or corrupt")
        return content


def _download_run(store: ObjectStore, run_path: Path) -> None:
    files = _read_run_files(store)
    names = store.list_objects()
    blob_names = list(filter(layout.BLOB_NAME.fullmatch, names))
    map_concurrently(lambda name: _download_blob(store, name, run_path), blob_names)
    claim = layout.find_newest_claim(names)
    write_link(run_path, MirrorLink(str(store.uri), (claim,) if claim else ()))
    # Last, since these files make the directory a run.
    _write_files(run_path, files, durable=True)


def _download_blob(store: ObjectStore, name: str, run_path: Path) -> None:
    """Skip a missing or corrupt blob, which the resumed run recomputes."""
    if (content := store.read_object(name)) is None:
        return
    if hashlib.sha256(content).hexdigest() == Path(name).name:
        _write_files(run_path, {name: content}, durable=False)
    else:
        log.warning("%s of %s is corrupt, so it is deleted.", name, store.uri)
        store.delete_object(name)


def _read_run_files(store: ObjectStore) -> dict[str, bytearray]:
    if not (files := read_metadata_files(store)):
        raise InputError(f"{store.uri} has no run. `evo run CONFIG --storage-uri URI` mirrors one.")
    return files


def _write_files(run_path: Path, files: Mapping[str, bytes | bytearray], *, durable: bool) -> None:
    for name, content in files.items():
        (run_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(run_path / name, bytes(content), durable=durable)


def _has_recent_heartbeat(store: ObjectStore) -> bool:
    claims = store.list_objects(layout.CLAIM_DIRECTORY)
    if (name := layout.find_newest_claim(claims)) is None:
        return False
    size_bytes, modification_time = claims[name]
    return size_bytes > 0 and time.time() - modification_time < HEARTBEAT_TIMEOUT_SECONDS
