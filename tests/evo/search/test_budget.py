"""`search.max_train_steps`: the sizes that it gives, the bound that it sets, and its extension."""

import pytest

from evo.config.loading import load_search_config
from evo.config.resume import apply_resume_overrides
from evo.config.sizing import apply_train_step_budget, plan_total_train_steps
from evo.errors import InputError
from tests.evo.search.synthetic import RULES, SETTINGS, SimulatedSearch

FULL_TRAINING = 900
CONTINUOUS = {"space.weights": {rule: {"low": -1, "high": 1} for rule in RULES}}
ONE_GOAL = {"goals": {"win": SETTINGS["goals"]["win"]}}
HYPERPARAMETERS = {"space.hyperparameters": {"learning_rate": {"low": 1e-4, "high": 1e-2, "log": True}}}


def build_overrides(training_count, **search):
    budget = {"rungs": [100, 300, FULL_TRAINING], "max_train_steps": training_count * FULL_TRAINING}
    return CONTINUOUS | {"search": budget | search}


def size_config(overrides):
    return apply_train_step_budget(load_search_config(SETTINGS, overrides))


def count_search_steps(search):
    return sum(job.steps for job in search.list_training_jobs("search"))


@pytest.mark.parametrize(
    ("training_count", "overrides"),
    [(5, ONE_GOAL), (24, {}), (24, {"search.inherit": 0.7}), (16, ONE_GOAL | HYPERPARAMETERS)],
    ids=["smallest", "three goals", "warm starts", "tuned standard"],
)
def test_a_search_uses_most_of_its_steps_and_never_more(training_count, overrides):
    search = SimulatedSearch(build_overrides(training_count) | overrides)
    assert 0.7 < count_search_steps(search) / (training_count * FULL_TRAINING) <= 1
    assert all(search.population.get_leader(goal)[1] == 2 for goal in search.config.goals)


def test_a_large_budget_runs_hundreds_of_trials_in_parallel():
    search = size_config(build_overrides(2_000) | ONE_GOAL).search
    assert search.population + search.mutations > 9_000
    assert search.children * search.lag > 500
    assert size_config(build_overrides(30_000) | ONE_GOAL).search.seeds == 10


def test_given_keys_are_kept_and_sizing_again_changes_nothing():
    config = size_config(build_overrides(100, seeds=2, population=7, keep=0.3))
    assert (config.search.seeds, config.search.population, config.search.keep) == (2, 7, 0.3)
    assert apply_train_step_budget(config) == config


def test_the_budget_reduces_given_counts():
    config = size_config(build_overrides(10, population=50, mutations=50) | ONE_GOAL)
    assert plan_total_train_steps(config, config.search.mutations) <= 10 * FULL_TRAINING


def test_a_budget_below_one_training_per_set_of_opponents_is_refused():
    with pytest.raises(InputError, match=r"max_train_steps: 900 is less than the 1,800 steps"):
        size_config(build_overrides(1))


def test_resume_raises_either_key_with_the_other():
    config = size_config(build_overrides(10) | ONE_GOAL)
    stored = config.model_dump(mode="json")
    extended = apply_resume_overrides(stored, {"search.max_train_steps": 18_000})
    assert 17_000 < plan_total_train_steps(extended, extended.search.mutations) <= 18_000
    by_mutations = apply_resume_overrides(stored, {"search.mutations": extended.search.mutations})
    assert 17_000 < by_mutations.search.max_train_steps <= 18_000
    search = SimulatedSearch(config=extended, budgets=[config.search.mutations, extended.search.mutations])
    assert 15_000 < count_search_steps(search) <= 18_000
    unextended = SimulatedSearch(config=config).decisions
    assert search.decisions[: len(unextended)] == unextended


@pytest.mark.parametrize(("steps", "message"), [(8_000, "can only grow"), (9_001, "adds no candidate")])
def test_resume_refuses_steps_that_add_nothing(steps, message):
    stored = size_config(build_overrides(10) | ONE_GOAL).model_dump(mode="json")
    with pytest.raises(InputError, match=f"search.max_train_steps: .*{message}"):
        apply_resume_overrides(stored, {"search.max_train_steps": steps})


def test_standard_gets_as_many_candidates_and_trains_in_finals_with_the_best():
    search = SimulatedSearch(build_overrides(16) | ONE_GOAL | HYPERPARAMETERS)
    rewards, tuning = (
        [job.spec for job in search.list_training_jobs(stage) if job.spec.target_timesteps == 100]
        for stage in ("search/", "search-standard-0/")
    )
    assert len(tuning) == len(rewards)
    assert {spec.reward for spec in tuning} == {"won"}
    best = search.population.finals[-1].standard_hyperparameters["win"]
    finals = [job.spec for job in search.list_training_jobs("finals") if job.spec.reward == "won"]
    assert best["learning_rate"] in {spec.algorithm.learning_rate for spec in finals}
