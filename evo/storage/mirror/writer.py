"""Bringing a mirror up to date with its run directory, in an order that keeps it resumable throughout."""

import hashlib
import os
import shlex
import threading
from contextlib import suppress
from pathlib import Path

from evo.errors import EvoError, InputError
from evo.paths import JOURNAL_FILE, MIRROR_DIRECTORY
from evo.storage.mirror import layout
from evo.storage.mirror.changes import MetadataReader, PinnedBlobs
from evo.storage.mirror.link import MirrorLink, read_link, write_link
from evo.storage.mirror.segments import CorruptMirrorError, encode_segment, read_metadata_files
from evo.storage.mirror.store import ObjectStore, StoreError, map_concurrently

SEGMENTS_PER_SNAPSHOT = 200
PIN_DIRECTORY = "pinned"


class MirrorConflictError(EvoError):
    """The mirror has progress that this run directory lacks, so the directory must not write to it."""


def check_vacant(store: ObjectStore, run_path: Path) -> str | None:
    """Reject a location that cannot become the mirror of `run_path`. Return its newest claim, if any.

    A location is vacant if it is empty, or if its only writer stopped before mirroring a record.
    """
    if store.uri.is_local and Path(os.path.realpath(run_path)).is_relative_to(store.uri.path):
        raise InputError(f"{store.uri} contains the run directory. Choose another --storage-uri.")
    if store.uri.is_local and Path(store.uri.path).is_relative_to(os.path.realpath(run_path)):
        raise InputError(f"{store.uri} is inside the run directory. Choose another --storage-uri.")
    names = store.list_objects()
    if layout.list_current_segments(names):
        raise InputError(
            f"{store.uri} already mirrors a run. Continue it with `{format_restore_command(store)}`, "
            "or choose another --storage-uri."
        )
    claim = layout.find_newest_claim(names)
    if names and not claim:
        raise InputError(f"{store.uri} is not empty: it has {min(names)!r}. Choose another --storage-uri.")
    return claim


def format_restore_command(store: ObjectStore) -> str:
    return f"evo resume {shlex.quote(str(store.uri))} --out DIR"


