from collections import Counter

import pytest

from evo.errors import SearchFailedError
from evo.search.selection import CONVERGED_QUOTA
from tests.evo.search.synthetic import (
    BEST_REWARDS,
    LEAGUE_OVERRIDES,
    RULES,
    SimulatedSearch,
    make_failed_result,
    simulate_job,
)


@pytest.mark.parametrize(
    "overrides", [{}, LEAGUE_OVERRIDES, {"search.lag": 5}], ids=["plain", "league", "lag"]
)
def test_job_completion_order_changes_no_decision(overrides):
    expected = SimulatedSearch(overrides)
    for order_seed, workers in enumerate([3, 1000]):
        shuffled = SimulatedSearch(overrides, workers=workers, order_seed=order_seed)
        assert list(shuffled.jobs) != list(expected.jobs)
        assert (shuffled.decisions, shuffled.jobs) == (expected.decisions, expected.jobs)


def count_optima(overrides, seed_count):
    """Return how many of the three goals find their best reward, summed over run seeds."""
    runs = [SimulatedSearch({**overrides, "seed": seed}) for seed in range(seed_count)]
    return sum(
        run.list_survivor_rewards(goal) == [BEST_REWARDS[goal]] for run in runs for goal in BEST_REWARDS
    )


def test_opposed_goals_mostly_find_their_best_in_a_fifth_of_the_space():
    # Random search would find 3.3 of the 18 optima.
    assert count_optima({}, 6) >= 12
    rewards = [candidate.reward for candidate in SimulatedSearch().population.candidates.values()]
    assert len(set(rewards)) == len(rewards) == 45


def test_run_seeds_differ():
    assert SimulatedSearch({"seed": 1}).decisions[1] != SimulatedSearch({"seed": 2}).decisions[1]


def test_gp_ucb_beats_unguided_mutation():
    guided, unguided = (count_optima({"search.mutations": 24, "search.proposals": n}, 5) for n in (16, 1))
    assert guided > 2 * unguided


def test_a_small_space_is_tried_in_full_for_every_goal():
    search = SimulatedSearch({"space.weights": dict.fromkeys(RULES[:3], (-1, 0, 1)), "search.top": 2})
    assert [len(rungs[0]) for rungs in search.population.ranked_scores.values()] == [27] * 3
    assert search.list_survivor_rewards("win") == ["hit + won - lost", "won - lost"]
    assert all(len(active) == 2 for active in search.population.active_candidates.values())


def test_weak_candidates_stop_early_and_checkpoints_are_released():
    search = SimulatedSearch()
    job_counts = Counter(job.spec.target_timesteps for job in search.list_training_jobs("search"))
    assert job_counts[100] > 1.5 * job_counts[300] > 2 * job_counts[900]
    assert search.peak_checkpoint_count < job_counts[100] / 2
    assert not search.graph.get_referenced_checkpoints()


def test_candidates_share_training_and_evaluation_seeds_and_finals_get_fresh_ones():
    search = SimulatedSearch()
    search_seeds, finals_seeds = (
        {
            (job.spec.seed, job.spec.evaluation.seed)
            for job in search.list_training_jobs(stage)
            if job.spec.evaluation
        }
        for stage in ("search", "finals")
    )
    assert (len(search_seeds), len(finals_seeds)) == (3, 5)
    assert not {seed for pair in search_seeds for seed in pair} & {
        seed for pair in finals_seeds for seed in pair
    }
    assert {job.spec.reward for job in search.list_training_jobs("finals")} == {
        *(reward for goal in BEST_REWARDS for reward in search.list_survivor_rewards(goal)),
        "won",
        "0",
    }
    assert all(
        job.after is None or job.after.startswith("finals") for job in search.list_training_jobs("finals")
    )


def test_warm_starts_are_compared_at_equal_steps_and_the_league_holds_survivors():
    search = SimulatedSearch(LEAGUE_OVERRIDES)
    warm_start_jobs = [
        job
        for job in search.list_training_jobs("search")
        if job.after and search.jobs[job.after].spec.reward != job.spec.reward
    ]
    assert warm_start_jobs
    for job in warm_start_jobs:
        assert search.jobs[job.after].spec.target_timesteps + job.steps == job.spec.target_timesteps
    pools = [job.spec.pool for job in search.list_training_jobs("finals") if "league" in job.spec.opponents]
    assert {len(pool) for pool in pools} == {4}
    candidates = search.population.candidates.values()
    survived = {
        candidate.reward
        for candidate in candidates
        if any(decision.outcome in ("promoted", "leading") for _, decision in candidate.rung_decisions)
    }
    assert {search.jobs[key].spec.reward for pool in pools for key in pool} <= survived
    assert not search.graph.get_referenced_checkpoints()


def test_a_diverged_learner_fails_its_candidate_and_is_never_ranked():
    def simulate_divergence(job):
        if job.steps and job.spec.reward == BEST_REWARDS["win"] and job.key.split("/")[-2] == "1":
            return make_failed_result(job, "diverged")
        return simulate_job(job)

    search = SimulatedSearch({"space.initial": [BEST_REWARDS["win"]]}, run_job=simulate_divergence)
    (failed,) = (
        candidate
        for candidate in search.population.candidates.values()
        if candidate.reward == BEST_REWARDS["win"]
    )
    assert {
        (decision.outcome, decision.fitness, decision.reason) for _, decision in failed.rung_decisions
    } == {("failed", None, "diverged")}
    assert search.list_survivor_rewards("win") != [BEST_REWARDS["win"]]


def test_a_late_failure_falls_back_on_the_rung_below():
    def simulate_divergence(job):
        is_last_rung = job.key.startswith("search") and job.spec.target_timesteps == 900
        return make_failed_result(job, "diverged") if is_last_rung else simulate_job(job)

    search = SimulatedSearch(run_job=simulate_divergence)
    for goal, (survivor,) in search.population.finals[-1].survivors.items():
        decisions = [
            decision
            for _, decision in search.population.candidates[survivor].rung_decisions
            if decision.goal == goal
        ]
        assert decisions[-1].outcome == "eliminated"
        assert search.population.active_candidates[goal] == {survivor}


def test_a_converged_goal_promotes_fewer_and_an_outlier_is_not_convergence():
    def count_promotions(fitness):
        return len(SimulatedSearch({"goals.cooperate.fitness": fitness}).population.promoted["cooperate"][0])

    assert count_promotions("min(hits, 1)") == CONVERGED_QUOTA < count_promotions("hits")
    assert count_promotions("hits - 1e6*(hits < -9)") > CONVERGED_QUOTA


def test_an_undefined_fitness_is_never_ranked():
    search = SimulatedSearch(
        {"goals.cooperate.fitness": "sqrt(hits)", "space.initial": [BEST_REWARDS["cooperate"]]}
    )
    decisions = [
        decision
        for candidate in search.population.candidates.values()
        for _, decision in candidate.rung_decisions
    ]
    assert any(decision.outcome == "failed" and "undefined" in decision.reason for decision in decisions)
    assert search.list_survivor_rewards("cooperate") == [BEST_REWARDS["cooperate"]]


def test_the_search_stops_with_the_cause_when_every_candidate_fails():
    with pytest.raises(SearchFailedError, match=r"Every candidate failed.*the weights overflowed"):
        SimulatedSearch(run_job=lambda job: make_failed_result(job, "the weights overflowed"))
