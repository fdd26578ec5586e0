"""Names on Dict and Tuple observations, in training and in exports."""

import runpy
import sys
from types import ModuleType

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text, Tuple

from evo.config.loading import load_search_config, read_search_config
from evo.errors import InputError
from evo.export.sources import render_reward_sources
from workers.environments.adapters.observation_names import resolve_names
from workers.environments.interface import NO_OPPONENT
from workers.plugins import Plugin
from workers.settings import SettingError

SCALAR, PAIR = Box(0, 1, (1,)), Box(0, 1, (2,))
SORTED = Dict({"speed": SCALAR, "position": PAIR, "fuel": SCALAR})
NESTED = Dict({"goal": Dict({"y": SCALAR, "x": SCALAR}), "agent": Dict({"x": SCALAR, "pose": PAIR})})
PLUGIN = Plugin(
    file="maze.py",
    text="""
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Text


class Maze(gymnasium.Env):
    action_space = Discrete(2)

    def __init__(self, has_mission=True):
        self.observation_space = Dict({
            "speed": Box(0, 8, (1,)),
            "room": Discrete(3, start=5),
            "cell": MultiDiscrete([2, 2]),
            "label": Text(3, charset="cba"),
            **({"mission": gymnasium.Space(dtype=str)} if has_mission else {}),
        })
        self.label = "a c!" if has_mission else "ac"

    def reset(self, *, seed=None, options=None):
        return self.observe(2, 5), {}

    def step(self, action):
        return self.observe(6, 7), 0.0, False, False, {}

    def observe(self, speed, room):
        speed, cell = np.float32([speed]), np.array([1, 0])
        return {"speed": speed, "room": room, "cell": cell, "label": self.label, "mission": "go"}
""",
)


def build_settings(**environment):
    return {
        "plugin": PLUGIN,
        "environment": {"name": "gymnasium", "make": "Maze", **environment},
        "goals": {"win": {"fitness": "score"}},
        "space": {"name": "fixed", "signals": ["reward"]},
    }


def step_training_env(config):
    names, envs = config.environment.describe().features, config.environment.open([NO_OPPONENT], 0)
    features = np.zeros((len(names), 1), np.float32)
    envs.step(np.zeros(1, np.int32), features, np.zeros(1, np.int32))
    return envs.observations[:, 0].tolist(), dict(zip(names, features[:, 0].tolist(), strict=True))


def step_exported_env(config, directory, monkeypatch):
    files = render_reward_sources(read_search_config(config.model_dump(mode="json")), "reward").files
    for name in ("plugin", "reward", "view"):
        path, module = directory / f"{name}.py", ModuleType(name)
        path.write_text(files[path.name])
        vars(module).update(runpy.run_path(path))
        monkeypatch.setitem(sys.modules, name, module)
    reward, view = sys.modules["reward"], sys.modules["view"]
    env = view.GymnasiumView(reward.GymnasiumReward(reward.make_game()))
    env.reset()
    observation, *_, info = env.step(0)
    return observation.tolist(), info["features"]


@pytest.mark.parametrize(
    ("space", "names", "expected"),
    [
        (SORTED, ["speed", "fuel"], {"speed": 3, "fuel": 0}),
        (SORTED, ["position"], {"position_0": 1, "position_1": 2}),
        (SORTED, ["position_1"], {"position_1": 2}),
        (SORTED, ["speed", "x", "y", "fuel"], {"speed": 3, "x": 1, "y": 2, "fuel": 0}),
        (SORTED, {"x": 1, "position": 2, "speed": 3}, {"x": 1, "position": 2, "speed": 3}),
        (NESTED, ["goal_x", "y", "pose_1"], {"goal_x": 3, "y": 4, "pose_1": 1}),
        (NESTED, ["agent"], {"agent_pose_0": 0, "agent_pose_1": 1, "agent_x": 2}),
        (Tuple([PAIR, SORTED]), ["a", "b", "speed"], {"a": 0, "b": 1, "speed": 5}),
        (Tuple([Discrete(2), SCALAR]), ["off", "on", "x"], {"off": 0, "on": 1, "x": 2}),
        (Dict(speed=SCALAR, position=PAIR), ["v", "x"], {"v": 0, "x": 1}),
        (Dict({"state": PAIR}), ["x"], {"x": 0}),
        (Dict({"x": SCALAR, "label": Text(4)}), ["x", "label"], {"x": 4}),
        (Dict({"x": SCALAR, "cell": MultiDiscrete([2, 3])}), ["cell_1", "x"], {"cell_1": 2, "x": 5}),
    ],
)
def test_names_resolve_to_flat_indices(space, names, expected):
    resolved = resolve_names(space, names if isinstance(names, dict) else dict.fromkeys(names))
    assert {name: entry.start for name, entry in resolved.items()} == expected


@pytest.mark.parametrize(
    ("space", "names", "message"),
    [
        (SORTED, dict.fromkeys("vxyf"), r'"v" is not a key.* fuel \(0\), position \(1 to 2\), speed \(3\)'),
        (SORTED, {"speed": 0}, "index 0 is outside it"),
        (NESTED, {"x": None}, "matches the keys agent.x and goal.x"),
        (Dict(speed=SCALAR, position=PAIR), {"x": None, "speed": None}, "ambiguous"),
        (Dict({"image": Box(0, 1, (20, 20))}), {"image": None}, "400 names.*as in image_0"),
    ],
)
def test_ambiguous_names_are_rejected(space, names, message):
    with pytest.raises(SettingError, match=message):
        resolve_names(space, names)


def test_an_error_names_the_setting():
    with pytest.raises(InputError, match=r"environment\.observations\.velocity: .*speed \(10\)"):
        load_search_config(build_settings(observations=["velocity"]))


def test_training_reloading_and_export_agree_on_keys_and_text(tmp_path, monkeypatch):
    config = load_search_config(build_settings(observations=["speed", "room", "cell", "label", "mission"]))
    observation, features = step_training_env(config)
    # cell, label ("a", unknown, "c" scaled from 0..3), room, speed
    assert observation == pytest.approx([0, 1, 1, 0, -1, 1, 1 / 3, 0, 0, 1, 0.5])
    expected = {"speed": 6, "previous_speed": 2, "room": 7, "previous_room": 5, "cell_0": 1, "cell_1": 0}
    assert expected.items() <= features.items()
    assert step_exported_env(config, tmp_path, monkeypatch) == (observation, features)

    stored = config.model_dump(mode="json")
    assert step_training_env(load_search_config(stored)) == (observation, features)
    del stored["environment"]["layout"]
    assert step_training_env(load_search_config(stored)) == (observation, features)


def test_a_version_1_layout_keeps_its_indices_and_text_encoding(tmp_path, monkeypatch):
    layout = {"observation_size": 11, "action_count": 2, "first_action": 0, "time_limit": None}
    config = load_search_config(
        build_settings(
            kwargs={"has_mission": False},
            observations={"speed": 1, "room": 9},
            layout={**layout, "opponents": [NO_OPPONENT]},
        )
    )
    observation, features = step_training_env(config)
    assert observation[4:7] == pytest.approx([1 / 3, -1, 1])
    assert (features["speed"], features["room"]) == (1, 1)
    assert step_exported_env(config, tmp_path, monkeypatch) == (observation, features)
