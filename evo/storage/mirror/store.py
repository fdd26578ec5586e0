"""Whole-object reads and writes below a storage URI, through `pyarrow.fs`."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from evo.errors import EvoError
from evo.paths import PathName
from evo.storage.atomic_files import write_atomically
from evo.storage.mirror.uri import parse_storage_uri

MAX_CONCURRENT_REQUESTS = 8

Result = TypeVar("Result")


class StoreError(EvoError):
    """A request failed. It may succeed later, and a failed write may have taken effect."""


class ObjectInfo(NamedTuple):
    size_bytes: int
    modification_time: float


class ObjectStore:
    """Object names are relative to `uri`, with `/` as the separator. Every write is atomic."""

    def __init__(self, location: PathName) -> None:
        self.uri = parse_storage_uri(location)
        if self.uri.scheme == "s3":
            # Some S3-compatible servers reject the trailing checksum that the AWS SDK adds by default, and
            # pyarrow has no option for it. Blobs and segments have checksums of their own.
            os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")

    def list_objects(self, directory: str = "") -> dict[str, ObjectInfo]:
        from pyarrow.fs import FileSelector

        with self._translate_errors("list"):
            selector = FileSelector(self._get_path(directory), allow_not_found=True, recursive=True)
            return {
                info.path.removeprefix(f"{self._get_path('')}/"): ObjectInfo(info.size, info.mtime_ns / 1e9)
                for info in self._file_system.get_file_info(selector)
                if info.is_file
            }

    def read_object(self, name: str) -> bytes | None:
        """Return the content of `name`, or None if it does not exist."""
        with (
            self._translate_errors("read from"),
            suppress(FileNotFoundError),
            self._file_system.open_input_file(self._get_path(name)) as file,
        ):
            return bytes(file.read())
        return None

    def write_object(self, name: str, content: bytes) -> None:
        with self._translate_errors("write to"):
            if self.uri.is_local:
                # pyarrow's local writes are neither atomic nor synced.
                path = Path(self._get_path(name))
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, content)
            else:
                with self._file_system.open_output_stream(self._get_path(name), compression=None) as file:
                    file.write(content)

    def delete_object(self, name: str) -> None:
        with self._translate_errors("delete from"), suppress(FileNotFoundError):
            self._file_system.delete_file(self._get_path(name))

    @cached_property
    def _connection(self) -> tuple[Any, str]:
        """The file system and the root path. Without a region, S3 makes a request to find it."""
        from pyarrow.fs import FileSystem

        file_system, root = FileSystem.from_uri(self.uri.format_with_credentials())
        return file_system, root

    @property
    def _file_system(self) -> Any:
        return self._connection[0]

    def _get_path(self, name: str) -> str:
        return f"{self._connection[1]}/{name}".rstrip("/")

    @contextmanager
    def _translate_errors(self, action: str) -> Iterator[None]:
        from pyarrow import ArrowException

        try:
            yield
        except (OSError, ArrowException) as error:
            cause = self.uri.redact_credentials(str(error)).rstrip(". \n")
            raise StoreError(f"Cannot {action} {self.uri}: {cause}.") from None


def map_concurrently(function: Callable[[str], Result], names: Iterable[str]) -> list[Result]:
    """Call `function` on each of `names` in a thread pool. An exception cancels the calls not yet started."""
    with ThreadPoolExecutor(MAX_CONCURRENT_REQUESTS) as pool:
        return list(pool.map(function, names))
