"""A search on Pong whose jobs replay the recorded durations and output sizes of real ones."""

import dataclasses
import json
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import Any

from evo.config.loading import load_search_config
from evo.config.models import SearchConfig
from evo.config.sizing import apply_train_step_budget
from evo.execution.executor import Task, TaskSucceeded
from evo.plans import Decision, JobResult, JobSubmission
from evo.search.plan import SearchPlan
from scripts.benchmarks.simulated_cluster import SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor
from workers.jobs.interface import Output

DURATION_SIGMA = 0.1

JobTimings = dict[str, dict[str, Any]]
"""The output of a real job, with the size of each file for its content, by workload key."""


class TimedSearchPlan(SearchPlan):
    """Adds up the CPU time of its decisions, which includes sampling candidates."""

    cpu_seconds = 0.0

    def decide(self, results: Mapping[str, JobResult]) -> Decision | None:
        start_time = time.thread_time()
        decision = super().decide(results)
        self.cpu_seconds += time.thread_time() - start_time
        return decision

    def apply(self, decision: Decision) -> JobSubmission:
        start_time = time.thread_time()
        submission = super().apply(decision)
        self.cpu_seconds += time.thread_time() - start_time
        return submission


def build_search_config(**search: float) -> SearchConfig:
    """Return `pong`'s goals, rungs and finals, with continuous weights, which no search exhausts."""
    preset = load_search_config("pong", {}).search
    weights = {feature: {"low": -1, "high": 1} for feature in ("won", "lost", "hit", "ball_x", "ball_y")}
    overrides = {
        "space": {"name": "rules", "weights": weights},
        "search": {**preset.model_dump(mode="json", include={"rungs", "job_steps"}), **search},
    }
    return apply_train_step_budget(load_search_config("pong", overrides))


def get_workload_key(spec: Any) -> str:
    """Return a key for what a job's duration and result size depend on."""
    evaluation = spec.evaluation and (
        spec.evaluation.opponents,
        spec.evaluation.episode_count,
        spec.evaluation.max_episode_steps,
    )
    return f"{getattr(spec, 'target_timesteps', 0)} {type(spec).__name__} {evaluation}"


def load_timings(path: Path | None) -> JobTimings:
    """Read the timings from `path`. If it does not exist, record them first, which takes about a minute."""
    timings: JobTimings = json.loads(path.read_text()) if path and path.exists() else _record_timings()
    if path:
        path.write_text(json.dumps(timings))
    return timings


def replay_output(recorded: dict[str, Any], spec: Any) -> Output:
    """Return an output with a noisy duration, scores that depend on the reward, and tiny files."""
    reward_rng = Random(getattr(spec, "reward", ""))
    noise_rng = Random(
        f"{reward_rng.random()} {get_workload_key(spec)} {spec.evaluation and spec.evaluation.seed}"
    )
    metrics = {
        opponent: {name: 1 + reward_rng.random() + noise_rng.random() / 10 for name in metric_names}
        for opponent, metric_names in recorded["metrics"].items()
    }
    files = {name: noise_rng.randbytes(16) for name in sorted(getattr(spec, "files", ()))}
    seconds = recorded["cpu_seconds"] * noise_rng.lognormvariate(0, DURATION_SIGMA)
    return Output(metrics, files, None, recorded["train_steps"], seconds)


def replay_task(timings: JobTimings, task: Task) -> tuple[float, TaskSucceeded]:
    output = replay_output(timings[get_workload_key(task.spec)], task.spec)
    return output.cpu_seconds, TaskSucceeded(task.attempt_id, output)


def _record_timings() -> JobTimings:
    """Search with one candidate, and run the first job of each workload for real."""
    timings: JobTimings = {}

    def run_task(task: Task) -> tuple[float, TaskSucceeded]:
        if get_workload_key(task.spec) in timings:
            return replay_task(timings, task)
        output = task.spec.run(task.inputs)
        sizes = {name: len(content) for name, content in output.files.items()}
        timings[get_workload_key(task.spec)] = {**dataclasses.asdict(output), "files": sizes}
        return output.cpu_seconds, TaskSucceeded(task.attempt_id, output)

    with tempfile.TemporaryDirectory() as directory:
        plan = SearchPlan(build_search_config(population=1, mutations=0, seeds=1), [0])
        run_on_executor(Path(directory), plan, SimulatedCluster({"here": 1}, run_task))
    return timings
