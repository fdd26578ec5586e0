import numpy as np
import pytest

from evo import InputError
from evo.config.loading import load_config, load_new_config
from evo.config.presets import list_presets
from evo.spaces.free import FreeSpace
from workers.formulas.evaluator import FormulaEvaluator
from workers.formulas.formula import FormulaError
from workers.formulas.parsing import parse
from workers.formulas.python import to_python_expression


def build_config(*training_opponents, seats=256, weights=None):
    goals = {
        f"goal{index}": {"fitness": "margin", "opponents": ["robot"], "training": opponents}
        for index, opponents in enumerate(training_opponents or [["robot"]])
    }
    return {"goals": goals, "space": {"weights": weights or {"won": [1]}}, "learner": {"seats": seats}}


def build_rules(rule_count, term_count):
    return {
        " + ".join(f"(hit > {rule * term_count + term})" for term in range(term_count)): [2]
        for rule in range(rule_count)
    }


@pytest.mark.parametrize(
    ("training_opponents", "seats", "unassigned", "minimum"),
    [
        ([["robot", "self", "tracker"]], 2, "self", 4),
        ([["robot", "self", "tracker"]], 3, "tracker", 4),
        ([["league", "robot", "tracker"]], 1, "robot, tracker", 3),
        ([["league", "league", "league", "robot"]], 3, "robot", 4),
        ([["league", "self"], ["self"]], 2, "self", 4),
    ],
)
def test_a_training_opponent_without_an_environment_is_rejected(
    training_opponents, seats, unassigned, minimum
):
    config = build_config(*training_opponents, seats=seats)
    with pytest.raises(InputError, match=rf"learner\.seats: .* against {unassigned}\. .* is {minimum}\.$"):
        load_new_config(config)
    assert load_new_config(config, {"learner.seats": minimum}).learner.seats == minimum
    assert load_config(config).learner.seats == seats, "a stored run must still load"


@pytest.mark.parametrize(("rule_count", "term_count"), [(40, 3), (50, 10)])
def test_the_largest_reward_of_many_rules_is_trained_and_exported(rule_count, term_count):
    space = load_new_config(build_config(weights=build_rules(rule_count, term_count))).space
    reward = str(next(space.everything()))
    hit_count = np.float32(1_000)
    assert (
        FormulaEvaluator(reward, ["hit"])(np.full((1, 1, 1), hit_count)).item() == 2 * rule_count * term_count
    )
    exported = eval(to_python_expression(parse(reward)), {"np": np, "f": {"hit": hit_count}})
    assert exported == 2 * rule_count * term_count


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (build_rules(50, 11), "it has 550 terms, but the maximum is 500"),
        (
            {"*".join([f"(hit > {index})"] * 50): [0, 1] for index in range(50)},
            "it is longer than 20,000 characters",
        ),
        ({"1e300*won": [0, 1e9]}, "a number in it is too large"),
    ],
    ids=["terms", "characters", "overflow"],
)
def test_rules_that_can_exceed_a_formula_limit_are_rejected(weights, cause):
    with pytest.raises(InputError, match=f"space: its largest reward exceeds a formula limit: {cause}"):
        load_new_config(build_config(weights=weights))
    assert len(load_config(build_config(weights=weights)).space.weights) == len(weights)


def test_long_variable_names_can_exceed_the_length_of_a_formula():
    def build_reward(name_length):
        variables = {"x" * name_length: {"low": 0, "high": 1}}
        return FreeSpace(variables=variables, terms=20, factors=4).build_largest_reward()

    assert len(build_reward(100)) > 20 * 4 * 2 * 100
    parse(build_reward(100))
    with pytest.raises(FormulaError, match="longer than"):
        parse(build_reward(130))


@pytest.mark.parametrize("preset", [name for name in list_presets() if name.startswith("pong")])
def test_presets_pass_the_checks_of_a_new_run(preset):
    assert load_new_config(preset) == load_config(preset)
