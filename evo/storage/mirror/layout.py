"""The object names in a mirror. A name that matches none of these patterns is never read or deleted.

`pyarrow.fs` has no conditional write, so writers never share a mutable object. Each creates a claim, the
greatest claim owns the mirror, and a segment's name starts with the claim of its writer.
"""

import re
import secrets
from collections.abc import Iterable

from evo.paths import ANALYSIS_DIRECTORY, BLOB_DIRECTORY, HEADER_FILE, JOURNAL_FILE

CLAIM_DIRECTORY = "claims"
SEGMENT_DIRECTORY = "segments"
SNAPSHOT_SUFFIX = ".snapshot"
"""Marks a segment that depends on no earlier one."""

_CLAIM = "[0-9]{8}-[0-9a-f]{16}"
_WORD = "[a-z0-9_-]{1,64}"
_ANALYSIS = f"{ANALYSIS_DIRECTORY}/{_WORD}/"

CLAIM_NAME = re.compile(f"{CLAIM_DIRECTORY}/(?P<number>[0-9]{{8}})-[0-9a-f]{{16}}")
SEGMENT_NAME = re.compile(
    f"{SEGMENT_DIRECTORY}/(?P<claim>{_CLAIM})-(?P<index>[0-9]{{8}})({re.escape(SNAPSHOT_SUFFIX)})?"
)
BLOB_NAME = re.compile(f"({_ANALYSIS})?{BLOB_DIRECTORY}/[0-9a-f]{{64}}")
METADATA_NAME = re.compile(
    rf"{re.escape(HEADER_FILE)}|{JOURNAL_FILE}|{_ANALYSIS}({JOURNAL_FILE}|{_WORD}\.json)"
)
"""The files of a run directory that segments hold."""


def find_newest_claim(names: Iterable[str]) -> str | None:
    return max(filter(CLAIM_NAME.fullmatch, names), default=None)


def create_claim_name(previous_claim: str | None) -> str:
    """Return a name greater than `previous_claim`. Its random part orders two simultaneous claims."""
    match = CLAIM_NAME.fullmatch(previous_claim or "")
    return f"{CLAIM_DIRECTORY}/{int(match['number']) + 1 if match else 1:08d}-{secrets.token_hex(8)}"


def format_segment_name(claim: str, index: int, *, is_snapshot: bool = False) -> str:
    suffix = SNAPSHOT_SUFFIX if is_snapshot else ""
    return f"{SEGMENT_DIRECTORY}/{claim.rpartition('/')[2]}-{index:08d}{suffix}"


def list_current_segments(names: Iterable[str]) -> list[str]:
    """Return the newest snapshot, then the segments that its writer added to it, up to the first gap."""
    matches = {name: match for name in names if (match := SEGMENT_NAME.fullmatch(name))}
    snapshot = max((name for name in matches if name.endswith(SNAPSHOT_SUFFIX)), default=None)
    if snapshot is None:
        return []
    claim, first_index = matches[snapshot]["claim"], int(matches[snapshot]["index"])
    segments = [snapshot]
    while (name := format_segment_name(claim, first_index + len(segments))) in matches:
        segments.append(name)
    return segments
