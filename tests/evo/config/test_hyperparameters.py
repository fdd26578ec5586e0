"""`space.hyperparameters` and `space.initial`, as a config gives them."""

from random import Random

import pytest

from evo import InputError
from evo.config.loading import load_new_config, load_search_config, read_search_config
from evo.spaces.candidate import CandidateSpec

SETTINGS = {
    "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}},
    "space": {"weights": {"won": [0, 1], "lost": [-1, 0]}},
    "search": {"population": 8},
}
YAML = """\
goals: {win: {fitness: margin, opponents: [robot], training: [self]}}
learner: %s
space:
  weights: {won: [1]}
  hyperparameters:
    discount: [0.9, 0.99]
    %s
"""
PLUGIN = """
from typing import Literal

from evo.spaces.interface import Space
from workers.formulas.parsing import parse
from workers.learners.dqn.settings import DQN


def train(make_env, *, hyperparameters, total_timesteps, seed):
    pass


class Tuned(DQN):
    name: Literal["tuned"] = "tuned"
    depth: int | None = None
    scale: float = 1


class Halving(Space):
    name: Literal["halving"] = "halving"

    def check(self, description):
        pass

    def sample(self, random):
        return parse("won")

    def mutate(self, parent, random):
        ((weight, _),) = parent.terms
        return parse(f"{weight / 2}*won")


class OwnInitial(Halving):
    name: Literal["own"] = "own"
    initial: float = 0.5
"""


@pytest.fixture
def plugin_settings(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    return SETTINGS | {"plugin": str(tmp_path / "mine.py")}


def load_with_hyperparameters(hyperparameters, settings=SETTINGS, learner="dqn"):
    return load_search_config(settings | {"learner": learner}, {"space.hyperparameters": hyperparameters})


def sample_learners(config, count=40):
    space, random = config.build_hyperparameter_space(), Random(0)
    return [config.resolve_learner(CandidateSpec("won", space.sample_values(random))) for _ in range(count)]


@pytest.mark.parametrize(
    ("learner", "entry", "message"),
    [
        (
            "dqn",
            "learning_rat: [0.1]",
            'unknown dqn hyperparameter "learning_rat". Did you mean "learning_rate"',
        ),
        ("dqn", "name: [dqn, ppo]", "cannot be searched"),
        ("ppo", "network: [torch]", "cannot be searched"),
        ("dqn", "learning_rate: {low: 0, high: 0.1}", "rejects learning_rate=0.0: must be greater than 0"),
        ("dqn", "hidden: [[32], [64, 0]]", "rejects hidden=[64, 0]: must be greater than or equal to 1"),
        ("dqn", "hidden: [32, 64]", "rejects hidden=32: must be a list"),
        ("dqn", "batch: {low: 1.5, high: 8}", "must be a whole number"),
        ("dqn", "seats: [16, 17]", "rejects seats=17"),
        ("dqn", "batch: 64", "A fixed value belongs under learner"),
        ("dqn", "batch: []", "at least 1 item"),
        ("dqn", "weight_decay: [0, .nan]", "finite"),
        ("dqn", "weight_decay: {low: .nan, high: 1}", "finite"),
        ("dqn", "weight_decay: {low: 0, high: 1, log: true}", "a log range must have one sign"),
        ("dqn", "weight_decay: {low: 1, high: 1}", "low must be less than high"),
        ("dqn", "weight_decay: {low: 0, hihg: 1}", 'Did you mean "high"'),
    ],
)
def test_an_invalid_hyperparameter_is_reported_at_its_line(tmp_path, learner, entry, message):
    (tmp_path / "search.yaml").write_text(YAML % (learner, entry))
    with pytest.raises(InputError) as error:
        load_new_config(tmp_path / "search.yaml")
    assert f"search.yaml, line 7: space.hyperparameters.{entry.partition(':')[0]}" in str(error.value)
    assert message in str(error.value)


def test_an_invalid_combination_names_only_its_causes():
    hyperparameters = {"discount": [0.9], "batch": [16, 64], "fragment": [4, 8]}
    with pytest.raises(
        InputError, match=r"\.batch: the learner rejects batch=64, fragment=4: batch: .*\(32\)"
    ):
        load_with_hyperparameters(hyperparameters, learner={"name": "rllib-ppo", "seats": 8, "batch": 16})


def test_an_invalid_choice_is_found_among_too_many_combinations_to_enumerate():
    hyperparameters = {name: list(range(1, 101)) for name in ("batch", "target_period", "replay")}
    with pytest.raises(InputError, match="rejects n_steps=101:"):
        load_with_hyperparameters(hyperparameters | {"n_steps": list(range(2, 102))})


def test_invalid_values_between_valid_bounds_are_never_sampled():
    self_play = SETTINGS | {"goals": {"win": {**SETTINGS["goals"]["win"], "training": ["self"]}}}
    config = load_with_hyperparameters({"seats": {"low": 2, "high": 6}}, self_play)
    assert {learner.seats for learner in sample_learners(config)} == {2, 4, 6}


def test_a_range_is_integer_if_the_field_of_the_learner_is(plugin_settings):
    ranges = {name: {"low": 1, "high": 3} for name in ("batch", "depth", "scale")}
    config = load_with_hyperparameters(ranges, plugin_settings, "tuned")
    learners = sample_learners(config)
    assert {learner.batch for learner in learners} == {learner.depth for learner in learners} == {1, 2, 3}
    assert len({learner.scale for learner in learners}) > 20
    stored = config.model_dump(mode="json")
    assert read_search_config(stored).space == load_search_config(stored).space == config.space


def test_a_training_function_receives_searched_and_fixed_values(plugin_settings):
    learner = {"name": "function", "train": "train", "hyperparameters": {"verbose": 0, "clip": 0.5}}
    hyperparameters = {
        "name": [{"pi": [8]}],
        "n_epochs": {"low": 1, "high": 3},
        "gamma": {"low": 0, "high": 1},
        "clip": {"low": 0, "high": 5},
        "norm": {"low": 0, "high": 5, "integer": False},
    }
    (resolved,) = sample_learners(load_with_hyperparameters(hyperparameters, plugin_settings, learner), 1)
    types = {"verbose": int, "name": dict, "n_epochs": int, "gamma": float, "clip": float, "norm": float}
    assert {name: type(value) for name, value in resolved.hyperparameters.items()} == types


@pytest.mark.parametrize(
    ("child", "expected"),
    [
        ({"learning_rate": 0.01, "discount": 1}, True),
        ({"hidden": [64, 64]}, True),
        ({"hidden": [32]}, False),
        ({"norm_obs": True}, False),
        ({"replay": 1024}, False),
    ],
)
def test_a_warm_start_needs_equal_shapes(child, expected):
    config = load_search_config(SETTINGS)
    assert config.can_warm_start(CandidateSpec("won"), CandidateSpec("hit", child)) is expected


def test_the_maximum_cost_covers_every_choice():
    config = load_with_hyperparameters({"hidden": [[8], [100], [4]], "seats": {"low": 2, "high": 300}})
    assert config.compute_max_cost(lambda learner: learner.hidden[0] * learner.seats) == 30_000
    assert config.compute_max_cost(lambda learner: learner.hidden[0] / learner.seats) == 50
    assert config.compute_max_cost(lambda learner: len(learner.hidden)) == 2, "that of `learner` itself"


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({}, 4),
        ({"initial": None, "hyperparameters": None}, 4),
        ({"initial": ["won - lost", "hit", "2*won", "hit"]}, 6),
        ({"hyperparameters": {"batch": [16, 32, 64]}}, 12),
        ({"hyperparameters": {"batch": [16, 32, 64]}, "initial": ["won"]}, 13),
        ({"hyperparameters": {"discount": {"low": 0.9, "high": 1}}}, 28),
    ],
)
def test_the_candidate_count_includes_hyperparameters_and_initial_rewards(space, expected):
    config = load_search_config(SETTINGS | {"space": SETTINGS["space"] | space})
    assert config.count_candidates(mutations=20) == expected
    assert min(len({*config.iterate_specs(), *config.space.list_initial_specs()}), 28) == expected


