"""The resource and duration estimates of a search."""

from collections.abc import Callable
from dataclasses import dataclass

from evo.config.models import SearchConfig
from evo.execution.estimates.resources import ResourceEstimate, count_workers
from evo.execution.estimates.throughput import Throughput, measure_throughput
from evo.execution.host import count_usable_cpus, get_usable_memory_bytes
from evo.execution.options import ExecutionOptions
from evo.execution.progress import ProgressDisplay
from evo.formatting import format_bytes, format_count, format_duration, format_quantity
from evo.search.workload import Workload, estimate_finals_workload, estimate_search_workload
from workers.environments.interface import LEAGUE
from workers.jobs.evaluation import ROLLOUT_STEPS
from workers.learners.function.settings import FunctionAlgorithm
from workers.learners.interface import Algorithm

# Measured on Linux.
WORKER_BYTES = 190e6
JOURNAL_BYTES_PER_JOB = 1_400

# CPU seconds, measured on Linux: to start, and to send a job and its checkpoint to a worker and record it.
SERIAL_START_SECONDS, RAY_START_SECONDS = 2.0, 6.0
JOB_SECONDS = 0.005
SECONDS_PER_CHECKPOINT_BYTE = 5e-9


@dataclass(frozen=True, kw_only=True)
class SearchResourceEstimate(ResourceEstimate):
    candidates: int
    finals_steps: float
    max_added_steps: float
    """The further steps of finals, if every verdict stays open until the limit on seeds."""
    final_disk: float

    def format_rows(self) -> dict[str, str]:
        rows = {"candidates": f"{self.candidates:,}", **super().format_rows()}
        rows["training steps"] += f", {format_count(self.finals_steps)} of them in finals"
        if self.max_added_steps:
            rows["training steps"] += (
                f"; up to {format_count(self.max_added_steps)} more while a verdict is open"
            )
        rows["disk"] += f", {format_bytes(self.final_disk)} at the end"
        return rows


@dataclass(frozen=True)
class DurationEstimate:
    seconds: float
    cpu_seconds: float
    workers: int
    skip_reason: str | None
    """Why the estimate excludes the learner, if it does."""

    def format_rows(self) -> dict[str, str]:
        wall, cpu = format_duration(self.seconds), format_duration(self.cpu_seconds)
        time = f"{wall} with {format_quantity(self.workers, 'worker')}, {cpu} of CPU time"
        if self.skip_reason:
            return {"time": f"at least {time}", "": f"The learner is left out. {self.skip_reason}"}
        return {"time": f"about {time}"}


def estimate_search_resources(config: SearchConfig, options: ExecutionOptions) -> SearchResourceEstimate:
    search, description = config.search, config.environment.describe()
    candidate_count = config.count_candidates(search.mutations)
    workers = count_workers(options, config.resources)
    opponent_sets = config.group_goals_by_opponents()
    search_workload, finals = _estimate_workloads(config)
    job_count = search_workload.job_count + finals.job_count
    max_seed_factor = config.finals.seed_limit / config.finals.seeds
    # Checkpoints peak in the first round, when the whole initial population waits for one decision.
    paused_count = min(candidate_count, search.population + search.children * search.lag)
    checkpoint_count = paused_count * len(opponent_sets) * search.seeds * (len(search.rungs) > 1) + workers
    # A league may use the policy of any job of the search.
    has_league = any(LEAGUE in opponents for opponents in opponent_sets)
    policy_count = finals.learner_count * max_seed_factor + search_workload.job_count * has_league
    policy_bytes = _estimate_max_bytes(config, lambda learner: learner.weight_bytes(description))
    final_disk = JOURNAL_BYTES_PER_JOB * job_count + policy_count * policy_bytes
    job_bytes = _estimate_max_bytes(
        config,
        lambda learner: learner.memory_bytes(description) + description.seat_bytes * learner.seat_count(),
    )
    return SearchResourceEstimate(
        options=options,
        resources=config.resources,
        candidates=candidate_count,
        job_count=job_count,
        steps=search_workload.steps + finals.steps,
        finals_steps=finals.steps,
        max_added_steps=finals.steps * (max_seed_factor - 1),
        workers=workers,
        worker_memory=WORKER_BYTES + job_bytes,
        peak_disk=final_disk + checkpoint_count * _estimate_checkpoint_bytes(config),
        final_disk=final_disk,
        reduction_hint="Use fewer --workers, or a smaller learner.",
        disk_advice="lower search.population, search.seeds or the size of the learner's replay buffer",
    )


def estimate_search_duration(config: SearchConfig, options: ExecutionOptions) -> DurationEstimate:
    """Estimate from a short timing of the environment and the learner, which compiles their kernels."""
    estimate = estimate_search_resources(config, options)
    skip_reason = None
    if isinstance(config.learner, FunctionAlgorithm):
        skip_reason = "evo does not time your own training function."
    elif estimate.worker_memory > get_usable_memory_bytes():
        skip_reason = "It does not fit this machine's memory."
    with ProgressDisplay().track(
        "Timing the environment and the learner. The first time, they are compiled."
    ):
        throughput = measure_throughput(config, skip_reason)
    cpu_seconds = [
        _estimate_cpu_seconds(config, throughput, workload) for workload in _estimate_workloads(config)
    ]
    cores = estimate.workers if options.address else min(estimate.workers, count_usable_cpus())
    # A learner's steps are sequential, which bounds each stage's time for any number of workers.
    seconds = sum(
        max(total / cores, config.search.total_timesteps * throughput.seconds_per_train_step)
        for total in cpu_seconds
    )
    start = SERIAL_START_SECONDS if options.serial else RAY_START_SECONDS
    return DurationEstimate(start + seconds, sum(cpu_seconds), estimate.workers, throughput.skip_reason)


def _estimate_workloads(config: SearchConfig) -> tuple[Workload, Workload]:
    return estimate_search_workload(config), estimate_finals_workload(config)


def _estimate_cpu_seconds(config: SearchConfig, throughput: Throughput, workload: Workload) -> float:
    job_seconds = (
        throughput.seconds_per_job
        + JOB_SECONDS
        + SECONDS_PER_CHECKPOINT_BYTE * _estimate_checkpoint_bytes(config)
    )
    eval_steps = workload.episode_steps
    if time_limit := config.environment.describe().time_limit:
        eval_steps = min(eval_steps, workload.episodes * max(time_limit, ROLLOUT_STEPS))
    return (
        workload.job_count * job_seconds
        + workload.steps * throughput.seconds_per_train_step
        + workload.episodes * throughput.seconds_per_episode
        + eval_steps * throughput.seconds_per_eval_step
    )


def _estimate_max_bytes(config: SearchConfig, count_bytes: Callable[[Algorithm], float]) -> float:
    """Return the largest value of `count_bytes` over the learners that the search may train."""
    return config.compute_max_cost(
        lambda learner: count_bytes(learner.heritable() if config.search.inherit else learner)
    )


def _estimate_checkpoint_bytes(config: SearchConfig) -> float:
    description = config.environment.describe()
    return _estimate_max_bytes(
        config,
        lambda learner: (
            learner.state_bytes(description) + description.seat_state_bytes * learner.seat_count()
        ),
    )
