"""The process that talks to Ray. It runs as a child of the driver, connected through standard input."""

import contextlib
import functools
import os
import queue
import re
import secrets
import shutil
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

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
from evo.execution.ray_connection import connect_to_ray, format_connection_error
from evo.storage.blobs import BlobStore
from workers.jobs.packs import JobOutcome
from workers.jobs.remote import JobError

HEARTBEAT_INTERVAL_SECONDS = 1.0
MAX_CONCURRENT_SAVES = 4
MAX_ERROR_LENGTH = 2_000
GENERATION_LABEL = "evo/generation"
SENTENCE_END = re.compile(r"\.\s|\n")
ANSI_COLOR_CODE = re.compile(r"\x1b\[\d+m")


def serve(directory: str) -> None:
    """Run tasks until the driver ends this process. If the driver dies first, clean up instead."""
    connection = Connection(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Ray puts the working directory on every worker's import path, where user files could shadow modules.
    os.chdir(directory)
    # A driver that dies in the middle of a message causes an OSError, and otherwise an EOFError.
    with contextlib.suppress(EOFError, OSError):
        connect: Connect = connection.recv()
        try:
            ray = connect_to_ray(connect, directory)
        except Exception as error:
            connection.send(ConnectionFailed(format_connection_error(connect.address, error)))
            connection.recv()
        else:
            connection.send(Connected(ray.get_runtime_context().gcs_address))
            _Bridge(ray, connection, connect).forward_commands()
    _clean_up(directory)


def _clean_up(directory: str) -> None:
    """Kill the rest of the process group, so that nothing writes to `directory`, then delete it and exit."""
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    os.killpg(os.getpid(), signal.SIGUSR1)
    shutil.rmtree(directory, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


def _define_task(connect: Connect) -> Callable[..., Any]:
    """Return the Ray task. As a closure it is sent by value, so it also starts on a node without evo."""
    versions, needs_cuda, keeps_checkpoints = (
        connect.versions,
        "cuda" in connect.devices,
        bool(connect.address),
    )

    def run_jobs(start_key: bytes, pickled_jobs: bytes, job_count: int, *checkpoints: bytes) -> Any:
        """Return the node and the outcomes. With `keeps_checkpoints`, each checkpoint is a further value."""
        import ray
        from ray.experimental import internal_kv

        # Ray tells a driver neither when a task starts nor where it crashed, so the task registers itself.
        node_id = ray.get_runtime_context().get_node_id()
        internal_kv._internal_kv_put(start_key, node_id)
        from workers.jobs import packs

        result = packs.run_pack(pickled_jobs, checkpoints, versions, needs_cuda)
        outcomes = result if isinstance(result, list) else [packs.JobOutcome(result)] * job_count
        internal_kv._internal_kv_del(start_key)
        if not keeps_checkpoints:
            return node_id, outcomes
        detached = [packs.detach_checkpoint(outcome) for outcome in outcomes]
        return (node_id, [outcome for outcome, _ in detached]), *(checkpoint for _, checkpoint in detached)

    return run_jobs


class _RayTask(NamedTuple):
    attempt_ids: list[int]
    input_checkpoint_ids: list[int]
    result_ref: Any
    checkpoint_refs: list[Any]


class _Bridge:
    """The main thread only receives and the reply thread only sends, so neither deadlocks with the driver."""

    def __init__(self, ray: Any, connection: Connection, connect: Connect) -> None:
        self._ray, self._connection, self._keeps_checkpoints = ray, connection, bool(connect.address)
        resources = connect.resources
        # The driver owns retries. Ray's own are silent, and without bound when memory runs out.
        run_jobs = ray.remote(
            max_retries=0,
            num_cpus=resources.cpus,
            num_gpus=resources.gpus,
            memory=resources.to_ray_resources().get("memory"),
        )(_define_task(connect))
        self._configure_task = functools.lru_cache(functools.partial(self._set_task_options, run_jobs))
        self._key_value_store = ray.experimental.internal_kv.internal_kv_get_gcs_client()
        self._key_prefix = f"evo/{secrets.token_hex(8)}/".encode()
        self._tasks: dict[int, _RayTask] = {}
        self._checkpoint_refs: dict[int, Any] = {}
        self._node_names: dict[str, str] = {}
        """The name of every node that has ever been live, by its id."""
        self._dead_node_count = 0
        self._reply_actions: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._save_pool = ThreadPoolExecutor(MAX_CONCURRENT_SAVES)

    def forward_commands(self) -> None:
        threading.Thread(target=self._run_reply_loop, daemon=True).start()
        while True:
            match self._connection.recv():
                case Submit() as command:
                    self._submit_task(command)
                case Cancel(pack_id) if task := self._tasks.pop(pack_id, None):
                    self._ray.cancel(task.result_ref, force=True)
                case SaveCheckpoint(checkpoint_id, blobs):
                    save = self._save_pool.submit(
                        self._save_checkpoint, self._checkpoint_refs[checkpoint_id], blobs
                    )
                    self._reply_when_done(save, self._report_save, checkpoint_id)
                case FreeCheckpoints(checkpoint_ids):
                    for checkpoint_id in checkpoint_ids:
                        del self._checkpoint_refs[checkpoint_id]

    def _set_task_options(
        self, function: Any, checkpoint_count: int, excluded_nodes: frozenset[str], dead_node_count: int
    ) -> Any:
        # Tasks with equal options share worker leases and lease requests. Those that a frozen node holds
        # stay pending for minutes after its death, and Ray makes no new request in their place. This
        # constraint matches every node, and starts a new scheduling class whenever a node has died.
        selector = {GENERATION_LABEL: f"!{dead_node_count}"}
        if node_ids := [key for key, name in self._node_names.copy().items() if name in excluded_nodes]:
            selector["ray.io/node-id"] = f"!in({','.join(node_ids)})"
        return function.options(num_returns=1 + checkpoint_count, label_selector=selector)

    def _submit_task(self, command: Submit) -> None:
        pack_id, job_count = command.attempt_ids[0], len(command.attempt_ids)
        refs = self._configure_task(
            job_count if self._keeps_checkpoints else 0, command.excluded_nodes, self._dead_node_count
        ).remote(
            self._get_start_key(pack_id),
            command.pickled_jobs,
            job_count,
            # As top-level arguments, Ray fetches them from node to node and prefers a node that has them.
            *(self._checkpoint_refs[checkpoint_id] for checkpoint_id in command.checkpoint_ids),
        )
        result_ref, *checkpoint_refs = refs if self._keeps_checkpoints else [refs]
        self._tasks[pack_id] = _RayTask(
            command.attempt_ids, command.checkpoint_ids, result_ref, checkpoint_refs
        )
        self._reply_when_done(result_ref.future(), self._report_task, pack_id)

    def _save_checkpoint(self, checkpoint_ref: Any, blobs: BlobStore) -> None:
        with contextlib.suppress(self._ray.exceptions.RayError):
            blobs.put(self._ray.get(checkpoint_ref), durable=True)

    def _get_start_key(self, pack_id: int) -> bytes:
        return b"%s%d" % (self._key_prefix, pack_id)

    def _reply_when_done(
        self, future: Future[Any], report: Callable[[int, Future[Any]], None], key: int
    ) -> None:
        future.add_done_callback(lambda done: self._reply_actions.put(functools.partial(report, key, done)))

    def _run_reply_loop(self) -> None:
        # If the head is unreachable, this thread blocks or ends, and the driver times out on the heartbeats.
        while True:
            with contextlib.suppress(self._ray.exceptions.RayError):
                self._send_heartbeat()
            end_time = time.monotonic() + HEARTBEAT_INTERVAL_SECONDS
            with contextlib.suppress(queue.Empty):
                while (timeout := end_time - time.monotonic()) > 0:
                    self._reply_actions.get(timeout=timeout)()

    def _send_heartbeat(self) -> None:
        pack_ids = {self._get_start_key(pack_id): pack_id for pack_id in self._tasks.copy()}
        starts = self._key_value_store.internal_kv_multi_get(list(pack_ids), None) if pack_ids else {}
        nodes = self._ray.nodes()
        names = self._node_names
        names.update(
            {node["NodeID"]: f"{node['NodeManagerHostname']}/{node['NodeID'][-8:]}" for node in nodes}
        )
        live_nodes = {names[node["NodeID"]]: node["Resources"] for node in nodes if node["Alive"]}
        self._dead_node_count = len(names) - len(live_nodes)
        running_packs = {pack_ids[key]: names[node_id.decode()] for key, node_id in starts.items()}
        self._send_reply(ClusterHeartbeat(live_nodes, running_packs))

    def _report_task(self, pack_id: int, future: Future[Any]) -> None:
        task = self._tasks.pop(pack_id, None)
        error = future.exception()
        node_id = future.result()[0] if error is None else self._pop_start(pack_id)
        if task is None:
            return
        if node_id and node_id not in self._node_names:
            self._send_heartbeat()
        if error is None:
            outcomes: list[JobOutcome] = future.result()[1]
            for attempt_id, outcome, ref in zip(
                task.attempt_ids, outcomes, task.checkpoint_refs, strict=False
            ):
                if outcome.checkpoint_digest:
                    self._checkpoint_refs[attempt_id] = ref
        else:
            outcomes = [JobOutcome(self._classify_error(error))] * len(task.attempt_ids)
            # With several inputs, the jobs find out which one is lost when they are retried alone.
            is_input_lost = isinstance(getattr(error, "cause", error), self._ray.exceptions.ObjectLostError)
            if is_input_lost and not node_id and len(task.input_checkpoint_ids) == 1:
                self._send_reply(CheckpointLost(task.input_checkpoint_ids[0]))
        self._send_reply(PackEnded(task.attempt_ids, self._node_names.get(node_id, ""), outcomes))

    def _report_save(self, checkpoint_id: int, future: Future[None]) -> None:
        self._send_reply(SaveEnded(checkpoint_id, future.exception()))

    def _pop_start(self, pack_id: int) -> str:
        """Return the id of the node on which a failed pack had started, or "" if it never did."""
        node_id: bytes = self._key_value_store.internal_kv_get(self._get_start_key(pack_id), None) or b""
        self._key_value_store.internal_kv_del(self._get_start_key(pack_id), False, None)
        return node_id.decode()

    def _classify_error(self, error: BaseException) -> JobError:
        errors = self._ray.exceptions
        if isinstance(error, errors.WorkerCrashedError):
            return JobError(
                "crash", "its worker crashed or was killed, as happens when the system runs out of memory."
            )
        if isinstance(error, errors.OutOfMemoryError):
            advice = "Raise resources.memory_gb, so that fewer jobs share a node."
            return JobError("infrastructure", f"its node ran out of memory. {advice}")
        # A job's own exceptions are returned, so this one comes from importing evo or unpickling a job.
        if isinstance(cause := getattr(error, "cause", error), ImportError):
            return JobError("version_mismatch", f"it cannot import evo's workers or their libraries: {cause}")
        details = ANSI_COLOR_CODE.sub("", str(error)).strip()[-MAX_ERROR_LENGTH:]
        if isinstance(error, errors.RuntimeEnvSetupError):
            summary = f"Ray could not set up the runtime environment: {details.splitlines()[-1]}"
        else:
            summary = f"{type(cause).__name__}: {SENTENCE_END.split(str(cause))[0]}"
        return JobError("infrastructure", f"{summary}\n{details}")

    def _send_reply(self, reply: Reply) -> None:
        with contextlib.suppress(OSError):
            self._connection.send(reply)


if __name__ == "__main__":
    serve(sys.argv[1])
