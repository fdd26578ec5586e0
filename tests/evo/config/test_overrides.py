import pytest

from evo import InputError
from evo.config.loading import load_config

SEARCH = {
    "goals": {"win": {"fitness": "margin", "opponents": ["robot"]}},
    "space": {"name": "fixed", "signals": ["won"]},
}
PLUGIN_SOURCE = """
from typing import Literal
from workers.learners.dqn.settings import DQN

class Deep(DQN):
    name: Literal["deep"] = "deep"
    hidden: tuple[int, ...] = (1, 2, 3)
"""


@pytest.mark.parametrize(
    ("search", "expected_steps"),
    [
        ({}, [250_000, 500_000, 3_000_000]),
        ({"rungs": [10, 20]}, [10, 500_000]),
        ({"rungs": (10, {"steps": 20})}, [10, 500_000]),
        ({"rungs": [10, 5]}, [10, 500_000]),
    ],
    ids=["default", "bare numbers", "tuple", "invalid until overridden"],
)
def test_an_override_reaches_one_rung(search, expected_steps):
    overrides = {"search.rungs.1.steps": 5e5, "search.rungs.0.games": 3}
    rungs = load_config(SEARCH | {"search": search}, overrides).search.rungs
    assert [rung.steps for rung in rungs] == expected_steps
    assert [rung.games for rung in rungs[:2]] == [3, 8]


@pytest.mark.parametrize(
    ("settings", "expected_hidden"),
    [
        ({}, (7, 64)),
        ({"learner": None}, (7, 64)),
        ({"learner": "dqn"}, (7, 64)),
        ({"learner": {"network": "nature"}, "environment": {"pixels": True}}, (7,)),
    ],
)
def test_an_override_reaches_the_default_of_the_selected_learner(settings, expected_hidden):
    assert load_config(SEARCH | settings, {"learner.hidden.0": 7}).learner.hidden == expected_hidden


def test_an_override_reaches_the_default_of_a_plugin_class(tmp_path):
    (tmp_path / "deep.py").write_text(PLUGIN_SOURCE)
    overrides = {"learner": "deep", "learner.hidden.2": 7, "plugin": tmp_path / "deep.py"}
    assert load_config(SEARCH, overrides).learner.hidden == (1, 2, 7)


@pytest.mark.parametrize(
    ("trainer", "expected_low"), [({}, 0), ({"delay": 0.1}, 0.1), ({"delay": [0.2, 1]}, 0.2)]
)
def test_an_override_reaches_the_shorthands_of_a_study(trainer, expected_low):
    study = {
        "environment": "pong",
        "trainer": {"feedback": "hit", **trainer},
        "learners": ["tamer", "coach"],
        "study": {"opponent": "robot", "fitness": "margin"},
    }
    overrides = {"environment.sticky": 0.5, "trainer.delay.high": 2, "learners.coach.learning_rate": 0.125}
    config = load_config(study, overrides)
    assert (config.trainer.delay.low, config.trainer.delay.high) == (expected_low, 2)
    assert list(config.learners) == ["tamer", "coach"]
    assert (config.environment.sticky, config.learners["coach"].learning_rate) == (0.5, 0.125)


def test_an_index_beyond_a_default_list_is_rejected():
    with pytest.raises(InputError, match=r'^--set search\.rungs\.3\.steps: there is no "3"'):
        load_config(SEARCH, {"search.rungs.3.steps": 5e6})
