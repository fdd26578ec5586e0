from random import Random

import pytest
from pydantic import ValidationError

from evo.spaces.fixed import FixedSpace
from evo.spaces.free import FreeSpace
from evo.spaces.rules import RulesSpace
from workers.formulas.parsing import parse

UNIT = {"low": -1, "high": 1}
FREE = FreeSpace(variables={"x": UNIT, "y": UNIT, "t": {"low": 0, "high": 100}}, terms=3)
RULES = RulesSpace(weights={"a": [-1, 0, 1], "b - c": [0, 0.5], "d*(e > 0.5)": UNIT})


def sample_lineage(space, seed, length=60):
    random = Random(seed)
    rewards = [space.sample(random)]
    for _ in range(length):
        rewards.append(space.mutate(rewards[-1], random))
    return rewards


def get_weights(reward):
    return {term: weight for weight, term in reward.terms}


@pytest.mark.parametrize("space", [FREE, RULES], ids=["free", "rules"])
def test_rewards_are_seeded_and_round_trip_through_text(space):
    assert sample_lineage(space, 0) == sample_lineage(space, 0) != sample_lineage(space, 1)
    assert all(parse(str(reward)) == reward for seed in range(10) for reward in sample_lineage(space, seed))


def test_a_fixed_space_counts_duplicate_rewards_once():
    assert list(map(str, FixedSpace(signals=["a - b", "-b + a", 0]).everything())) == ["a - b", "0"]


def test_a_rules_space_enumerates_every_combination():
    space = RulesSpace(weights={"a": [0, 1], "b - c": [-2, 0]})
    assert set(map(str, space.everything())) == {"0", "a", "2*c - 2*b", "2*c - 2*b + a"}
    assert (space.candidate_count(3), space.candidate_count(100)) == (3, 4)


def test_mutation_uses_only_the_allowed_weights():
    for reward in sample_lineage(RULES, 0, 300):
        weights = get_weights(reward)
        assert weights.pop(("a",), 0) in (-1, 0, 1)
        assert weights.pop(("b",), 0) == -weights.pop(("c",), 0) in (0, 0.5)
        assert all(abs(weight) <= 1 and weight == float(f"{weight:.2g}") for weight in weights.values())


@pytest.mark.parametrize(("more_changes", "expected"), [(0, 1), (0.5, 2)])
def test_more_changes_sets_the_mean_number_of_changes(more_changes, expected):
    space = RulesSpace(weights={f"x{index}": [0, 1] for index in range(20)}, more_changes=more_changes)
    changes = [len(space.mutate(parse("0"), Random(seed)).terms) for seed in range(500)]
    assert sum(changes) / 500 == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("step", [0.02, 0.1])
def test_step_sets_the_standard_deviation_of_a_change(step):
    space = RulesSpace(weights={"a": UNIT}, step=step)
    deltas = [get_weights(space.mutate(parse("0"), Random(seed))).get(("a",), 0) for seed in range(500)]
    assert (sum(delta**2 for delta in deltas) / 500) ** 0.5 == pytest.approx(2 * step, rel=0.1)


def test_overlapping_rules_are_rejected():
    with pytest.raises(ValidationError, match="shares a term"):
        RulesSpace(weights={"a - b": [0, 1], "b": [0, 1]})


def test_free_rewards_vary_in_size_within_their_limits():
    rewards = [reward for seed in range(20) for reward in sample_lineage(FREE, seed)]
    assert {len(reward.terms) for reward in rewards} >= {1, 2, 3}
    assert all(
        len(reward.terms) <= 3 and all(len(term) <= 2 for _, term in reward.terms) for reward in rewards
    )
    assert max(len(str(reward)) for reward in rewards) < 110
    assert set().union(*(reward.names for reward in rewards)) == {"x", "y", "t"}
    text = " ".join(map(str, rewards))
    assert "abs(x - y)" in text
    assert "(t > " in text
    assert "abs(t" not in text


def test_weight_vectors_and_rewards_convert_both_ways():
    space = RulesSpace(weights={"a": UNIT, "2*b - c": UNIT, "d": {"low": -1, "high": -1e-4, "log": True}})
    assert str(space.build_reward([0.0003, -0.5, 0])) == "-b + 0.5*c + 0.0003*a"
    assert space.extract_weights(parse("5*a - b + 0.5*c + other")) == [5, -0.5, 0]
    assert space.snap_weights([5, -0.5, 0]) == [1, -0.5, -1e-4]


FOREIGN_REWARD = parse("9*a + 7*x + 3 + sqrt(y) + (x > y) + abs(x + 1) + x*y*t + y*(x + t) + (2 < 1/x)")


def test_the_child_of_a_foreign_reward_belongs_to_a_rules_space():
    assert not RULES.contains_reward(FOREIGN_REWARD)
    assert all(RULES.contains_reward(RULES.mutate(FOREIGN_REWARD, Random(seed))) for seed in range(20))


def test_a_free_space_keeps_only_the_terms_of_a_foreign_reward_that_it_can_build():
    space = FREE.model_copy(update={"more_changes": 0})
    children = [space.mutate(FOREIGN_REWARD, Random(seed)) for seed in range(40)]
    assert all(len(child.terms) <= 2 and child.names <= {"x", "y", "t"} for child in children)
    assert any(get_weights(child).get(("x",)) == 1 for child in children)