def test_a_fixed_space_with_hyperparameters_tries_every_signal():
    signals = [f"{weight}*won" for weight in range(2, 12)]
    space = {"name": "fixed", "signals": signals, "hyperparameters": {"batch": [16, 32]}}
    config = load_search_config(SETTINGS | {"space": space})
    assert [spec.reward for spec in config.space.list_initial_specs()] == signals
    assert [config.count_candidates(mutations) for mutations in (0, 10, 100)] == [10, 18, 30]


def test_an_initial_reward_is_checked_against_the_features():
    with pytest.raises(InputError, match=r'initial\.1: unknown feature "lots"\. Did you mean "lost"'):
        load_search_config(SETTINGS, {"space.initial": ["won", "won - lots"]})


def test_a_plugin_space_has_the_shared_keys_and_must_mutate_its_initial_rewards(plugin_settings):
    space = {"name": "halving", "initial": ["2*hit"], "hyperparameters": {"batch": {"low": 1, "high": 2}}}
    config = load_search_config(plugin_settings | {"space": space})
    assert config.space.list_initial_specs() == [CandidateSpec("2*hit")]
    assert {learner.batch for learner in sample_learners(config)} == {1, 2}
    with pytest.raises(InputError, match='cannot mutate the initial reward "won - lost"'):
        load_search_config(plugin_settings | {"space": space | {"initial": ["won - lost"]}})


def test_a_plugin_space_keeps_its_own_setting_named_initial(plugin_settings):
    space = load_search_config(plugin_settings | {"space": {"name": "own", "initial": 2}}).space
    assert (space.initial, space.list_initial_specs()) == (2, [])
