"""Checkpoints that stay on the nodes of a simulated cluster, and what the loss of one costs."""

import pytest

from evo.execution.executor import TaskSucceeded
from evo.execution.serial_executor import SerialExecutor
from evo.plans import StaticPlan
from scripts.benchmarks.simulated_cluster import SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor
from scripts.experiments.soak import read_outcome
from tests.evo.execution.fake_jobs import create_job_chains
from workers.jobs.interface import CHECKPOINT

CHAIN_LENGTH = 10
JOB_SECONDS = 25
"""Every third checkpoint has 60 s of unsaved training, and is saved."""


class Simulation:
    """Runs one chain of jobs, and calls `inject_fault` when job `fault_step` starts for the first time."""

    def __init__(self, path, fault_step=None, inject_fault=None, **options):
        self.steps, self.blob_counts = [], []
        self._path, self._fault_step, self._inject_fault = path, fault_step, inject_fault
        self.cluster = SimulatedCluster({"a": 1}, self._simulate_task, keeps_checkpoints=True, **options)

    def run(self):
        run_on_executor(self._path, StaticPlan(create_job_chains(1, CHAIN_LENGTH)), self.cluster)
        return read_outcome(self._path)

    def _simulate_task(self, task):
        step = task.spec.step
        assert (CHECKPOINT in task.inputs) == (step > 1)
        if step == self._fault_step and step not in self.steps:
            self._inject_fault(self.cluster)
        self.steps.append(step)
        self.blob_counts.append(len(list(self._path.glob("blobs/*"))))
        return JOB_SECONDS, TaskSucceeded(task.attempt_id, task.spec.run(task.inputs))


def replace_node(cluster):
    cluster.slots = {"b": 1}


def interrupt_driver(cluster):
    raise KeyboardInterrupt


@pytest.fixture
def expected(tmp_path):
    run_on_executor(tmp_path / "expected", StaticPlan(create_job_chains(1, CHAIN_LENGTH)), SerialExecutor())
    return read_outcome(tmp_path / "expected")


def test_one_checkpoint_a_minute_is_saved_and_only_the_latest_is_kept(tmp_path, expected):
    simulation = Simulation(tmp_path / "run")
    assert simulation.run() == expected
    assert (simulation.steps, simulation.cluster.save_count) == ([*range(1, 11)], 3)
    # Each finished job has left a policy.
    assert [count - index for index, count in enumerate(simulation.blob_counts)] == [0] * 4 + [1] * 6


@pytest.mark.parametrize(("fault_step", "restart_step"), [(3, 1), (6, 4), (7, 4), (8, 7), (9, 7)])
def test_a_lost_node_costs_the_jobs_since_the_last_saved_checkpoint(
    tmp_path, expected, fault_step, restart_step
):
    simulation = Simulation(tmp_path / "run", fault_step, replace_node)
    assert simulation.run() == expected
    assert simulation.steps == [*range(1, fault_step + 1), *range(restart_step, 11)]


@pytest.mark.parametrize(("fault_step", "restart_step"), [(3, 1), (7, 4), (9, 7)])
def test_a_lost_driver_costs_the_jobs_since_the_last_saved_checkpoint(
    tmp_path, expected, fault_step, restart_step
):
    with pytest.raises(KeyboardInterrupt):
        Simulation(tmp_path / "run", fault_step, interrupt_driver).run()
    resumed = Simulation(tmp_path / "run")
    assert resumed.run() == expected
    assert resumed.steps == [*range(restart_step, 11)]


def test_a_run_ends_only_after_its_saves_and_keeps_no_checkpoint(tmp_path, expected):
    simulation = Simulation(tmp_path / "run", save_seconds=1_000)
    assert simulation.run() == expected
    assert simulation.cluster.get_time() == 9 * JOB_SECONDS + 1_000
