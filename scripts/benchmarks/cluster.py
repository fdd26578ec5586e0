"""Measure the driver's CPU time and traffic per job, with real Ray nodes in network namespaces. Needs root.

    unshare --net python -m scripts.benchmarks.cluster [--times FILE] [--max-train-steps N]

The head is in the new namespace and each node in a further one, on one bridge with no route outside. The
search, job specs and output sizes are Pong's. A job sleeps for its recorded duration divided by SPEEDUP.
Packs are those of PACKED_WORKER_COUNT workers. They and Ray's worker leases are shortened by as much.
"""

import argparse
import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil
from numpy.typing import NDArray

from evo.config.resources import Resources
from evo.execution import checkpoint_saver
from evo.execution.ray_executor import RayExecutor, compute_pack_seconds, open_ray_executor
from evo.plans import Decision, Job, JobSubmission, StaticPlan
from scripts.benchmarks.recorded_jobs import (
    JobTimings,
    TimedSearchPlan,
    build_search_config,
    get_workload_key,
    load_timings,
    replay_output,
)
from scripts.benchmarks.simulation import NoOpJob, run_on_executor
from scripts.local_cluster import LocalCluster, start_local_cluster
from workers.jobs.interface import CHECKPOINT, Inputs, Output

SPEEDUP = 20
PACKED_WORKER_COUNT = 512
NODE_COUNT = 2
SUBNET = "10.213.0"
BRIDGE = "evo-bridge"
CHAIN_JOB_COUNT = 100
IDLE_SECONDS = 10
RAY_LEASE_MILLISECONDS = 500


@dataclass(frozen=True)
class ReplayedJob:
    spec: Any
    recorded: dict[str, Any]

    def run(self, inputs: Inputs) -> Output:
        output = replay_output(self.recorded, self.spec)
        time.sleep(output.cpu_seconds / SPEEDUP)
        sizes = self.recorded["files"]
        return replace(
            output, files={name: data.ljust(sizes.get(name, 0)) for name, data in output.files.items()}
        )


class ReplayedSearchPlan(TimedSearchPlan):
    timings: JobTimings

    def apply(self, decision: Decision) -> JobSubmission:
        submission = super().apply(decision)
        specs = (ReplayedJob(job.spec, self.timings[get_workload_key(job.spec)]) for job in submission.jobs)
        return replace(submission, jobs=[replace(job, spec=next(specs)) for job in submission.jobs])


def run_ip(arguments: str) -> None:
    subprocess.run(["ip", *arguments.split()], check=True)


@contextlib.contextmanager
def start_namespace_cluster() -> Iterator[LocalCluster]:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("Run this under `unshare --net`: its nodes listen on every interface.")
    run_ip("link set lo up")
    run_ip(f"link add {BRIDGE} up type bridge")
    run_ip(f"address add {SUBNET}.1/24 dev {BRIDGE}")
    with contextlib.ExitStack() as cleanup, start_local_cluster(ip_address=f"{SUBNET}.1") as cluster:
        for host in range(2, 2 + NODE_COUNT):
            namespace = f"evo-{os.getpid()}-{host}"
            run_ip(f"netns add {namespace}")
            cleanup.callback(run_ip, f"netns delete {namespace}")
            run_ip(f"link add node{host} up master {BRIDGE} type veth peer name eth0 netns {namespace}")
            for arguments in (
                "link set lo up",
                "link set eth0 up",
                f"address add {SUBNET}.{host}/24 dev eth0",
            ):
                run_ip(f"-n {namespace} {arguments}")
            cluster.add_remote_node(f"{SUBNET}.{host}", ["ip", "netns", "exec", namespace])
        yield cluster


