"""The messages between the driver and its Ray bridge process."""

from dataclasses import dataclass

from evo.config.resources import Resources
from evo.storage.blobs import BlobStore
from workers.devices import Device
from workers.jobs.packs import JobOutcome


@dataclass(frozen=True)
class Connect:
    address: str | None
    """None starts an embedded Ray."""
    workers: int | None
    resources: Resources
    versions: dict[str, str]
    """The versions that a worker must have to run jobs."""
    devices: frozenset[Device] = frozenset()
    """The devices that jobs request."""


@dataclass(frozen=True)
class Submit:
    attempt_ids: list[int]
    pickled_jobs: bytes
    """A list of `PackedJob`, which only the worker unpickles."""
    checkpoint_ids: list[int]
    """The input checkpoints. A checkpoint's id is that of the attempt that returned it."""
    excluded_nodes: frozenset[str]


@dataclass(frozen=True)
class Cancel:
    pack_id: int


@dataclass(frozen=True)
class SaveCheckpoint:
    checkpoint_id: int
    blobs: BlobStore


@dataclass(frozen=True)
class FreeCheckpoints:
    checkpoint_ids: list[int]


Command = Connect | Submit | Cancel | SaveCheckpoint | FreeCheckpoints


@dataclass(frozen=True)
class Connected:
    address: str
    """The head's HOST:PORT."""


@dataclass(frozen=True)
class ConnectionFailed:
    """Ray could not be started or reached."""

    reason: str


@dataclass(frozen=True)
class ClusterHeartbeat:
    """It is sent every second, so its absence means that the head is unreachable."""

    nodes: dict[str, dict[str, float]]
    """The resources of each live node."""
    running_packs: dict[int, str]
    """The node of each running pack, by pack id."""


@dataclass(frozen=True)
class PackEnded:
    attempt_ids: list[int]
    node: str
    """Empty if the pack never started."""
    outcomes: list[JobOutcome]


@dataclass(frozen=True)
class CheckpointLost:
    checkpoint_id: int


@dataclass(frozen=True)
class SaveEnded:
    checkpoint_id: int
    error: BaseException | None
    """None if the checkpoint was written, or was lost before it could be read."""


Reply = Connected | ConnectionFailed | ClusterHeartbeat | PackEnded | CheckpointLost | SaveEnded
