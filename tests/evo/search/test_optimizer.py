"""The ask/tell core, driven by a client that has no jobs or checkpoints."""

from random import Random

import pytest

from evo.config.loading import load_search_config
from evo.search.decisions import DECISION_ADAPTER, dump_decision
from evo.search.optimizer import Optimizer
from evo.search.training_runs import TrainingRunKey
from evo.search.trial import SEARCH_STAGE
from tests.evo.search.synthetic import (
    BEST_REWARDS,
    LEAGUE_OVERRIDES,
    SETTINGS,
    SimulatedSearch,
    simulate_metrics,
)


def create_optimizer(overrides=None):
    config = load_search_config(SETTINGS, overrides)
    return Optimizer(config, [config.search.mutations])


def run_trial(trial):
    # The noise is seeded as in `simulate_job`, so that both clients observe the same metrics.
    key = TrainingRunKey(SEARCH_STAGE, trial.spec, trial.training_opponents)
    steps = SETTINGS["search"]["rungs"][trial.rung]
    return [
        simulate_metrics(trial.spec.reward, ["robot", "self"], key.get_job_key(seed, steps))
        for seed in trial.seeds
    ]


def run_to_end(optimizer, untold=(), run=run_trial):
    """Tell one random trial at a time, and return the decisions."""
    decisions, untold, random = [], list(untold), Random(0)
    while not optimizer.is_finished:
        if (decision := optimizer.decide()) is None:
            trial = untold.pop(random.randrange(len(untold)))
            optimizer.tell(trial, run(trial))
        else:
            decisions.append(dump_decision(decision))
            optimizer.apply(decision)
            untold += optimizer.ask()
    return decisions


@pytest.mark.parametrize("overrides", [{}, LEAGUE_OVERRIDES], ids=["plain", "warm start"])
def test_a_client_without_jobs_gets_the_decisions_of_the_plan(overrides):
    assert run_to_end(create_optimizer(overrides)) == SimulatedSearch(overrides).decisions


def test_a_synchronous_client_finds_the_best_rewards_and_retains_only_what_is_continued():
    optimizer, retained = create_optimizer(LEAGUE_OVERRIDES), set()
    warm_start_count = 0
    while not optimizer.is_finished:
        update = optimizer.apply(optimizer.decide())
        for trial in optimizer.ask():
            assert trial.previous is None or trial.previous in retained
            assert trial.rung == (trial.previous.rung + 1 if trial.previous else 0)
            warm_start_count += bool(trial.previous) and trial.previous.candidate != trial.candidate
            optimizer.tell(trial, run_trial(trial))
            retained.add(trial)
        for trial in update.released:
            retained.remove(trial)
    assert warm_start_count > 0
    assert not retained
    assert optimizer.population.get_leader("win")[0].reward == BEST_REWARDS["win"]


def test_a_new_optimizer_resumes_from_journaled_decisions():
    expected = run_to_end(create_optimizer())
    optimizer = create_optimizer()
    for decision in expected[:6]:
        optimizer.apply(DECISION_ADAPTER.validate_python(decision))
    trials = optimizer.ask()
    first_unread = trials.index(optimizer.due_trials[0])
    assert run_to_end(optimizer, trials[first_unread:]) == expected[6:]


def test_a_told_failure_fails_the_candidate_with_its_reason():
    optimizer = create_optimizer()
    run_to_end(optimizer, run=lambda trial: "diverged" if trial.candidate == "c0" else run_trial(trial))
    decisions = [decision for _, decision in optimizer.population.candidates["c0"].rung_decisions]
    assert [(decision.outcome, decision.reason) for decision in decisions] == [("failed", "diverged")] * 3


def test_an_unknown_repeated_or_incomplete_tell_is_rejected():
    optimizer, other = create_optimizer(), create_optimizer()
    for instance in (optimizer, other):
        for _ in ("probe", "first population"):
            instance.apply(instance.decide())
    trial = optimizer.ask()[0]
    assert optimizer.ask() == []
    with pytest.raises(ValueError, match="3 seeds, but got 1"):
        optimizer.tell(trial, run_trial(trial)[:1])
    optimizer.tell(trial, run_trial(trial))
    for instance in (optimizer, other):
        with pytest.raises(ValueError, match="c0 at rung 1 is not awaiting a result"):
            instance.tell(trial, "diverged")
