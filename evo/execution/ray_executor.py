"""The executor on Ray, embedded or at an address."""

import gc
import importlib.util
import logging
import math
import pickle
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import cast

from evo.config.resources import Resources
from evo.errors import EvoError, InputError
from evo.execution.bridge_process import BridgeProcess, start_bridge
from evo.execution.executor import PackStarted, Task, TaskEvent, create_event
from evo.execution.messages import (
    Cancel,
    CheckpointLost,
    ClusterHeartbeat,
    Connect,
    Connected,
    ConnectionFailed,
    FreeCheckpoints,
    PackEnded,
    Reply,
    SaveCheckpoint,
    SaveEnded,
    Submit,
)
from evo.storage.blobs import BlobStore
from workers.devices import Device
from workers.jobs.packs import PackedJob
from workers.provenance import get_versions

log = logging.getLogger(__name__)
log.setLevel(logging.INFO)

STARTUP_TIMEOUT_SECONDS = 180
HEARTBEAT_TIMEOUT_SECONDS = 60
# Bounds the driver's memory, and the time in which it submits nothing.
MAX_REPLIES_PER_WAIT = 32
# Queued tasks hide the driver's latency, and are the demand that an autoscaler sees.
TASKS_PER_SLOT = 2
MIN_CLUSTER_WINDOW = 16
# A Ray task costs the driver about 5 ms, which it pays for every worker. Longer packs balance the load worse.
PACK_SECONDS_PER_WORKER = 0.03
MIN_PACK_SECONDS, MAX_PACK_SECONDS = 0.25, 30.0
FULL_COLLECTION_THRESHOLD = 1_000
SMALL_NODE_ADVICE = "Lower the config's resources, or run on a larger machine."
NO_GPU_ADVICE = "Run on a machine with a GPU, or set resources.gpus to 0 and any device to cpu or auto."


@contextmanager
def open_ray_executor(
    address: str | None, workers: int | None, resources: Resources, devices: Collection[Device] = ()
) -> Iterator["RayExecutor"]:
    if importlib.util.find_spec("ray") is None:
        raise InputError("Ray is not installed. Install it, or run with --serial.")
    with defer_full_collections(), start_bridge() as bridge:
        executor = RayExecutor(
            bridge, Connect(address, workers, resources, get_versions(), frozenset(devices))
        )
        executor.connect()
        yield executor


@contextmanager
def defer_full_collections() -> Iterator[None]:
    """Make full garbage collections rare. Each scans every job and result of the run, which stay live."""
    thresholds = gc.get_threshold()
    gc.set_threshold(*thresholds[:2], FULL_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)


def compute_pack_seconds(worker_count: float) -> float:
    return min(max(PACK_SECONDS_PER_WORKER * worker_count, MIN_PACK_SECONDS), MAX_PACK_SECONDS)


class RayCheckpoint:
    """The driver's handle on an object reference that the bridge process holds."""

    def __init__(self, executor: "RayExecutor", checkpoint_id: int, node: str, digest: str) -> None:
        self.checkpoint_id, self.digest = checkpoint_id, digest
        self._executor, self._node = executor, node

    def __del__(self) -> None:
        self._executor.freed_checkpoint_ids.append(self.checkpoint_id)

    @property
    def is_lost(self) -> bool:
        return (
            self._node not in self._executor.slots or self.checkpoint_id in self._executor.lost_checkpoint_ids
        )

    def save(self, blobs: BlobStore, on_done: Callable[[], None]) -> None:
        self._executor.save_checkpoint(self.checkpoint_id, blobs, on_done)