class MirrorWriter:
    """A method that raises StoreError or OSError may be called again.

    With `is_takeover`, the run directory was just restored from a mirror that may have advanced since.
    """

    def __init__(self, run_path: Path, store: ObjectStore, *, is_takeover: bool = False) -> None:
        self.run_path, self.store, self._is_takeover = run_path.absolute(), store, is_takeover
        link = read_link(run_path)
        self.is_linked = link is not None and link.uri == str(store.uri)
        self._accepted_claims = link.claims if link and self.is_linked else ()
        self._claim: str | None = None
        self._segment_index = 0
        self._metadata_reader: MetadataReader | None = None
        """None if the next segment must be a snapshot."""
        self._object_names: set[str] = set()
        self.cancellation = threading.Event()
        """Once set, `upload_changes` raises StoreError instead of starting another upload."""

    def acquire_claim(self) -> str:
        """Become the mirror's only writer, or check that this writer still is. Return its claim."""
        claims = self.store.list_objects(layout.CLAIM_DIRECTORY)
        newest_claim = layout.find_newest_claim(claims)
        if self.is_linked and newest_claim and newest_claim not in self._accepted_claims:
            raise self._create_conflict_error("another driver has taken it over")
        if self._claim and self._claim == newest_claim:
            return self._claim
        if not (self.is_linked and newest_claim):
            newest_claim = check_vacant(self.store, self.run_path)
        elif not self._is_takeover:
            self._check_journal_length()
        return self._write_claim(layout.create_claim_name(newest_claim))

    def upload_changes(self, *, is_running: bool, force_snapshot: bool = False) -> None:
        """Upload the new blobs, then the segment that refers to them, then delete what it makes obsolete."""
        claim = self.acquire_claim()
        if (self.run_path / JOURNAL_FILE).exists():
            # Unset until the segment is written, since a failed request may have written it or not.
            reader, self._metadata_reader = self._metadata_reader, None
            is_snapshot = force_snapshot or not reader or self._segment_index % SEGMENTS_PER_SNAPSHOT == 0
            if is_snapshot or not reader:
                reader, self._object_names = MetadataReader(self.run_path), set(self.store.list_objects())
            self._upload_files(claim, reader, is_snapshot=is_snapshot)
            self._metadata_reader = reader
        self._write_heartbeat(claim, is_running=is_running)

    def _write_claim(self, claim: str) -> str:
        self._claim, self._metadata_reader = claim, None
        self._accepted_claims += (claim,)
        link = MirrorLink(str(self.store.uri), self._accepted_claims)
        if self.is_linked:
            # The link comes first, or after a crash this directory would not recognize its own claim.
            write_link(self.run_path, link)
            self._write_heartbeat(claim, is_running=True)
        else:
            # The link comes last, so that a store that rejects writes does not replace a working mirror.
            self._write_heartbeat(claim, is_running=True)
            write_link(self.run_path, link)
        self.is_linked = True
        return claim

    def _upload_files(self, claim: str, reader: MetadataReader, *, is_snapshot: bool) -> None:
        pin_directory = self.run_path / MIRROR_DIRECTORY / PIN_DIRECTORY
        with PinnedBlobs(self.run_path, pin_directory, self._object_names) as blobs:
            # The first scan finds the blobs that the driver deletes just after the journal is read, and the
            # second finds those that it has written just before.
            blobs.pin_new_blobs()
            changes = reader.read_changes()
            blobs.pin_new_blobs()
            map_concurrently(lambda name: self._upload_blob(name, blobs.new_paths[name]), blobs.new_paths)
        obsolete_names = set(filter(layout.BLOB_NAME.fullmatch, self._object_names - blobs.names))
        if (changes or obsolete_names) and self.acquire_claim() != claim:
            raise StoreError(f"{self.store.uri} was deleted during an upload.")
        if changes:
            segment_name = layout.format_segment_name(claim, self._segment_index, is_snapshot=is_snapshot)
            self._segment_index += 1
            self.store.write_object(segment_name, encode_segment(changes))
            if is_snapshot:
                obsolete_names |= self._list_superseded_names(claim, segment_name)
        map_concurrently(self.store.delete_object, obsolete_names)
        self._object_names -= obsolete_names

    def _upload_blob(self, name: str, path: Path) -> None:
        if self.cancellation.is_set():
            raise StoreError(f"The upload to {self.store.uri} was cancelled.")
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            # A corrupt copy would never be replaced, since the recomputed blob has the same name.
            if hashlib.sha256(content).hexdigest() == path.name:
                self.store.write_object(name, content)
                self._object_names.add(name)

    def _list_superseded_names(self, claim: str, snapshot_name: str) -> set[str]:
        segments = filter(layout.SEGMENT_NAME.fullmatch, self._object_names)
        claims = filter(layout.CLAIM_NAME.fullmatch, self._object_names)
        return {name for name in segments if name < snapshot_name} | {name for name in claims if name < claim}

    def _write_heartbeat(self, claim: str, *, is_running: bool) -> None:
        """Readers see a driver in a claim that is recently modified and not empty."""
        self.store.write_object(claim, b"running" if is_running else b"")

    def _check_journal_length(self) -> None:
        """Keep a directory that has lost part of its journal from overwriting the only complete copy."""
        journal = self.run_path / JOURNAL_FILE
        with suppress(CorruptMirrorError):
            mirrored_size = len(read_metadata_files(self.store).get(JOURNAL_FILE, b""))
            if mirrored_size > (journal.stat().st_size if journal.exists() else 0):
                raise self._create_conflict_error("it has records that this directory has lost")

    def _create_conflict_error(self, reason: str) -> MirrorConflictError:
        return MirrorConflictError(
            f"{self.run_path} cannot write to its mirror {self.store.uri}: {reason}.\n"
            f"To continue from the mirror: {format_restore_command(self.store)}\n"
            f"To continue this directory without the mirror, delete {self.run_path / MIRROR_DIRECTORY}."
        )
