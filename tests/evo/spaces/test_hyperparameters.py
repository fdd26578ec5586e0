from random import Random

import pytest

from evo.spaces.hyperparameters import HyperparameterSpace
from evo.spaces.ranges import Choices, Range

DOMAINS = {
    "rate": Range(low=1e-5, high=1e-1, log=True),
    "batch": Choices((16, 256)),
    "hidden": Choices(([32], [64, 64])),
}
SPACE = HyperparameterSpace(DOMAINS, {"batch": 1024, "hidden": [64, 64]}, lambda values: True)


def test_numbers_are_encoded_by_position_and_other_choices_one_hot():
    features = SPACE.encode_values({"rate": 1e-4, "batch": 256, "hidden": [32]})
    assert features == pytest.approx({"learner.rate": -0.5, "learner.batch": 0.5, "learner.hidden: [32]": 1})


def test_a_mutation_changes_one_value_of_the_nearest_allowed_combination():
    start = {"rate": 1e-3, "batch": 256, "hidden": [64, 64]}
    assert SPACE.snap_values({}) == start
    mutants = [SPACE.mutate_values({}, Random(seed)) for seed in range(30)]
    changes = {tuple(name for name in start if mutant[name] != start[name]) for mutant in mutants}
    assert changes == {("rate",), ("batch",), ("hidden",)}


def test_an_empty_space_draws_no_random_number():
    space, random = HyperparameterSpace({}, {"batch": 1}, lambda values: True), Random(0)
    assert space.sample_values(random) == space.mutate_values({}, random) == space.encode_values({}) == {}
    assert random.getstate() == Random(0).getstate()
