"""Exports of array actions, masks, vector rewards and PPO's policy, and of the standard reward."""

import importlib
import json
import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import evo
from evo.config.loading import load_search_config
from evo.export.policy_loader import render_policy_loader
from evo.export.sources import render_reward_sources
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.formulas.evaluator import FormulaEvaluator
from workers.networks.interface import initialize_weights
from workers.seeds import derive_seed

PLUGIN = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

SPACES = {
    "box": Box(np.float32([[-0.5], [-np.inf]]), np.float32([[0.25], [np.inf]])),
    "discrete": Discrete(4, start=-1),
    "multi_discrete": MultiDiscrete([2, 3], start=[1, -1]),
    "multi_binary": MultiBinary(2),
}


class Drift(gymnasium.Env):
    observation_space = Box(-9, 9, (3,))

    def __init__(self, kind):
        self.kind, self.action_space = kind, SPACES[kind]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe()

    def step(self, action):
        assert action in self.action_space
        assert self.kind != "discrete" or self.mask[action + 1] or not self.mask.any()
        observation, info = self.observe()
        return observation, np.array([np.sum(action), 0.1]), False, False, info

    def observe(self):
        observation = self.np_random.uniform(-9, 9, 3).astype(np.float32)
        self.mask = self.np_random.random(5 if self.kind == "multi_discrete" else 4) < 0.7
        parts = {"parts": {"gust": observation[:1]}} if observation[0] > 0 else {}
        return observation, {"action_mask": self.mask, **parts}
"""
REWARD = "reward_0 - 2*reward_1 + gust + 0.01*timestep"
MODULES = ("plugin", "reward", "view", "policy")


@pytest.fixture
def import_export(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: SimpleNamespace(**{name: importlib.import_module(name) for name in MODULES})
    for name in MODULES:
        sys.modules.pop(name, None)


def export_random_policy(directory, kind, learner="ppo"):
    (directory / "drift.py").write_text(PLUGIN)
    environment = {"name": "gymnasium", "make": "Drift", "kwargs": {"kind": kind}, "time_limit": 40}
    config = load_search_config(
        {
            "plugin": str(directory / "drift.py"),
            "environment": environment | {"info": {"gust": "parts.gust"}},
            "learner": {"name": learner, "hidden": [16], "norm_obs": True},
            "goals": {"best": {"fitness": "score"}},
            "space": {"name": "fixed", "signals": [REWARD]},
        }
    )
    description, rng = wrap_for_reward(config.environment, REWARD).describe(), np.random.default_rng(0)
    size = description.observation_size
    layers = initialize_weights((size, 16, description.action_spec.output_size), 0)
    shapes = {name: array.shape for name, array in layers.items()}
    shapes |= {"observation_mean": size, "observation_scale": size}
    weights = {name: rng.standard_normal(shape, np.float32) / 2 for name, shape in shapes.items()}
    weights["observation_clip"] = np.float32([0.4])
    sources = render_reward_sources(config, REWARD).files
    for name, text in (sources | {"policy.py": render_policy_loader(weights, config, REWARD)}).items():
        (directory / name).write_text(text)
    save_file(weights, directory / "policy.safetensors")
    return config, weights


@pytest.mark.parametrize(
    ("learner", "kind"),
    [("dqn", "discrete"), *(("ppo", kind) for kind in ("box", "discrete", "multi_discrete", "multi_binary"))],
)
def test_exported_wrappers_and_policy_match_training(tmp_path, import_export, learner, kind):
    config, weights = export_random_policy(tmp_path, kind, learner)
    exported, environment = import_export(), wrap_for_reward(config.environment, REWARD)
    description, env = environment.describe(), environment.open(["none"], 0)
    spec, rng = description.action_spec, np.random.default_rng(0)
    policy = config.learner.policy(description, weights, seats=1, randomness=0, seed=0)
    compute_rewards = FormulaEvaluator(REWARD, description.features)
    exported_env = exported.view.GymnasiumView(exported.reward.GymnasiumReward(exported.reward.make_game()))
    greedy_policy, random_policy = (exported.policy.load_policy(randomness=p, seed=0) for p in (0, 1))
    features, step_types = np.zeros((len(description.features), 1), np.float32), np.zeros(1, np.int32)
    greedy_actions = spec.allocate_batch(1, (40,))

    observation, _ = exported_env.reset(seed=derive_seed(0, 0, 0) % 2**31)
    for expected_action in greedy_actions:
        np.testing.assert_array_equal(observation, env.observations[:, 0], strict=True)
        policy(env.observations, expected_action)
        np.testing.assert_allclose(greedy_policy(observation), expected_action[..., 0], atol=1e-4)
        random_action = random_policy(observation)
        assert random_action in exported_env.action_space
        if kind == "discrete":
            assert exported_env.action_masks()[random_action]
        # These ignore the mask, and exceed the bounds of a box.
        actions = spec.sample_batch(rng, 1) * (2 if kind == "box" else 1)
        env.step(actions, features, step_types)
        observation, reward, _, truncated, info = exported_env.step(actions[..., 0])
        assert info["features"] == dict(zip(description.features, features[:, 0].tolist(), strict=True))
        assert reward == compute_rewards(features[None]).item()
    assert truncated
    assert len(np.unique(greedy_actions, axis=0)) > 2


@pytest.mark.parametrize("kind", ["box", "discrete", "multi_discrete", "multi_binary"])
def test_stable_baselines3_trains_on_the_exported_wrappers(tmp_path, import_export, kind):
    stable_baselines3 = pytest.importorskip("stable_baselines3")
    export_random_policy(tmp_path, kind)
    exported = import_export()
    env = exported.view.GymnasiumView(exported.reward.GymnasiumReward(exported.reward.make_game()))
    model = stable_baselines3.PPO("MlpPolicy", env, n_steps=48, batch_size=48, n_epochs=1, device="cpu")
    assert [episode["l"] for episode in model.learn(48).ep_info_buffer] == [40]


def test_the_standard_reward_is_exported_with_its_policy(tmp_path):
    goals = {
        "long": {"fitness": "steps", "standard": "reward"},
        "short": {"fitness": "-steps", "standard": "-reward"},
        "plain": {"fitness": "score"},
    }
    config = {
        "environment": {"name": "gymnasium", "id": "CartPole-v1"},
        "learner": {"name": "dqn", "seats": 8, "hidden": [16], "replay": 512, "steps_per_update": 16},
        "goals": goals,
        "space": {"name": "fixed", "signals": ["-reward"]},
        "search": {"seeds": 1, "rungs": [{"steps": 512, "games": 1, "game_steps": 20}]},
        "finals": {"games": 1, "game_steps": 20, "checkpoints": 1},
    }
    run = evo.run(config, out=tmp_path / "run", serial=True, quiet=True)
    result = evo.export(run, "standard", goal="short", seed=1, out=tmp_path / "short")
    assert (result.id, result.reward) == ("standard", "-reward")
    # The survivor has the same reward, so it shares the standard's learners.
    np.testing.assert_equal(load_file(result.path / "policy.safetensors"), run.weights("short", seed=1))
    assert evo.export(run, "standard", goal="long", out=tmp_path / "long").reward == "reward"
    for goal, message in [(None, "one of: long, short"), ("plain", "no standard"), ("lnog", "unknown goal")]:
        with pytest.raises(evo.InputError, match=message):
            evo.export(run, "standard", goal=goal, out=tmp_path / "new")


def test_a_candidate_is_exported_with_its_own_hyperparameters(tmp_path):
    config = {
        "environment": {"name": "gymnasium", "id": "CartPole-v1"},
        "learner": {"name": "ppo", "activation_fn": "tanh", "hidden": [16]},
        "goals": {"long": {"fitness": "steps"}},
        "space": {
            "weights": {"reward": [1]},
            "hyperparameters": {"activation_fn": ["relu"], "hidden": [[8]]},
        },
        "search": {"seeds": 1, "rungs": [{"steps": 256, "games": 1, "game_steps": 20}]},
        "finals": {"games": 1, "game_steps": 20, "checkpoints": 1},
    }
    run = evo.run(config, out=tmp_path / "run", serial=True, quiet=True)
    result = evo.export(run, "long", out=tmp_path / "out")
    stored = json.loads((result.path / "hyperparameters.json").read_text())
    assert stored == result.hyperparameters == {"activation_fn": "relu", "hidden": [8]}
    assert runpy.run_path(result.path / "policy.py")["ACTIVATION"] == "relu"
    assert load_file(result.path / "policy.safetensors")["0.weight"].shape == (8, 4)


OWN_PROJECT = {
    "task.py": """