class CostMeter:
    """Reads the CPU time of the driver's two processes, and all traffic to and from the head."""

    def __init__(self, executor: RayExecutor, bridge: psutil.Process) -> None:
        self._executor, self._bridge = executor, bridge
        self._idle_milliseconds_per_second = 0.0

    def measure_idle_cost(self) -> None:
        """Measure what heartbeats and Ray's threads cost without any job."""
        before, end_time = self._read_counters(), time.monotonic() + IDLE_SECONDS
        while time.monotonic() < end_time:
            self._executor.wait_for_events()
        driver, bridge, kilobytes, seconds = self._read_counters() - before
        self._idle_milliseconds_per_second = (driver + bridge) / seconds
        print(f"Idle: {self._idle_milliseconds_per_second:.1f} ms and {kilobytes / seconds:.1f} kB a second")

    def measure_plan(self, label: str, plan: Any) -> None:
        with (
            tempfile.TemporaryDirectory() as directory,
            mock.patch.object(self._executor, "submit", wraps=self._executor.submit) as submit,
        ):
            before = self._read_counters()
            run = run_on_executor(Path(directory), plan, self._executor)
            totals = self._read_counters() - before
            job_count = len(run.read_state().results)
        driver, bridge, kilobytes, wall = totals / job_count
        decisions = getattr(plan, "cpu_seconds", 0) * 1e3 / job_count
        print(
            f"{label}: {job_count} jobs in {submit.call_count} packs, {1 / wall:.0f} a second. Per job:\n"
            f"  CPU {driver + bridge:.2f} ms = decisions {decisions:.2f} + rest of the driver "
            f"{driver - decisions:.2f} + bridge {bridge:.2f}, of which idle "
            f"{self._idle_milliseconds_per_second * wall:.2f}; traffic {kilobytes:.1f} kB"
        )

    def _read_counters(self) -> NDArray[np.float64]:
        traffic = psutil.net_io_counters(pernic=True)[BRIDGE]
        bridge_seconds = sum(self._bridge.cpu_times()[:2])
        kilobytes = (traffic.bytes_sent + traffic.bytes_recv) / 1e3
        return np.array([time.process_time() * 1e3, bridge_seconds * 1e3, kilobytes, time.monotonic()])


def build_chain_plan(job_count: int, size_bytes: int) -> StaticPlan:
    """Return chains of two jobs, of which the second reads the checkpoint of the first."""
    return StaticPlan(
        [Job(str(n), NoOpJob(n, size_bytes), after=str(n - 1) if n % 2 else None) for n in range(job_count)]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--times", type=Path, metavar="FILE")
    parser.add_argument("--max-train-steps", type=float, default=1e9)
    options = parser.parse_args()
    config = build_search_config(max_train_steps=options.max_train_steps)
    plan = ReplayedSearchPlan(config, [config.search.mutations])
    plan.timings = load_timings(options.times)
    size_bytes = max(job["files"].get(CHECKPOINT, 0) for job in plan.timings.values())
    lease_timeout = {"RAY_worker_lease_timeout_milliseconds": str(RAY_LEASE_MILLISECONDS // SPEEDUP)}
    with (
        start_namespace_cluster() as cluster,
        mock.patch.dict(os.environ, cluster.environment | lease_timeout),
    ):
        nodes = set(psutil.Process().children())
        with open_ray_executor(cluster.address, None, Resources()) as executor:
            (bridge,) = set(psutil.Process().children()) - nodes
            meter = CostMeter(executor, bridge)
            executor.pack_seconds = 0
            meter.measure_plan("Worker start-up", build_chain_plan(20, size_bytes))
            meter.measure_idle_cost()
            meter.measure_plan("No packing", build_chain_plan(CHAIN_JOB_COUNT, size_bytes))
            with mock.patch.object(checkpoint_saver, "MAX_UNSAVED_SECONDS", 0):
                meter.measure_plan(
                    "No packing, every checkpoint saved", build_chain_plan(CHAIN_JOB_COUNT, size_bytes)
                )
            executor.pack_seconds = compute_pack_seconds(PACKED_WORKER_COUNT) / SPEEDUP
            meter.measure_plan("Pong", plan)


if __name__ == "__main__":
    # Workers unpickle jobs by module name, which must not be `__main__`.
    from scripts.benchmarks import cluster as module

    module.main()