class RayExecutor:
    """On a cluster checkpoints stay on their nodes. An embedded Ray returns each, for the run directory."""

    def __init__(self, bridge: BridgeProcess, connect: Connect) -> None:
        self.slots: dict[str, int] = {}
        self.running_count = 0
        self.pack_seconds = MIN_PACK_SECONDS
        self.freed_checkpoint_ids: list[int] = []
        self.lost_checkpoint_ids: set[int] = set()
        self._bridge, self._connect = bridge, connect
        self._nodes: dict[str, dict[str, float]] = {}
        self._slot_count = self._empty_wait_count = 0
        self._save_callbacks: dict[int, Callable[[], None]] = {}

    @property
    def window(self) -> int:
        # Training pauses while saves lag behind, or the amount of unsaved training would have no bound.
        if len(self._save_callbacks) > max(self._slot_count, 1):
            return 0
        minimum = MIN_CLUSTER_WINDOW if self._connect.address else 1
        return self._connect.workers or max(TASKS_PER_SLOT * self._slot_count, minimum)

    def connect(self) -> None:
        """Connect to Ray. Raise InputError if that fails, or if a job does not fit the embedded Ray."""
        self._bridge.send_command(self._connect)
        while not self._nodes:
            self.wait_for_events()
        connect, has_gpus = self._connect, any(node.get("GPU") for node in self._nodes.values())
        if not connect.address and not self._slot_count:
            advice = NO_GPU_ADVICE if connect.resources.gpus and not has_gpus else SMALL_NODE_ADVICE
            raise InputError(f"No node can run a job: {self._format_shortage()}. {advice}")
        if connect.address and "auto" in connect.devices and not connect.resources.gpus and has_gpus:
            log.warning("Jobs run on CPUs. To let device: auto use this cluster's GPUs, set resources.gpus.")

    def get_time(self) -> float:
        return time.monotonic()

    def submit(self, *tasks: Task) -> None:
        jobs: list[PackedJob] = []
        checkpoint_ids: list[int] = []
        for task in tasks:
            jobs.append(PackedJob(task.spec, task.inputs, len(checkpoint_ids) if task.checkpoint else None))
            if task.checkpoint:
                checkpoint_ids.append(cast(RayCheckpoint, task.checkpoint).checkpoint_id)
        excluded_nodes = frozenset(node for task in tasks for node in task.excluded_nodes)
        attempt_ids = [task.attempt_id for task in tasks]
        self._bridge.send_command(Submit(attempt_ids, pickle.dumps(jobs), checkpoint_ids, excluded_nodes))

    def cancel_pack(self, pack_id: int) -> None:
        self._bridge.send_command(Cancel(pack_id))

    def save_checkpoint(self, checkpoint_id: int, blobs: BlobStore, on_done: Callable[[], None]) -> None:
        self._save_callbacks[checkpoint_id] = on_done
        self._bridge.send_command(SaveCheckpoint(checkpoint_id, blobs.make_absolute()))

    def wait_for_events(self) -> list[TaskEvent]:
        if self.freed_checkpoint_ids:
            checkpoint_ids, self.freed_checkpoint_ids = self.freed_checkpoint_ids, []
            self._bridge.send_command(FreeCheckpoints(checkpoint_ids))
        events: list[TaskEvent] = []
        # Count waits instead of reading the clock, so that a suspended driver does not time out.
        self._empty_wait_count += 1
        for index in range(MAX_REPLIES_PER_WAIT):
            if not (reply := self._bridge.receive_reply(timeout=0 if index else 1)):
                break
            self._empty_wait_count = 0
            events += self._handle_reply(reply)
        if self._empty_wait_count > (HEARTBEAT_TIMEOUT_SECONDS if self._nodes else STARTUP_TIMEOUT_SECONDS):
            raise EvoError(f"The Ray head has not answered for {self._empty_wait_count - 1} s.")
        return events

    def _handle_reply(self, reply: Reply) -> Iterator[TaskEvent]:
        match reply:
            case PackEnded(attempt_ids, node, outcomes):
                yield PackStarted(attempt_ids[0], node)
                for attempt_id, (result, seconds, digest) in zip(attempt_ids, outcomes, strict=True):
                    checkpoint = RayCheckpoint(self, attempt_id, node, digest) if digest else None
                    yield create_event(attempt_id, result, seconds, checkpoint)
            case ClusterHeartbeat(nodes, running_packs):
                self._update_nodes(nodes)
                self.running_count = len(running_packs)
                yield from (PackStarted(pack_id, node) for pack_id, node in running_packs.items())
            case CheckpointLost(checkpoint_id):
                self.lost_checkpoint_ids.add(checkpoint_id)
            case SaveEnded(checkpoint_id, error):
                if error:
                    raise error
                self._save_callbacks.pop(checkpoint_id)()
            case Connected(address) if self._connect.address:
                log.info("Using the Ray cluster at %s.", address)
            case ConnectionFailed(reason):
                raise (InputError if self._connect.address else EvoError)(reason)

    def _update_nodes(self, nodes: dict[str, dict[str, float]]) -> None:
        if nodes == self._nodes:
            return
        self._nodes = nodes
        self.slots = {name: self._connect.resources.count_slots(node) for name, node in nodes.items()}
        self._slot_count = sum(self.slots.values())
        self.pack_seconds = compute_pack_seconds(min(self._slot_count, self._connect.workers or math.inf))
        if self._connect.address and not self._slot_count:
            log.warning("Waiting for a node that can run a job: %s.", self._format_shortage())

    def _format_shortage(self) -> str:
        demand = self._connect.resources.to_ray_resources()
        capacities = {
            _format_resources({name: node.get(name, 0) for name in demand}) for node in self._nodes.values()
        }
        return f"it needs {_format_resources(demand)}, and nodes have {'; '.join(sorted(capacities))}"


def _format_resources(resources: dict[str, float]) -> str:
    return " and ".join(
        f"{amount / 1e9:.3g} GB" if name == "memory" else f"{amount:g} {name}"
        for name, amount in resources.items()
    )