import gymnasium
from parts.limits import LIMIT
from reward import BONUS

def make():
    return gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda _: BONUS + LIMIT)

def train(make_env, **options):
    return lambda observation: 0
""",
    "reward.py": "BONUS = 5\n",
    "parts/__init__.py": "",
    "parts/limits.py": "LIMIT = 2\n",
}


def test_the_files_of_a_plugin_are_exported_under_their_own_names(tmp_path):
    (tmp_path / "parts").mkdir()
    for name, text in OWN_PROJECT.items():
        (tmp_path / name).write_text(text)
    config = {
        "plugin": str(tmp_path / "task.py"),
        "environment": {"name": "gymnasium", "make": "make"},
        "learner": {"name": "function", "train": "train"},
        "goals": {"best": {"fitness": "score"}},
        "space": {"name": "fixed", "signals": ["2*reward"]},
        "search": {"seeds": 1, "rungs": [{"steps": 16, "games": 1, "game_steps": 5}]},
        "finals": {"games": 1, "game_steps": 5, "checkpoints": 1},
    }
    run = evo.run(config, out=tmp_path / "run", serial=True, quiet=True)
    result = evo.export(run, "best", out=tmp_path / "out")
    assert sorted(result.files) == sorted([*OWN_PROJECT, "evo_reward.py", "view.py"])
    assert any(note.startswith("No policy") for note in result.notes)
    script = (
        "import evo_reward, view\n"
        "env = view.GymnasiumView(evo_reward.GymnasiumReward(evo_reward.make_game()))\n"
        "env.reset(); print(env.step(0)[1])"
    )
    command = [sys.executable, "-E", "-c", script]
    process = subprocess.run(command, cwd=result.path, capture_output=True, text=True)
    assert process.stdout == "14.0\n", process.stderr
