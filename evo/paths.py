"""The file names in run and session directories, and the checks on user-supplied paths."""

import os
import re
from pathlib import Path

from evo.errors import InputError

PathName = str | os.PathLike[str]

LOCK_FILE = "lock"
PARTIAL_SUFFIX = ".partial"
"""Marks the temporary file of an atomic write."""

# In a run directory.
HEADER_FILE = "run.json"
JOURNAL_FILE = "journal"
BLOB_DIRECTORY = "blobs"
ANALYSIS_DIRECTORY = "follow-ups"
MIRROR_DIRECTORY = "mirror"

# In a session directory.
RECORDING_FILE = "recording.jsonl"
STUDY_FILE = "study.yaml"
ENCODER_FILE = "encoder.safetensors"
WEIGHTS_FILE = "policy.safetensors"

_RESERVED_NAMES = {
    "run": {HEADER_FILE, JOURNAL_FILE, BLOB_DIRECTORY, ANALYSIS_DIRECTORY, MIRROR_DIRECTORY, LOCK_FILE},
    "session": {RECORDING_FILE, STUDY_FILE, ENCODER_FILE, WEIGHTS_FILE, LOCK_FILE},
}
_MARKER_FILES = {"run": (HEADER_FILE, JOURNAL_FILE), "session": (RECORDING_FILE,)}
"""The files whose presence identifies each kind of directory."""


def is_uri(location: PathName) -> bool:
    # pathlib reduces the two slashes after a scheme to one.
    return bool(re.match(r"[a-z][a-z0-9+.-]*://|(s3|gs):/", os.fspath(location), re.IGNORECASE))


def expand_home(path: PathName) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises for an unknown user)


def resolve_output_path(out: PathName) -> Path:
    """Expand `~` in `out`. Reject a path that is, or is below, a reserved entry of a run or a session."""
    if is_uri(out):
        raise InputError("--out must be a local path, not a URI. `evo run --storage-uri URI` mirrors a run.")
    try:
        path = Path(out).expanduser()
    except RuntimeError:
        raise InputError(f"{out} starts with the home of an unknown user. Choose another --out.") from None
    # A symbolic link may lead into a run directory, or out of one whose blobs are stored elsewhere.
    for absolute_path in map(Path, (os.path.abspath(path), os.path.realpath(path))):  # noqa: PTH100
        for entry in (absolute_path, *absolute_path.parents):
            if kind := _find_reserving_kind(entry):
                raise InputError(
                    f'Cannot write {path}: "{entry.name}" is reserved for the {kind} in {entry.parent}. '
                    "Choose another --out."
                )
    return path


def _find_reserving_kind(entry: Path) -> str | None:
    """Return the kind of `entry`'s parent directory if it reserves that name, existing or not."""
    name = entry.name.casefold().removesuffix(PARTIAL_SUFFIX)
    for kind, markers in _MARKER_FILES.items():
        # Path.is_file raises for a name that is too long; os.path.isfile does not.
        if name in _RESERVED_NAMES[kind] and any(os.path.isfile(entry.parent / marker) for marker in markers):  # noqa: PTH113
            return kind
    return None
