import pytest

from evo.execution.job_graph import JobGraph
from evo.plans import ArtifactRef, Job, JobResult, JobSubmission
from workers.jobs.interface import CHECKPOINT


def create_job(key, after=None, **options):
    return Job(key, spec=None, steps=10, after=after, **options)


def create_result(key, digest=None, failure=None):
    return JobResult(key, {}, {CHECKPOINT: digest} if digest else {}, failure, 0, 0.0)


class GraphHarness:
    def __init__(self, *recorded):
        self.results = {result.key: result for result in recorded}
        self.graph = JobGraph(self.results)

    def submit(self, *jobs, released=()):
        self.graph.add(JobSubmission(jobs, released))

    def finish(self, job, digest=None, failure=None):
        self.results[job.key] = create_result(job.key, digest, failure)
        self.graph.mark_completed(job)

    def pop_ready_keys(self):
        return [job.key for job in iter(self.graph.pop_ready_job, None)]

    def pop_unreferenced(self):
        return set(self.graph.pop_unreferenced_checkpoints())


def test_a_job_waits_for_its_checkpoint_and_keeps_its_priority():
    harness, first = GraphHarness(), create_job("a1")
    harness.submit(first, create_job("a2", "a1"), create_job("b1"))
    assert harness.graph.pop_ready_job() is first
    harness.finish(first, "state")
    assert harness.pop_ready_keys() == ["a2", "b1"]
    assert (harness.graph.pending_job_count, harness.graph.pending_steps) == (2, 20)


def test_a_checkpoint_is_unreferenced_only_after_its_successor_completes():
    harness, first, second = GraphHarness(), create_job("a1"), create_job("a2", "a1")
    harness.submit(first, second)
    harness.finish(first, "one")
    assert harness.pop_ready_keys()
    assert (harness.graph.get_input_checkpoint(second), harness.pop_unreferenced()) == (
        ("a1", CHECKPOINT),
        set(),
    )
    harness.finish(second, "two")
    assert (harness.graph.get_referenced_checkpoints(), harness.pop_unreferenced()) == ({"two"}, {"one"})


def test_a_checkpoint_released_before_it_is_saved_is_unreferenced_on_arrival():
    harness, first = GraphHarness(), create_job("a1")
    harness.submit(first)
    harness.submit(released=["a1"])
    harness.finish(first, "one")
    assert (harness.graph.get_referenced_checkpoints(), harness.pop_unreferenced()) == (set(), {"one"})


def test_identical_checkpoints_share_a_blob_until_both_are_released():
    harness = GraphHarness(create_result("a", "same"), create_result("b", "same"))
    harness.submit(create_job("a"), create_job("b"), released=["a"])
    assert harness.pop_unreferenced() == set()
    harness.submit(released=["b"])
    assert harness.pop_unreferenced() == {"same"}


@pytest.mark.parametrize("released_first", [True, False])
def test_a_retained_checkpoint_stays_until_the_plan_and_every_reader_release_it(released_first):
    harness, children = (
        GraphHarness(create_result("parent", "state")),
        [create_job(key, "parent", retain_checkpoint=True) for key in "ab"],
    )
    harness.submit(create_job("parent"), *children)
    steps = [lambda: harness.finish(children[0]), lambda: harness.finish(children[1])]
    steps.insert(0 if released_first else 2, lambda: harness.submit(released=["parent"]))
    for step in steps:
        assert (harness.graph.get_referenced_checkpoints(), harness.pop_unreferenced()) == ({"state"}, set())
        step()
    assert harness.pop_unreferenced() == {"state"}


def test_replay_keeps_a_checkpoint_for_a_reader_submitted_with_a_completed_successor():
    harness, child = (
        GraphHarness(create_result("parent", "state"), create_result("successor")),
        create_job("child", "parent", retain_checkpoint=True),
    )
    harness.submit(create_job("parent"))
    harness.submit(create_job("successor", "parent"), child)
    assert (harness.pop_ready_keys(), harness.graph.get_input_checkpoint(child)) == (
        ["child"],
        ("parent", CHECKPOINT),
    )


def test_a_job_waits_for_all_its_inputs():
    harness, a, b = GraphHarness(), create_job("a"), create_job("b")
    harness.submit(
        a,
        b,
        create_job("match", inputs={"left": ArtifactRef("a", "policy"), "right": ArtifactRef("b", "policy")}),
    )
    assert harness.pop_ready_keys() == ["a", "b"]
    harness.finish(a)
    assert harness.pop_ready_keys() == []
    harness.finish(b)
    assert harness.pop_ready_keys() == ["match"]


@pytest.mark.parametrize("arrival", ["ab", "ba"])
@pytest.mark.parametrize(("failing", "expected_key"), [("a", "a"), ("b", "b"), ("ab", "a")])
def test_a_job_fails_with_its_first_failed_input_whichever_arrives_first(arrival, failing, expected_key):
    harness, match = (
        GraphHarness(),
        create_job("match", inputs={"left": ArtifactRef("a", "policy"), "right": ArtifactRef("b", "policy")}),
    )
    harness.submit(create_job("a"), create_job("b"), match)
    assert harness.pop_ready_keys() == ["a", "b"]
    for key in arrival:
        harness.finish(create_job(key), failure=f"{key} diverged" if key in failing else None)
    assert list(iter(harness.graph.pop_upstream_failed_job, None)) == [(match, f"{expected_key} diverged")]
    assert harness.pop_ready_keys() == []


def test_a_job_submitted_after_its_predecessor_failed_is_not_run():
    harness, second = GraphHarness(create_result("a1", failure="diverged")), create_job("a2", "a1")
    harness.submit(create_job("a1"), second)
    assert (harness.pop_ready_keys(), harness.graph.pop_upstream_failed_job()) == ([], (second, "diverged"))
