"""The file in a run directory that names its mirror."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from evo.errors import InputError
from evo.paths import MIRROR_DIRECTORY
from evo.storage.atomic_files import write_atomically
from evo.storage.mirror.store import ObjectStore

LINK_FILE = "link.json"


@dataclass(frozen=True)
class MirrorLink:
    uri: str
    """Without credentials."""
    claims: tuple[str, ...]
    """The directory may write to the mirror while the mirror's newest claim is one of these."""


_ADAPTER = TypeAdapter(MirrorLink)


def read_link(run_path: Path) -> MirrorLink | None:
    path = run_path / MIRROR_DIRECTORY / LINK_FILE
    try:
        return _ADAPTER.validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError):
        raise InputError(
            f"{path} is unreadable or corrupt. Delete it to continue without a mirror."
        ) from None


def find_store(run_path: Path) -> ObjectStore | None:
    """Return the store that the run is mirrored to, if any."""
    link = read_link(run_path)
    return ObjectStore(link.uri) if link else None


def remove_link(run_path: Path) -> None:
    shutil.rmtree(run_path / MIRROR_DIRECTORY, ignore_errors=True)


def write_link(run_path: Path, link: MirrorLink) -> None:
    (run_path / MIRROR_DIRECTORY).mkdir(exist_ok=True)
    write_atomically(run_path / MIRROR_DIRECTORY / LINK_FILE, _ADAPTER.dump_json(link, indent=1))
