"""Which errors become a job's recorded failure, on a simulated cluster."""

import math
from collections import Counter
from dataclasses import dataclass

import pytest

from evo.config.resources import Resources
from evo.errors import EvoError, JobFailedError
from evo.execution.executor import TaskFailed, TaskSucceeded
from evo.plans import Job, StaticPlan
from evo.storage.run_directory import RunDirectory
from scripts.benchmarks.simulated_cluster import SimulatedCluster
from scripts.benchmarks.simulation import run_on_executor
from workers.jobs.interface import Output

RESOURCES = Resources(attempts=3, timeout=100)
JOB_FAULTS = [("exception", "exception\ntraceback"), ("crash", "crash\ntraceback"), ("hang", "timeout")]


@dataclass(frozen=True)
class NamedSpec:
    name: str


class Simulation:
    """`get_fault(name, attempt_index)` returns None for a success, "hang", or a kind of error."""

    def __init__(self, path, get_fault, slot_count=1, cpu_seconds=1, pack_seconds=0):
        self.attempt_counts = Counter()
        self._path, self._get_fault, self._cpu_seconds = path, get_fault, cpu_seconds
        self.cluster = SimulatedCluster({"node": slot_count}, self._simulate_task, pack_seconds=pack_seconds)

    def run(self, names, resources=RESOURCES, **timesteps):
        jobs = [Job(f"search/{name}/{timesteps.get(name, 10)}", NamedSpec(name), 10) for name in names]
        run_on_executor(self._path, StaticPlan(jobs), self.cluster, resources)
        return self.read_failures()

    def read_failures(self):
        results = RunDirectory(self._path).read_state().results
        return {key.split("/")[1]: result.failure for key, result in results.items() if result.failure}

    def _simulate_task(self, task):
        name = task.spec.name
        fault = self._get_fault(name, self.attempt_counts[name])
        self.attempt_counts[name] += 1
        if fault in (None, "hang"):
            return math.inf if fault else 1, TaskSucceeded(
                task.attempt_id, Output(cpu_seconds=self._cpu_seconds)
            )
        return 0.1, TaskFailed(task.attempt_id, f"{fault}\ntraceback", fault)


@pytest.mark.parametrize(("fault", "expected"), JOB_FAULTS)
@pytest.mark.parametrize(("names", "slot_count"), [("xab", 1), ("abx", 1), ("xab", 8)])
def test_a_job_that_always_fails_among_healthy_ones_is_recorded(tmp_path, fault, expected, names, slot_count):
    simulation = Simulation(tmp_path, lambda name, _: fault if name == "x" else None, slot_count)
    failures = simulation.run(names)
    assert list(failures) == ["x"]
    assert expected in failures["x"]
    assert simulation.attempt_counts["x"] == 3


@pytest.mark.parametrize(("fault", "expected"), JOB_FAULTS)
def test_a_job_that_fails_in_a_pack_fails_no_other_job(tmp_path, fault, expected):
    simulation = Simulation(tmp_path, lambda name, _: fault if name == "x" else None, pack_seconds=10)
    failures = simulation.run("abcdxefg", Resources(attempts=1, timeout=100))
    assert list(failures) == ["x"]
    assert expected in failures["x"]
    # A crash or a hang takes the other jobs of the pack with it.
    assert simulation.attempt_counts["d"] == (1 if fault == "exception" else 2)


def test_a_probe_is_no_evidence_that_the_learner_works(tmp_path):
    jobs = [Job("probe/a/0", NamedSpec("a")), Job("search/x/10", NamedSpec("x"))]
    simulation = Simulation(tmp_path, lambda name, _: "exception" if name == "x" else None)
    with pytest.raises(JobFailedError, match="Every job failed"):
        run_on_executor(tmp_path, StaticPlan(jobs), simulation.cluster)


def test_jobs_of_an_earlier_driver_are_evidence(tmp_path):
    with pytest.raises(EvoError, match="failed 3 times"):
        Simulation(tmp_path, lambda name, _: "infrastructure" if name == "x" else None).run("ax")
    assert list(Simulation(tmp_path, lambda name, _: "crash" if name == "x" else None).run("ax")) == ["x"]


def test_a_lost_node_neither_fails_a_job_nor_counts_as_its_attempt(tmp_path):
    faults = ["exception", "infrastructure", "exception", "infrastructure", None]
    assert Simulation(tmp_path, lambda name, index: faults[index] if name == "x" else None).run("ax") == {}


def test_one_crash_is_never_a_failure(tmp_path):
    simulation = Simulation(tmp_path, lambda name, index: "crash" if (name, index) == ("x", 0) else None)
    assert simulation.run("ax", Resources(attempts=1)) == {}


@pytest.mark.parametrize(("fault", "message"), JOB_FAULTS)
def test_when_every_job_fails_only_one_is_retried_and_none_is_recorded(tmp_path, fault, message):
    simulation = Simulation(tmp_path, lambda *_: fault, slot_count=2)
    with pytest.raises(EvoError, match=message) as caught:
        simulation.run("abcd")
    assert isinstance(caught.value, JobFailedError) == (fault == "exception")
    assert sorted(simulation.attempt_counts.values()) == [1, 1, 1, 3]
    assert simulation.read_failures() == {}


@pytest.mark.parametrize("fault", ["exception", "crash", "hang"])
def test_a_machine_that_breaks_mid_run_fails_no_job(tmp_path, fault):
    for get_fault in (lambda name, index: None if (name, index) == ("a", 0) else fault, lambda *_: fault):
        simulation = Simulation(tmp_path, get_fault)
        with pytest.raises(EvoError, match="The same job succeeded earlier"):
            simulation.run("abc")
        assert simulation.read_failures() == {}


@pytest.mark.parametrize("fault", ["crash", "hang"])
def test_jobs_that_are_all_too_large_for_the_limits_stop_the_run(tmp_path, fault):
    simulation = Simulation(tmp_path, lambda name, _: None if name == "a" else fault)
    with pytest.raises(EvoError, match=r"raise resources\.timeout or resources\.memory_gb"):
        simulation.run("axy", x=1_000, y=1_000)
    assert simulation.read_failures() == {}


def test_a_timeout_that_other_jobs_barely_meet_is_not_a_hang(tmp_path):
    simulation = Simulation(tmp_path, lambda name, _: "hang" if name == "x" else None, cpu_seconds=90)
    with pytest.raises(EvoError, match=r"raise resources\.timeout"):
        simulation.run("ax")


def test_a_version_mismatch_stops_the_run_at_once(tmp_path):
    simulation = Simulation(tmp_path, lambda name, _: "version_mismatch" if name == "x" else None)
    with pytest.raises(EvoError, match="code or libraries changed: on node"):
        simulation.run("ax")
    assert (simulation.attempt_counts["x"], simulation.read_failures()) == (1, {})
