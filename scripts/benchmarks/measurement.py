"""Measurement of training throughput in subprocesses, shared by the learner benchmarks."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from evo import open_run

ROOT = Path(__file__).parents[2]


@contextmanager
def use_one_core():
    """Pin this process and its children to one core, and let JAX cache its untimed compilation."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ.update(
            JAX_COMPILATION_CACHE_DIR=cache_directory, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0"
        )
        yield


def run_python(*arguments, variables=None, interpreter=sys.executable):
    command = [interpreter, *arguments]
    process = subprocess.run(
        command, cwd=ROOT, env=os.environ | (variables or {}), capture_output=True, text=True
    )
    if process.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{process.stderr}")
    return process.stdout


def measure_script_rate(*arguments, **options):
    """Run Python with `arguments`, and return the last number that it prints."""
    return float(run_python(*arguments, **options).split()[-1])


def measure_peer_rate(module, workload, **options):
    return measure_script_rate(
        "-m", f"scripts.benchmarks.peers.{module}", json.dumps(workload._asdict()), **options
    )


def run_training_jobs(overrides, variables=None):
    """Run the `benchmark` preset with `overrides`, and return the results of its training jobs."""
    options = [f"--set={name}={json.dumps(value)}" for name, value in overrides.items()]
    with tempfile.TemporaryDirectory() as directory:
        run_python(
            "-m", "evo", "run", "benchmark", "--serial", "--out", directory, *options, variables=variables
        )
        return [job for job in open_run(directory).results.values() if job.train_steps]


def compute_rate(jobs):
    return sum(job.train_steps for job in jobs) / sum(job.cpu_seconds for job in jobs)


def measure_medians(measurements, round_count):
    """Interleave the `measurements`, so that a drift in the machine's speed affects all of them equally."""
    rates = [[measure() for measure in measurements.values()] for _ in range(round_count)]
    return dict(zip(measurements, map(statistics.median, zip(*rates, strict=True)), strict=True))
