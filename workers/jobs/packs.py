"""A pack is a list of jobs that one worker runs in sequence, so that they share the cost of one Ray task."""

import hashlib
import pickle
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from workers.devices import diagnose_gpu
from workers.jobs.interface import CHECKPOINT, Inputs, JobSpec, Output
from workers.jobs.remote import JobError, find_version_mismatch, run_spec


class PackedJob(NamedTuple):
    spec: JobSpec
    inputs: Inputs
    checkpoint_index: int | None
    """The index of its input among the checkpoints that the pack receives by reference."""


class JobOutcome(NamedTuple):
    result: Output | JobError
    seconds: float = 0.0
    checkpoint_digest: str | None = None
    """Set if the checkpoint has been detached from `result`."""


def run_pack(
    pickled_jobs: bytes, checkpoints: Sequence[bytes], expected_versions: dict[str, str], needs_cuda: bool
) -> list[JobOutcome] | JobError:
    """Run the jobs, provided that this process has `expected_versions` both before and after them."""
    if mismatch := find_version_mismatch(expected_versions):
        return mismatch
    if needs_cuda and (problem := diagnose_gpu()):
        return JobError("version_mismatch", f"device: cuda needs a GPU, but {problem}")
    outcomes = [_run_packed_job(job, checkpoints) for job in pickle.loads(pickled_jobs)]
    return find_version_mismatch(expected_versions) or outcomes


def detach_checkpoint(outcome: JobOutcome) -> tuple[JobOutcome, bytes | None]:
    """Return `outcome` with a digest instead of its checkpoint, and that checkpoint if there is one."""
    if isinstance(outcome.result, JobError) or CHECKPOINT not in outcome.result.files:
        return outcome, None
    files = dict(outcome.result.files)
    checkpoint = files.pop(CHECKPOINT)
    digest = hashlib.sha256(checkpoint).hexdigest()
    return JobOutcome(replace(outcome.result, files=files), outcome.seconds, digest), checkpoint


def _run_packed_job(job: PackedJob, checkpoints: Sequence[bytes]) -> JobOutcome:
    start_time = time.monotonic()
    checkpoint = {} if job.checkpoint_index is None else {CHECKPOINT: checkpoints[job.checkpoint_index]}
    return JobOutcome(run_spec(job.spec, {**job.inputs, **checkpoint}), time.monotonic() - start_time)
