"""A plug-in's own feedback learner."""

import pickle
import re
from pathlib import Path

import pytest

import evo
from evo.config.loading import load_search_config
from workers.plugins import Plugin

DOC_PATH = Path(__file__).parents[3] / "docs" / "feedback.md"
(PLUGIN_SOURCE,) = re.findall(r"```python\n(.*?)```", DOC_PATH.read_text("utf-8"), re.DOTALL)
SEARCH = {
    "plugin": Plugin(file="positive.py", text=PLUGIN_SOURCE),
    "environment": {"name": "gymnasium", "id": "CartPole-v1"},
    "learner": {"name": "positive", "learning_rate": 0.1},
    "goals": {"right": {"fitness": "rightward / steps"}},
    "space": {"name": "fixed", "signals": ["action", "1 - action"]},
    "search": {"seeds": 1, "rungs": [{"steps": 40, "games": 2, "game_steps": 20}], "job_steps": 20},
    "finals": {"max_seeds": 5, "games": 2, "game_steps": 20, "checkpoints": 1},
}
METRICS = {"environment.metrics": {"rightward": "action"}}


def test_search_selects_the_reward_that_trains_a_plugin_learner(tmp_path):
    goal = evo.run(SEARCH, out=tmp_path, overrides=METRICS, serial=True, quiet=True).goals["right"]
    (best,) = goal["survivors"]
    assert best["reward"] == "action"
    assert best["mean"] > 0.9 > goal["controls"]["zero"]["mean"]


def test_pickled_settings_include_the_learner_class():
    pickled = pickle.dumps(load_search_config(SEARCH, METRICS).learner)
    Plugin(file="other.py", text="").load()
    assert pickle.loads(pickled).learner_class().__name__ == "PositiveLearner"


def test_settings_without_learner_class_are_rejected():
    plugin = Plugin(file="positive.py", text=PLUGIN_SOURCE.replace("def learner_class", "def learner"))
    with pytest.raises(evo.InputError, match="class Positive must define learner_class"):
        load_search_config(SEARCH | {"plugin": plugin}, METRICS)


def test_study_with_a_plugin_learner_opens_without_loading_the_plugin(tmp_path, monkeypatch):
    study = {
        "plugin": SEARCH["plugin"],
        "environment": SEARCH["environment"],
        "trainer": {"feedback": "action"},
        "learners": {
            "tamer": {},
            "mine": {"name": "positive", "learning_rate": 0.2, "trainer": {"rate": 0.5}},
        },
        "study": {"trials": 2, "steps": 80, "games": 2, "fitness": "rightward / steps"},
    }
    evo.run(study, out=tmp_path / "run", overrides=METRICS, serial=True, quiet=True)
    monkeypatch.delattr(Plugin, "load")
    result = evo.open_run(tmp_path / "run").learner("mine")
    assert (result["name"], result["trainer"]) == ("positive", "simulated: 50% of steps, instant")
    assert result["mean"] > 0.9
    assert "mine" in evo.report(tmp_path / "run").read_text("utf-8")
