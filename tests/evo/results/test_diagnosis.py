from types import SimpleNamespace

import pytest

from evo.config.goals import Goal
from evo.results.diagnosis import diagnose_goal
from evo.results.finals import FinalsResult, GoalResults, list_fitness_metrics
from evo.results.score import Score
from evo.search.decisions import RungDecision

LOW, HIGH, NOISY = (0, 1, 2, 3, 4), (10, 12, 12, 14, 14), (0, 30, 1, 2, 3)
UNDEFINED = Score(failure="its fitness is undefined")


def diagnose(survivor=LOW, *, sign=1, capped=0, x=1, middle=None, search_scores=(1, 2), **baselines):
    """Diagnose hand-written scores. A search score of None is a failure, and unlisted baselines are LOW."""
    direction = "maximize" if sign > 0 else "minimize"
    goal = Goal(fitness="x", direction=direction, standard="x" if "standard" in baselines else None)

    def build_score(values):
        return values if isinstance(values, Score) else Score(tuple(sign * value for value in values))

    def build_result(name, values):
        curve = {500: build_score(middle or values), 1000: build_score(values)}
        metrics = [{"none": {"capped": capped, "x": x}}]
        return FinalsResult(goal, SimpleNamespace(name=name), [], curve[1000], curve, metrics)

    def build_candidate(fitness):
        outcome = "failed" if fitness is None else "eliminated"
        decision = RungDecision("c0", "win", 0, outcome, "", fitness)
        return SimpleNamespace(rung_decisions=[(0, decision)])

    config = SimpleNamespace(
        goals={"win": goal},
        search=SimpleNamespace(total_timesteps=1000),
        finals=SimpleNamespace(game_steps=50, checkpoints=2),
    )
    population = SimpleNamespace(candidates=dict(enumerate(map(build_candidate, search_scores))))
    baselines = dict.fromkeys(["zero", "idle", "random"], LOW) | baselines
    results = GoalResults(
        [build_result("c0", survivor)] if survivor else [],
        baselines={name: build_result(name, values) for name, values in baselines.items()},
    )
    return diagnose_goal(config, population, "win", results)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({"standard": HIGH}, ["search_space"]),
        ({"standard": LOW}, ["no_learning"]),
        ({"middle": (-9, -9, -8, -8, -7)}, ["still_improving"]),
        ({"survivor": NOISY}, ["wide_interval"]),
        ({"survivor": NOISY, "standard": HIGH}, ["wide_interval"]),
        ({"survivor": NOISY, "zero": NOISY}, ["no_learning"]),
        ({"survivor": HIGH, "idle": HIGH}, ["no_learning", "idle_is_best"]),
        ({"capped": 0.5}, ["episodes_truncated", "no_learning"]),
        ({"x": 0}, ["metric_always_zero", "no_learning"]),
        ({"search_scores": (3, 3)}, ["search_tied", "no_learning"]),
        ({"search_scores": (1, None)}, ["no_learning"]),
        ({"search_scores": (1, None, None)}, ["candidates_failed", "no_learning"]),
        ({"survivor": None, "search_scores": (None,)}, ["candidates_failed"]),
        ({"survivor": UNDEFINED}, ["survivors_failed"]),
        (dict.fromkeys(["survivor", "zero", "idle", "random"], (7,) * 5), ["constant_fitness"]),
    ],
)
def test_the_causes_follow_from_the_scores(scores, expected, sign):
    assert [cause["code"] for cause in diagnose(sign=sign, **scores)["causes"]] == expected


@pytest.mark.parametrize(
    "scores",
    [
        {"survivor": HIGH},
        {"survivor": HIGH, "sign": -1},
        {"survivor": Score()},
        {"random": Score()},
        {"idle": UNDEFINED, "random": UNDEFINED},
    ],
)
def test_there_is_no_diagnosis_of_a_success_or_without_a_comparison(scores):
    assert diagnose(**scores) is None


def test_the_headline_names_only_the_baselines_that_have_a_score():
    assert diagnose()["headline"] == "No survivor beats idle and random"
    assert diagnose(idle=UNDEFINED)["headline"] == "No survivor beats random"


def test_a_cause_quotes_its_evidence_and_names_the_setting():
    (cause,) = diagnose(middle=(-9, -9, -8, -8, -6))["causes"]
    assert cause["evidence"] == "c0 was still improving, from -8.0 at 500 steps to 2.0 at 1k."
    assert "`search.rungs`" in cause["advice"]


def test_fitness_metrics_are_in_the_order_of_the_formula():
    goal = Goal(fitness="100*landed - abs(fuel)/landed # not crashes")
    assert list_fitness_metrics(goal) == ["landed", "fuel"]
