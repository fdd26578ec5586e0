"""The search benchmark's budget accounting and statistics. No test needs a rival's package."""

import math

import numpy as np
import pytest

from evo.config.loading import load_search_config
from evo.results.score import Score
from scripts.benchmarks.search.comparison import collect_scores, compare_method
from scripts.benchmarks.search.evo_search import run_evo_search
from scripts.benchmarks.search.objective import BudgetedObjective, BudgetExhaustedError
from scripts.benchmarks.search.records import (
    Measurement,
    MeasurementKey,
    append_measurement,
    read_measurements,
)
from scripts.benchmarks.search.rivals import run_halving, run_rival
from scripts.benchmarks.search.task_loading import TASK_DIRECTORY, TASKS, load_task, read_scaled_ranges

RUNG_STEPS = [1024, 3072, 9216]


def load_small_config(**overrides):
    rungs = [{"steps": steps, "games": 4, "game_steps": 200} for steps in RUNG_STEPS]
    return load_search_config(TASK_DIRECTORY / "pong-cooperate.yaml", {"search.rungs": rungs, **overrides})


@pytest.fixture(scope="module")
def config():
    """So short a training returns no ball, but its number of moves depends on what it has learned."""
    return load_small_config(**{"goals.cooperate.fitness": "moves"})


def test_a_promotion_is_charged_only_its_added_steps_and_scores_as_uninterrupted_training(config):
    point = np.linspace(0.1, 0.9, 14)
    continued, uninterrupted = BudgetedObjective(config, 9216), BudgetedObjective(config, 9216)
    charged_steps = []
    for rung in (0, 0, 1, 2):
        score = continued.evaluate_point(point, rung)
        charged_steps.append(continued.train_steps)
    assert charged_steps == [1024, 1024, 3072, 9216]
    assert uninterrupted.evaluate_point(point, 2) == score > 0
    assert uninterrupted.train_steps == 9216
    with pytest.raises(BudgetExhaustedError):
        continued.evaluate_point(1 - point, 0)
    assert continued.train_steps == 9216


def test_points_map_to_weights_then_to_hyperparameters_on_their_scales(config):
    spec = BudgetedObjective(config, 0).decode_point([1, 0.25, *[0.5] * 10, 0.5, 0])
    assert spec.reward == "won - 0.5*lost"
    assert spec.hyperparameters == {
        "learning_rate": pytest.approx(math.sqrt(1e-3 * 3e-2), 0.01),
        "discount": 0.9,
    }


def test_halving_ranks_by_rung_then_by_score():
    class InvertingObjective:
        rung_steps = RUNG_STEPS

        def evaluate_point(self, point, rung):
            return point if rung == 0 else -point

    assert run_halving(InvertingObjective(), range(9)) == [6, 7, 8, 5, 4, 3, 2, 1, 0]


def test_random_halving_fills_its_budget_and_picks_from_the_last_rung(config):
    budget = 9 * 1024 + 3 * 2048 + 6144
    objective = BudgetedObjective(config, budget)
    spec = run_rival("random-halving", objective, seed=0)
    points = np.random.default_rng(0).random((9, 14))
    assert spec == objective.decode_point(points[run_halving(objective, points)[0]])
    assert objective.train_steps == budget


def test_evo_stays_within_its_budget():
    budget = 10 * RUNG_STEPS[-1]
    config = load_small_config(**{"search.max_train_steps": budget, "goals.cooperate.standard": None})
    spec, train_steps = run_evo_search(config)
    assert budget / 2 < train_steps <= budget
    assert spec.hyperparameters.keys() == {"learning_rate", "discount"}


@pytest.mark.parametrize("task", TASKS)
def test_scaled_ranges_narrow_the_same_terms(task):
    domains = load_task(task).space.domains
    scaled_ranges = read_scaled_ranges(task)["space.weights"]
    assert 8 <= len(domains) <= 16
    assert list(scaled_ranges) == list(domains)
    for term, bounds in scaled_ranges.items():
        assert domains[term].low <= bounds["low"] < bounds["high"] <= domains[term].high


def test_measurements_round_trip_and_are_scored_by_run(tmp_path):
    path = tmp_path / "results.jsonl"
    assert read_measurements(path) == {}
    measurements = [
        Measurement(MeasurementKey(task, method, run, 1, 40), "won", 100, 0.5, fitnesses)
        for task, method, run, fitnesses in [
            ("pong-win", "gp", 0, [1, 3]),
            ("pong-win", "gp", 5, [4, 6]),
            ("pong-win", "tpe", 0, [0, 0]),
            ("pendulum", "gp", 0, [9, 9]),
        ]
    ]
    for measurement in measurements:
        append_measurement(path, measurement)
    assert list(read_measurements(path).values()) == measurements
    assert collect_scores(measurements, "pong-win") == {"gp": Score((2, 5), (0, 5))}


@pytest.mark.parametrize("sign", [1, -1])
def test_comparison_uses_the_best_rival_but_any_rival_can_be_clearly_better(sign):
    values = {"zero": [2, 2, 2], "evo": [5, 6, 7], "gp": [22, 2, 12], "tpe": [6, 7.1, 8], "dehb": [3, 3, 3]}
    scores = {method: Score(tuple(sign * value for value in by_run)) for method, by_run in values.items()}
    comparison = compare_method(scores, sign, "evo", ["dehb", "gp", "tpe", "cma-es"])
    assert comparison.best_rival == "gp"
    assert comparison.difference.mean == -6
    assert not comparison.difference.is_significant
    assert comparison.relative_difference == -0.6
    assert comparison.is_clearly_worse
    assert not compare_method(scores, sign, "evo", ["dehb", "gp"]).is_clearly_worse
    assert compare_method(scores, sign, "evo", ["cma-es"]) is None
