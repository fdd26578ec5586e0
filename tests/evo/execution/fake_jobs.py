"""Jobs that take no time, and a real search that takes a second."""

import contextlib
import fcntl
import hashlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from evo.plans import Job
from workers.jobs.interface import CHECKPOINT, Inputs, Output

TINY_OVERRIDES = {
    "learner.replay": 2_048,
    "search.population": 3,
    "search.mutations": 2,
    "search.job_steps": 4_096,
    "search.rungs": [{"steps": steps, "games": 2, "game_steps": 100} for steps in (2_048, 8_192)],
    "finals": {"games": 2, "game_steps": 100, "checkpoints": 1, "max_seeds": 5},
}
"""Overrides of the smoke preset."""


@dataclass(frozen=True)
class Gate:
    """A barrier: a job that starts while it is closed blocks until `release`. `open` admits later jobs."""

    directory: Path

    def close(self):
        (self.directory / "closed").touch()

    def open(self):
        with self._acquire_lock():
            (self.directory / "closed").unlink()

    def list_blocked_pids(self):
        """Return the process ids of the blocked workers, without those that have been killed."""
        pids = (int(marker.stem) for marker in self.directory.glob("*.blocked"))
        return list(filter(psutil.pid_exists, pids))

    def release(self):
        for marker in self.directory.glob("*.blocked"):
            marker.unlink()

    def wait_if_closed(self):
        marker = self.directory / f"{os.getpid()}.blocked"
        with self._acquire_lock():
            if (self.directory / "closed").exists():
                marker.touch()
        while marker.exists():
            time.sleep(0.02)

    @contextlib.contextmanager
    def _acquire_lock(self):
        """Without the lock, a job could find the gate closed and then block after `open` and `release`."""
        with (self.directory / "gate.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


@dataclass(frozen=True)
class HashingJob:
    """Hashes its checkpoint once more, so its output shows whether it received the right one."""

    chain_index: int
    step: int
    gate: Gate | None = None

    def run(self, inputs: Inputs) -> Output:
        if self.gate:
            self.gate.wait_if_closed()
        checkpoint = inputs.get(CHECKPOINT, str(self.chain_index).encode())
        for _ in range(1 if CHECKPOINT in inputs else self.step):
            checkpoint = hashlib.sha256(checkpoint).digest()
        return Output(files={CHECKPOINT: checkpoint, "policy": checkpoint[::-1]}, train_steps=1)


@dataclass(frozen=True)
class RaisingJob:
    def run(self, inputs: Inputs) -> Output:
        raise ZeroDivisionError("the reward divides by zero")


@dataclass(frozen=True)
class ProcessIdJob:
    seconds: float

    def run(self, inputs: Inputs) -> Output:
        time.sleep(self.seconds)
        return Output(files={"pid": str(os.getpid()).encode()})


@dataclass(frozen=True)
class EnvironmentVariablesJob:
    gate: Gate | None = None

    def run(self, inputs: Inputs) -> Output:
        if self.gate:
            self.gate.wait_if_closed()
        names = ("CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "PYTHONHASHSEED")
        return Output(files={name: os.environ.get(name, "unset").encode() for name in names})


def create_job_chains(chain_count, length=3, gate=None):
    return [
        Job(
            f"{chain_index}/{step}",
            HashingJob(chain_index, step, gate),
            1,
            f"{chain_index}/{step - 1}" if step > 1 else None,
        )
        for chain_index in range(chain_count)
        for step in range(1, length + 1)
    ]
