"""The window, packs, retries, timeouts and stragglers, on a simulated cluster."""

import math
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from evo.config.resources import Resources
from evo.errors import EvoError
from evo.execution.artifacts import ArtifactStore
from evo.execution.attribution import FailureAttribution
from evo.execution.dispatcher import NO_NODE_TIMEOUT_SECONDS, Dispatcher
from evo.execution.executor import TaskFailed, TaskSucceeded
from evo.execution.job_graph import JobGraph
from evo.execution.ray_executor import compute_pack_seconds
from evo.execution.retries import RetryPolicy
from evo.plans import Job, JobSubmission
from evo.storage.blobs import BlobStore
from scripts.benchmarks.simulated_cluster import SimulatedCluster
from workers.jobs.interface import Output


def create_dispatcher(cluster, jobs, resources):
    graph = JobGraph({})
    graph.add(JobSubmission(jobs))
    retry_policy = RetryPolicy(resources.attempts, FailureAttribution([], resources.timeout))
    artifacts = ArtifactStore(BlobStore(Path("unused")), {})
    return Dispatcher(cluster, graph, artifacts, retry_policy, timeout_seconds=resources.timeout)


class Simulation:
    """`get_outcome(job, attempt, node)` returns an attempt's duration in seconds, or its error message."""

    def __init__(
        self, slots, job_count, get_outcome=lambda *_: 1, max_running=None, pack_seconds=0, **resources
    ):
        self.attempts, self.finished, self._get_outcome, self._job_count = [], [], get_outcome, job_count
        self.cluster = SimulatedCluster(
            slots, self._simulate_task, max_running=max_running, pack_seconds=pack_seconds
        )
        jobs = [Job(str(index), spec=index, steps=1) for index in range(job_count)]
        self.dispatcher = create_dispatcher(self.cluster, jobs, Resources(**resources))

    def run(self, until=1e6):
        while len(self.finished) < self._job_count and self.cluster.get_time() < until:
            self.dispatcher.fill_window()
            self.finished += [completion.job.spec for completion in self.dispatcher.collect_results()]
        return sorted(self.finished)

    def list_nodes(self, job):
        return [node for attempted_job, node in self.attempts if attempted_job == job]

    def count_attempts(self, node):
        return Counter(node for _, node in self.attempts)[node]

    def _simulate_task(self, task):
        node = self.cluster.current_node
        outcome = self._get_outcome(task.spec, len(self.list_nodes(task.spec)), node)
        self.attempts.append((task.spec, node))
        if isinstance(outcome, str):
            kind = "version_mismatch" if outcome == "other code" else "infrastructure"
            return 0.01, TaskFailed(task.attempt_id, outcome, kind)
        return outcome, TaskSucceeded(task.attempt_id, Output())


@pytest.mark.parametrize(("max_running", "window", "concurrency"), [(None, 8, 4), (2, 2, 2)])
def test_a_bounded_window_keeps_every_slot_busy(max_running, window, concurrency):
    simulation = Simulation({"head": 0, "small": 1, "large": 3}, 12, max_running=max_running)
    simulation.dispatcher.fill_window()
    assert simulation.cluster.pack_count == window
    assert simulation.run() == list(range(12))
    assert simulation.cluster.get_time() == 12 / concurrency


def test_time_in_the_queue_does_not_count_towards_the_timeout():
    simulation = Simulation({"a": 1}, 5, lambda *_: 9, max_running=5, timeout=10)
    assert simulation.run() == list(range(5))
    assert (len(simulation.attempts), simulation.cluster.get_time()) == (5, 45)


@pytest.mark.parametrize(("job_seconds", "max_pack_count"), [(1 / 8, 30), (5, 800)])
def test_only_short_jobs_are_packed_and_no_worker_idles(job_seconds, max_pack_count):
    simulation = Simulation({"a": 4}, 800, lambda *_: job_seconds, pack_seconds=8)
    assert simulation.run() == list(range(800))
    assert max_pack_count / 2 < simulation.cluster.pack_count <= max_pack_count
    assert simulation.cluster.get_time() < 1.1 * 800 * job_seconds / 4


def test_packs_do_not_shrink_while_the_window_takes_the_ready_jobs():
    simulation = Simulation({"a": 8}, 96, max_running=24, pack_seconds=16)
    simulation.dispatcher._durations.record_duration(Job("earlier", 0), 1)
    simulation.dispatcher.fill_window()
    assert (simulation.cluster.pack_count, len(simulation.attempts)) == (24, 8 * 4)
    assert simulation.run() == list(range(96))
    assert (simulation.cluster.pack_count, simulation.cluster.get_time()) == (24, 12)


def test_a_long_pack_of_short_jobs_is_no_straggler():
    simulation = Simulation({"a": 2}, 240, max_running=6, pack_seconds=60)
    simulation.dispatcher._durations.record_duration(Job("earlier", 0), 1)
    simulation.dispatcher.fill_window()
    simulation.cluster.slots["idle"], simulation.cluster.max_running = 8, None
    assert simulation.run() == list(range(240))
    assert (len(simulation.attempts), simulation.cluster.get_time()) == (240, 40)


def test_a_node_with_other_code_is_named_and_costs_no_attempt(caplog):
    simulation = Simulation(
        {"stale": 2, "good": 1},
        20,
        lambda job, attempt, node: "other code" if node == "stale" else 1,
        attempts=1,
    )
    assert simulation.run() == list(range(20))
    assert caplog.messages == ["Node stale gets no jobs: other code"]


