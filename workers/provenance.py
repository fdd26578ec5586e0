"""What results depend on besides the config: the worker's code and its libraries."""

import hashlib
import platform
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from workers.checkpoints import CHECKPOINT_FORMAT

LIBRARIES = (
    "ale-py",
    "gymnasium",
    "multi-agent-ale-py",
    "numba",
    "numpy",
    "pettingzoo",
    "pydantic",
    "ray",
    "safetensors",
    "torch",
)
CODE_VERSION_KEY = "evo worker code"
CHECKPOINT_FORMAT_KEY = "checkpoint format"


@dataclass(slots=True)
class _SourceFile:
    path: Path
    module_name: str
    stat_signature: tuple[int, ...]
    text: str
    was_imported: bool = False

    def is_modified(self) -> bool:
        """Return whether this process may have loaded, or may yet load, anything other than `text`."""
        was_imported, self.was_imported = self.was_imported, self.module_name in sys.modules
        try:
            previous_signature, self.stat_signature = self.stat_signature, _read_stat_signature(self.path)
            if self.stat_signature == previous_signature:
                return False
            # An edit that was reverted since the last check may have been imported in between.
            return self.was_imported != was_imported or self.path.read_text("utf-8") != self.text
        except (FileNotFoundError, UnicodeError):
            return True


class SourceSnapshot:
    """The source files of the package at `root`, as they were when this process started to import it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files = [self._read_file(path) for path in sorted(root.rglob("*.py"))]
        self.code_hash = hashlib.sha256("".join(file.text for file in self._files).encode()).hexdigest()[:12]
        self._modification = ""

    def find_modification(self) -> str:
        """Name a file that has changed, or return "". A change is permanent: modules are never reloaded."""
        if not self._modification and (file := next(filter(_SourceFile.is_modified, self._files), None)):
            self._modification = f"{file.path.relative_to(self.root.parent)} was modified after evo started"
        return self._modification

    def _read_file(self, path: Path) -> _SourceFile:
        name = ".".join(path.relative_to(self.root.parent).with_suffix("").parts).removesuffix(".__init__")
        signature = _read_stat_signature(path)
        return _SourceFile(path, name, signature, path.read_text("utf-8"), name in sys.modules)


def _read_stat_signature(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


SOURCES = SourceSnapshot(Path(__file__).parent)


def get_versions() -> dict[str, str]:
    libraries = {name: _get_library_version(name) for name in LIBRARIES}
    return {
        CODE_VERSION_KEY: SOURCES.code_hash,
        "python": platform.python_version(),
        **libraries,
        CHECKPOINT_FORMAT_KEY: str(CHECKPOINT_FORMAT),
    }


def format_version_differences(local: dict[str, str], other: dict[str, str]) -> str:
    """Return text like `numpy 2.1.0 (here 2.4.6)` for each difference, or "" if there is none."""
    return ", ".join(
        f"{key} {other.get(key)} (here {local[key]})" for key in local if other.get(key) != local[key]
    )


def _get_library_version(library: str) -> str:
    try:
        # A CPU head and GPU workers have builds of one torch release that differ after the "+".
        return metadata.version(library).partition("+")[0]
    except metadata.PackageNotFoundError:
        return "absent"
