"""The real search and driver on a simulated cluster."""

import contextlib
from collections import Counter
from functools import partial
from random import Random

import pytest

from evo.config.resources import Resources
from evo.execution.executor import Task, TaskFailed, TaskSucceeded
from evo.search.plan import SearchPlan
from scripts.benchmarks.driver import simulate_search
from scripts.benchmarks.recorded_jobs import build_search_config, replay_task
from scripts.benchmarks.simulated_cluster import ProcessCosts, SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor
from scripts.experiments.soak import read_outcome
from workers.jobs.interface import Output

RUNGS = [rung.steps for rung in build_search_config().search.rungs]


class SyntheticTimings(dict):
    """Every job takes one second per million steps since the previous rung."""

    def __missing__(self, workload_key):
        target_steps = int(workload_key.split()[0])
        steps = target_steps - max((rung for rung in RUNGS if rung < target_steps), default=0)
        measured = dict.fromkeys(["margin", "won", "lost", "steps", "hits", "points"], 0.0)
        metrics = dict.fromkeys(["tracker", "robot", "self"], measured)
        return {"cpu_seconds": 0.1 + steps / 1e6, "train_steps": steps, "metrics": metrics}


def test_a_search_sized_from_its_budget_keeps_workers_busy():
    result = simulate_search(
        SyntheticTimings(), build_search_config(max_train_steps=3e9, proposals=1), workers=16
    )
    assert result.utilization > 0.85


def test_the_slower_of_the_driver_and_its_bridge_limits_the_rate_of_packs():
    start_times = []

    def simulate_task(task):
        return 100, TaskSucceeded(task.attempt_id, Output())

    cluster = SimulatedCluster({"a": 3}, simulate_task, ProcessCosts(per_pack=1), ProcessCosts(1, 2))
    for attempt_id in range(3):
        cluster.submit(Task(attempt_id, None, {}))
    assert cluster.get_time() == 3
    while cluster.running_count < 3:
        start_times += [cluster.get_time() for _ in cluster.wait_for_events()]
    assert start_times == [4, 7, 10]


def run_with_faults(path, config, slot_count):
    """Run a search while workers crash, nodes are replaced and drivers are killed. Return their counts."""
    random, fault_counts = Random(slot_count), Counter()

    def simulate_task(task):
        seconds, success = replay_task(SyntheticTimings(), task)
        (fault,) = random.choices([None, "worker", "node", "driver"], [94, 2, 2, 2])
        fault_counts[fault] += 1
        if fault == "driver":
            raise KeyboardInterrupt
        if fault == "node":
            nodes = [random.choice(list(cluster.slots)), f"node {fault_counts.total()}"]
            cluster.slots = dict.fromkeys(nodes, slot_count)
        # Some jobs are long enough that their checkpoints are saved.
        return 10 * seconds * random.expovariate(1), TaskFailed(
            task.attempt_id, "crashed"
        ) if fault == "worker" else success

    while True:
        cluster = SimulatedCluster({"a": slot_count}, simulate_task, pack_seconds=30, keeps_checkpoints=True)
        with contextlib.suppress(KeyboardInterrupt):
            run_on_executor(
                path, SearchPlan(config, [config.search.mutations]), cluster, Resources(attempts=20)
            )
            return fault_counts


@pytest.mark.parametrize("inherit", [0, 0.5])
def test_results_depend_on_neither_timing_nor_faults_nor_the_number_of_workers(tmp_path, inherit):
    config = build_search_config(population=6, mutations=12, proposals=2, inherit=inherit)
    one_worker = SimulatedCluster({"node": 1}, partial(replay_task, SyntheticTimings()))
    expected = read_outcome(run_on_executor(tmp_path / "expected", SearchPlan(config, [12]), one_worker).path)
    assert expected["finished"]
    for slot_count in (3, 50):
        assert len(run_with_faults(tmp_path / str(slot_count), config, slot_count)) == 4
        assert read_outcome(tmp_path / str(slot_count)) == expected
