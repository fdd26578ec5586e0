"""Simulate the utilization of a large cluster by a search that evo sizes from its budget.

    python -m scripts.benchmarks.driver WORKERS MAX_TRAIN_STEPS [--slowdown N] [--proposals N] [--times FILE]

The driver, search and run directory are real. Workers are simulated from the timings of real Pong jobs, which
are cached in FILE. The driver is busy for the real CPU time of each decision, and for the costs that
`scripts.benchmarks.cluster` measures on real Ray, and its bridge process has a second core.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from evo.config.models import SearchConfig
from evo.execution.executor import Task, TaskSucceeded
from evo.execution.ray_executor import compute_pack_seconds, defer_full_collections
from evo.plans import Decision, JobResult
from scripts.benchmarks.recorded_jobs import (
    JobTimings,
    TimedSearchPlan,
    build_search_config,
    load_timings,
    replay_task,
)
from scripts.benchmarks.simulated_cluster import ProcessCosts, SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor

SLOTS_PER_NODE = 16
DRIVER_COSTS = ProcessCosts(per_job=0.0002, per_pack=0.0013, per_save=0.005)
BRIDGE_COSTS = ProcessCosts(per_job=0.001, per_pack=0.005, per_save=0.017)


class BlockingSearchPlan(TimedSearchPlan):
    """Advances the clock of `cluster` by the CPU time of its decisions."""

    cluster: SimulatedCluster
    charged_seconds = 0.0

    def decide(self, results: Mapping[str, JobResult]) -> Decision | None:
        decision = super().decide(results)
        self.cluster.advance_clock(self.cpu_seconds - self.charged_seconds)
        self.charged_seconds = self.cpu_seconds
        return decision


@dataclass(frozen=True)
class SimulationResult:
    cluster: SimulatedCluster
    job_count: int
    plan_seconds: float
    read_seconds: float

    @property
    def utilization(self) -> float:
        return self.cluster.useful_seconds / (sum(self.cluster.slots.values()) * self.cluster.get_time())


def simulate_search(
    timings: JobTimings, config: SearchConfig, workers: int, slowdown: float = 1
) -> SimulationResult:
    def simulate_task(task: Task) -> tuple[float, TaskSucceeded]:
        seconds, success = replay_task(timings, task)
        return slowdown * seconds, success

    slots = {f"node {number}": SLOTS_PER_NODE for number in range(workers // SLOTS_PER_NODE)}
    plan = BlockingSearchPlan(config, [config.search.mutations])
    plan.cluster = SimulatedCluster(
        slots,
        simulate_task,
        DRIVER_COSTS,
        BRIDGE_COSTS,
        compute_pack_seconds(workers),
        keeps_checkpoints=True,
    )
    with tempfile.TemporaryDirectory() as directory, defer_full_collections():
        run = run_on_executor(Path(directory), plan, plan.cluster)
        start_time = time.process_time()
        job_count = len(run.read_state().results)
    return SimulationResult(plan.cluster, job_count, plan.cpu_seconds, time.process_time() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workers", type=int)
    parser.add_argument("max_train_steps", type=float)
    parser.add_argument("--slowdown", type=float, default=1, help="multiplies the duration of every job")
    parser.add_argument("--proposals", type=int, help="search.proposals; 1 simulates several times faster")
    parser.add_argument("--times", type=Path, metavar="FILE")
    options = parser.parse_args()
    proposals = {"proposals": options.proposals} if options.proposals else {}
    config = build_search_config(max_train_steps=options.max_train_steps, **proposals)
    print(config.search.model_dump(include={"population", "mutations", "children", "lag", "seeds"}))
    result = simulate_search(load_timings(options.times), config, options.workers, options.slowdown)
    cluster = result.cluster
    print(
        f"{options.workers} workers: utilization {result.utilization:.1%} over {cluster.get_time():.0f} s\n"
        f"{result.job_count:,} jobs of {cluster.useful_seconds / result.job_count:.1f} s on average, "
        f"in {cluster.pack_count:,} packs, with {cluster.save_count:,} saved checkpoints\n"
        f"decisions {result.plan_seconds:.0f} s, journal read in {result.read_seconds:.1f} s, "
        f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:.0f} MB"
    )


if __name__ == "__main__":
    main()
