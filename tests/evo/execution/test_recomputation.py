"""A checkpoint that is missing or corrupt when a task is submitted, on a simulated cluster."""

import pytest

from evo.config.resources import Resources
from evo.errors import EvoError
from evo.execution.executor import TaskFailed, TaskSucceeded
from evo.execution.serial_executor import SerialExecutor
from evo.plans import StaticPlan
from scripts.benchmarks.simulated_cluster import SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor
from scripts.experiments.soak import read_outcome
from tests.evo.execution.fake_jobs import create_job_chains
from workers.jobs.interface import CHECKPOINT

CORRUPTIONS = {"missing": lambda path: path.unlink(), "corrupt": lambda path: path.write_bytes(b"corrupt")}


class Simulation:
    """Runs a chain of two jobs. The first `faulty_count` attempts of the second corrupt its checkpoint.

    Those attempts then fail, or succeed after `slow_seconds` if that is given.
    """

    def __init__(self, path, corrupt, faulty_count=1, slow_seconds=None):
        self.steps = []
        self._path, self._corrupt = path, corrupt
        self._faulty_count, self._slow_seconds = faulty_count, slow_seconds

    def run(self):
        cluster = SimulatedCluster({"a": 1, "b": 1}, self._simulate_task)
        run_on_executor(self._path, StaticPlan(create_job_chains(1, 2)), cluster, Resources(attempts=3))
        return read_outcome(self._path)

    def _simulate_task(self, task):
        self.steps.append(task.spec.step)
        inputs = task.inputs
        assert (CHECKPOINT in inputs) == (task.spec.step == 2)
        success = TaskSucceeded(task.attempt_id, task.spec.run(inputs))
        if task.spec.step == 1 or self.steps.count(2) > self._faulty_count:
            return 1, success
        for path in self._path.glob("blobs/*"):
            if path.read_bytes() == inputs[CHECKPOINT]:
                self._corrupt(path)
        if self._slow_seconds:
            return self._slow_seconds, success
        return 1, TaskFailed(task.attempt_id, "node died")


@pytest.fixture
def expected(tmp_path):
    run_on_executor(tmp_path / "expected", StaticPlan(create_job_chains(1, 2)), SerialExecutor())
    return read_outcome(tmp_path / "expected")


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_a_checkpoint_lost_before_a_retry_is_recomputed(tmp_path, expected, caplog, corruption):
    simulation = Simulation(tmp_path / "run", CORRUPTIONS[corruption])
    assert simulation.run() == expected
    assert simulation.steps == [1, 2, 1, 2]
    assert f"{corruption}. It is recomputed for job 0/2." in caplog.text


def test_recomputation_does_not_reset_the_attempt_count(tmp_path):
    simulation = Simulation(tmp_path / "run", CORRUPTIONS["missing"], faulty_count=10)
    with pytest.raises(EvoError, match="Job 0/2 failed 3 times"):
        simulation.run()
    assert simulation.steps == [1, 2, 1, 2, 1, 2]


def test_a_straggler_whose_checkpoint_is_lost_finishes_without_a_duplicate(tmp_path, expected):
    simulation = Simulation(tmp_path / "run", CORRUPTIONS["missing"], slow_seconds=100)
    assert simulation.run() == expected
    assert simulation.steps == [1, 2]
