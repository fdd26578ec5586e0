"""Compare the trials per second of evo's driver and of Ray Tune, on the same short trials and Ray cluster.

    python -m scripts.benchmarks.tune [--trials N]

Tune reuses its actors, has no loggers, progress output, checkpoints or periodic snapshots, and runs with
each API and several limits on pending trials. evo journals every result. Both are timed from the moment at
which their last worker process has finished its first trial, so start-up counts for neither.
"""

import argparse
import itertools
import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from evo.config.resources import Resources
from evo.execution.ray_executor import open_ray_executor
from evo.plans import Job, StaticPlan
from scripts.benchmarks.simulation import run_on_executor
from scripts.local_cluster import start_local_cluster
from workers.jobs.interface import Inputs, Output

WORKER_COUNT = 2
PENDING_TRIAL_LIMITS = (1, 4, 16)
TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
}


def run_trial(index: int, seconds: float) -> dict[str, float]:
    time.sleep(seconds)
    return {"score": index**2, "end_time": time.time(), "pid": os.getpid()}


@dataclass(frozen=True)
class TrialJob:
    index: int
    seconds: float

    def run(self, inputs: Inputs) -> Output:
        return Output({"trial": run_trial(self.index, self.seconds)})


def compute_rate(trials: list[dict[str, float]]) -> float:
    """Return the trials per second since the last worker process finished its first trial."""
    trials = sorted(trials, key=lambda trial: trial["end_time"])
    start_times = {trial["pid"]: trial["end_time"] for trial in reversed(trials)}
    times = [trial["end_time"] for trial in trials if trial["end_time"] >= max(start_times.values())]
    print(f"{len(start_times)} worker processes, {len(times)} of {len(trials)} trials timed", file=sys.stderr)
    return (len(times) - 1) / (times[-1] - times[0])


def measure_evo(address: str, directory: Path, trial_count: int, seconds: float) -> float:
    plan = StaticPlan([Job(str(index), TrialJob(index, seconds)) for index in range(trial_count)])
    with open_ray_executor(address, None, Resources()) as executor:
        results = run_on_executor(directory, plan, executor).read_state().results
    return compute_rate([result.metrics["trial"] for result in results.values()])


def measure_tune(
    address: str, directory: Path, trial_count: int, seconds: float
) -> Iterator[tuple[str, float]]:
    """Yield each of Tune's settings with its rate."""
    import ray
    from ray import tune

    class ClassTrial(tune.Trainable):
        def step(self) -> dict[str, Any]:
            return {**run_trial(self.config["index"], seconds), "done": True}

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

    def measure_trainable(trainable: Any) -> float:
        results = tune.Tuner(
            trainable,
            param_space={"index": tune.grid_search(list(range(trial_count)))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=str(directory),
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        return compute_rate([result.metrics for result in results])

    trainables = {"class": ClassTrial, "function": lambda config: run_trial(config["index"], seconds)}
    # Without loggers, Tune warns about each trial's missing result file.
    logging.getLogger("ray.tune").setLevel(logging.ERROR)
    with ray.init(address=address, log_to_driver=False):
        for (api, trainable), limit in itertools.product(trainables.items(), PENDING_TRIAL_LIMITS):
            with mock.patch.dict(os.environ, TUNE_MAX_PENDING_TRIALS_PG=str(limit)):
                yield f"{api} API, {limit} pending", measure_trainable(trainable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=0.01, help="the duration of a trial")
    options = parser.parse_args()
    with (
        start_local_cluster() as cluster,
        mock.patch.dict(os.environ, cluster.environment | TUNE_ENVIRONMENT),
        tempfile.TemporaryDirectory() as directory,
    ):
        cluster.add_node(cpus=WORKER_COUNT)
        arguments = options.trials, options.seconds
        evo_rate = measure_evo(cluster.address, Path(directory, "evo"), *arguments)
        print(f"evo: {evo_rate:.1f} trials a second")
        for name, rate in measure_tune(cluster.address, Path(directory, "tune"), *arguments):
            print(f"Tune, {name}: {rate:.1f} trials a second; evo is {evo_rate / rate:.1f} times as fast")


if __name__ == "__main__":
    # Workers unpickle jobs by module name, which must not be `__main__`.
    from scripts.benchmarks import tune as module

    module.main()
