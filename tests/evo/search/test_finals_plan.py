"""Which seeds finals add. Every fitness is set by hand, by reward and seed index."""

from dataclasses import replace

import pytest

from evo.config.loading import load_search_config
from evo.search.plan import SearchPlan
from tests.evo.search.synthetic import SETTINGS, SimulatedSearch, make_failed_result, simulate_job

OVERRIDES = {
    "space": {"name": "fixed", "signals": ["hit"]},
    "goals.cooperate.standard": "moved",
    "goals.lose.opponents": ["self"],
    "finals": {"checkpoints": 1},
}


def make_job_runner(standard_hits):
    """The survivor has 10 hits, `moved` has `standard_hits` by seed, and every other metric is 0."""

    def run_job(job):
        result, reward = simulate_job(job), getattr(job.spec, "reward", None)
        hits = {"hit": 10, "2*hit": 10, "moved": standard_hits[int(job.key.split("/")[-2])]}.get(reward, 0)
        if hits is None:
            return make_failed_result(job, "it diverged")
        return replace(result, metrics={name: {"hits": hits, "margin": 0} for name in result.metrics})

    return run_job


def list_seed_decisions(search):
    return [decision["finals_seeds"] for decision in search.decisions if "finals_seeds" in decision]


@pytest.mark.parametrize(
    ("standard_hits", "expected_counts"),
    [
        ([1, 2, 3, 4, 5], []),
        ([10] * 5, []),
        ([9, 8, 7, 6, 4] * 2, [10]),
        ([11, 10, 9, 8, 7] * 3, [10, 15]),
        ([11, 10, 9, 8, 7] + [None] * 5, [10]),
    ],
    ids=["clear", "tied", "clear at 10", "open until the limit", "failed"],
)
def test_only_the_targets_of_an_open_verdict_get_more_seeds(standard_hits, expected_counts):
    search = SimulatedSearch(OVERRIDES, run_job=make_job_runner(standard_hits))
    expected = [{"cooperate": {"c0": count, "standard": count}} for count in expected_counts]
    assert list_seed_decisions(search) == expected
    added = {job.spec.reward for job in search.jobs.values() if int(job.key.split("/")[-2]) >= 5}
    assert added == ({"hit", "moved"} if expected else set())


def test_job_order_changes_no_decision_and_a_replay_submits_the_same_jobs():
    run_job = make_job_runner([11, 10, 9, 8, 7] * 3)
    search = SimulatedSearch(OVERRIDES, run_job=run_job)
    assert SimulatedSearch(OVERRIDES, run_job=run_job, workers=9, order_seed=1).decisions == search.decisions
    plan, keys, statuses = SearchPlan(search.config, [search.config.search.mutations]), [], []
    for decision in search.decisions:
        keys += [job.key for job in plan.apply(decision).jobs]
        statuses.append(plan.get_status_lines()[0])
    assert sorted(keys) == sorted(search.jobs)
    assert statuses[-3:-1] == ["finals: 5 to 15 seeds", "finals: 10 of at most 15 seeds, for cooperate"]


def test_an_extension_starts_after_the_verdicts_and_trains_no_seed_twice():
    space = {"name": "fixed", "signals": ["hit", "2*hit"]}
    config = load_search_config(SETTINGS, OVERRIDES | {"space": space, "search.population": 1})
    run_job = make_job_runner([11, 10, 9, 8, 7] * 3)

    def run_plan(budgets):
        plan, results, decisions = SearchPlan(config, budgets), {}, []
        while (decision := plan.decide(results)) is not None:
            jobs = plan.apply(decision).jobs
            assert not results.keys() & {job.key for job in jobs}
            results |= {job.key: run_job(job) for job in jobs}
            decisions.append(decision)
        return decisions

    first, extended = run_plan([0]), run_plan([0, 1])
    assert "finals_seeds" in first[-1]
    assert extended[: len(first)] == first
    assert sum("survivors" in decision for decision in extended) == 2


def test_baselines_can_be_left_out():
    overrides = OVERRIDES | {"finals": {"baselines": []}}
    search = SimulatedSearch(overrides, run_job=make_job_runner([0] * 5))
    assert {job.spec.reward for job in search.jobs.values()} == {"hit", "won", "moved"}


def test_the_limit_follows_seeds_and_is_never_below_it():
    limits = [load_search_config(SETTINGS, {"finals": {"seeds": n}}).finals.seed_limit for n in (5, 8, 50)]
    assert limits == [15, 24, 100]
    assert load_search_config(SETTINGS, {"finals": {"seeds": 8, "max_seeds": 6}}).finals.seed_limit == 8
