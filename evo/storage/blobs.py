"""Content-addressed storage for checkpoints and artifacts. The name of a blob is its SHA-256 digest."""

import hashlib
import re
from collections.abc import Collection
from pathlib import Path

from evo.errors import EvoError
from evo.paths import PARTIAL_SUFFIX
from evo.storage.atomic_files import write_atomically

_BLOB_NAME = re.compile(f"[0-9a-f]{{64}}({re.escape(PARTIAL_SUFFIX)})?")


class CorruptBlobError(EvoError):
    """A blob is missing, or does not match its digest."""


class BlobStore:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def make_absolute(self) -> "BlobStore":
        """Return this store under its absolute path, for a process with another working directory."""
        return BlobStore(self._directory.absolute())

    def put(self, content: bytes, *, durable: bool) -> str:
        digest = hashlib.sha256(content).hexdigest()
        self._directory.mkdir(exist_ok=True)
        write_atomically(self._directory / digest, content, durable=durable)
        return digest

    def contains(self, digest: str) -> bool:
        """Return whether the blob exists. Only `get` verifies its content."""
        return bool(_BLOB_NAME.fullmatch(digest)) and (self._directory / digest).is_file()

    def get(self, digest: str) -> bytes:
        path = self._directory / digest
        if not self.contains(digest):
            raise CorruptBlobError(f"{path} is missing")
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != digest:
            raise CorruptBlobError(f"{path} is truncated or corrupt")
        return content

    def delete(self, digest: str) -> None:
        if _BLOB_NAME.fullmatch(digest):
            (self._directory / digest).unlink(missing_ok=True)

    def retain_only(self, digests: Collection[str]) -> None:
        for path in self._directory.glob("*"):
            if path.name not in digests:
                self.delete(path.name)