def test_a_run_stops_and_names_the_nodes_if_all_have_other_code():
    with pytest.raises(EvoError, match=r"on every node.\na: other code\nb: other code"):
        Simulation({"a": 1, "b": 1}, 20, lambda *_: "other code").run()


def test_a_retry_returns_to_the_failed_node_if_the_other_one_leaves():
    simulation = Simulation(
        {"a": 1, "b": 1}, 2, lambda job, attempt, node: 1 if attempt else ("failed", 20)[job]
    )
    simulation.run(until=5)
    del simulation.cluster.slots["b"]
    assert simulation.run() == [0, 1]
    assert simulation.list_nodes(0) == ["a", "a"]


def test_one_slow_job_does_not_idle_the_rest():
    simulation = Simulation({"a": 2}, 21, lambda job, *_: 20 if job == 0 else 1)
    assert simulation.run() == list(range(21))
    assert simulation.cluster.get_time() == 20


def test_a_failed_attempt_is_retried_on_another_node():
    simulation = Simulation({"a": 1, "b": 1}, 1, lambda job, attempt, node: 1 if attempt else "crashed")
    assert simulation.run() == [0]
    assert sorted(simulation.list_nodes(0)) == ["a", "b"]


@pytest.mark.parametrize(("outcome", "reason"), [("out of memory", "out of memory"), (math.inf, "timeout")])
def test_a_job_whose_attempts_all_fail_stops_the_run_with_the_reason(outcome, reason):
    simulation = Simulation(
        {"a": 2, "b": 2}, 4, lambda job, *_: 1 if job else outcome, attempts=3, timeout=100
    )
    with pytest.raises(EvoError, match=f"Job 0 failed 3 times.*{reason}"):
        simulation.run()
    assert (len(simulation.list_nodes(0)), sorted(simulation.finished)) == (3, [1, 2, 3])


def test_a_hung_job_is_cancelled_at_its_deadline():
    simulation = Simulation({"a": 1}, 1, lambda job, attempt, node: 1 if attempt else math.inf, timeout=10)
    assert simulation.run() == [0]
    assert 10 < simulation.cluster.get_time() <= 12
    assert simulation.cluster.running == {}


@pytest.mark.parametrize(("first", "duplicate", "end"), [(1_000, 1, 32), (40, 1_000, 40)])
def test_a_straggler_is_duplicated_and_the_slower_attempt_is_cancelled(first, duplicate, end):
    simulation = Simulation(
        {"a": 1, "b": 1}, 3, lambda job, attempt, node: 1 if job else (first, duplicate)[attempt]
    )
    assert simulation.run() == [0, 1, 2]
    assert sorted(simulation.list_nodes(0)) == ["a", "b"]
    assert (simulation.cluster.get_time(), simulation.cluster.running) == (end, {})


@pytest.mark.parametrize(("last_seconds", "expected_copies"), [(100, 0), (1_000, 1)])
def test_a_job_without_training_steps_straggles_only_relative_to_its_own_type(last_seconds, expected_copies):
    seconds = {"first": 100, "last": last_seconds}
    jobs = [Job("training", 0, steps=1_000), Job("first", "first"), Job("last", "last")]
    submitted_specs = []

    def simulate_task(task):
        submitted_specs.append(task.spec)
        return seconds.get(task.spec, 1), TaskSucceeded(task.attempt_id, Output())

    cluster = SimulatedCluster({"node": 4}, simulate_task)
    dispatcher = create_dispatcher(cluster, jobs, Resources())
    dispatcher.fill_window()
    while cluster.running:
        dispatcher.collect_results()
    assert submitted_specs == [0, "first", "last", *["last"] * expected_copies]


def test_a_node_that_fails_every_task_is_backed_off():
    simulation = Simulation(
        {"good": 2, "bad": 2}, 400, lambda job, attempt, node: "broken" if node == "bad" else 1
    )
    assert simulation.run() == list(range(400))
    assert simulation.count_attempts("bad") < 40


def test_jobs_survive_the_loss_of_every_node_and_continue_on_a_new_one():
    simulation = Simulation({"old": 2}, 6, lambda *_: 5)
    simulation.run(until=7)
    del simulation.cluster.slots["old"]
    assert simulation.run(until=100) == [0, 1]
    simulation.cluster.slots["new"] = 2
    assert simulation.run() == list(range(6))
    assert simulation.list_nodes(2) == ["old", "new"]


def test_a_cluster_without_nodes_times_out():
    simulation = Simulation({"head": 0}, 1)
    with pytest.raises(EvoError, match="No node has been able to run a job"):
        simulation.run(until=2 * NO_NODE_TIMEOUT_SECONDS)


@pytest.mark.parametrize("seed", range(5))
def test_every_job_finishes_once_among_random_faults(seed):
    random = Random(seed)
    outcomes = [1, 2, 3, 5, 60, math.inf, "crashed"]
    simulation = Simulation(
        {"a": 3, "b": 2},
        200,
        lambda *_: random.choice(outcomes),
        pack_seconds=50 * (seed % 2),
        attempts=50,
        timeout=100,
    )
    for index in range(20):
        simulation.run(until=50 * index)
        simulation.cluster.slots.pop(random.choice(list(simulation.cluster.slots)))
        simulation.cluster.slots[f"node {index}"] = random.randint(1, 4)
    assert simulation.run() == list(range(200))
    assert simulation.cluster.running == {}


@pytest.mark.parametrize(("worker_count", "expected_seconds"), [(2, 0.25), (100, 3), (4_096, 30)])
def test_packs_lengthen_with_the_number_of_workers(worker_count, expected_seconds):
    assert compute_pack_seconds(worker_count) == pytest.approx(expected_seconds)
