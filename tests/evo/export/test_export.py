import pickle
import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ale_py
import numpy as np
import pytest
from safetensors.numpy import save_file
from typer.testing import CliRunner

import evo
from evo.cli import app
from evo.config.components import UnresolvedPluginConfig
from evo.config.loading import load_search_config
from evo.export.api import export
from evo.export.plugin import prune_evo_dependencies
from evo.export.policy_loader import render_policy_loader
from evo.export.sources import render_reward_sources
from tests.workers.pong.reference.lockstep import dictate_moves
from workers.environments.interface import CONTINUES, STACK_DEPTH, Stack
from workers.environments.wrappers.time_aware import wrap_for_reward
from workers.formulas.evaluator import FormulaEvaluator
from workers.networks.backends import build_network
from workers.networks.interface import initialize_weights
from workers.pong import emulator
from workers.pong.names import FEATURES
from workers.seeds import derive_seed

INJECTION_NAME = '"""\nraise SystemExit #'
FIRST_SEED = derive_seed(0, 0, 0) % 2**31
EVERY_FEATURE = " + ".join(f"{0.01 * number:.2f}*{name}" for number, name in enumerate(FEATURES, 1))
TINY = {
    "learner": {"seats": 16, "steps_per_update": 16, "hidden": [16, 16], "replay": 2_048},
    "search": {"seeds": 1, "rungs": [{"steps": 1_024, "games": 1, "game_steps": 20}]},
    "finals": {"games": 1, "game_steps": 20, "checkpoints": 1},
}
PONG = {
    **TINY,
    "goals": {INJECTION_NAME: {"fitness": "moves", "opponents": ["self"]}},
    "space": {"name": "fixed", "signals": [f"{EVERY_FEATURE} - (ball_y < -0.3)*moved", "1 / in_play"]},
}
PLUGIN = '''"""A walk."""
import gymnasium
from workers.environments.adapters.interface import Step
from evo.spaces.interface import Space


class Unused(Space):
    pass


class Walk(gymnasium.Env):
    observation_space = gymnasium.spaces.Dict(
        position=gymnasium.spaces.Box(-50, 90, (1,)), side=gymnasium.spaces.Discrete(2)
    )
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def __init__(self, stride):
        self.stride = stride

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 1).astype("float32")
        return {"position": self.position, "side": 0}, {}

    def step(self, action):
        self.position += self.stride * action
        observation = {"position": self.position, "side": int(self.position[0] > 0)}
        return observation, 0.1, False, False, {"wind": action / 3}


class Noise(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 3, (20, 30, 3), "uint8")
    action_space = gymnasium.spaces.Discrete(3, start=2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(2)[0], {}

    def step(self, action):
        return self.np_random.integers(4, size=(20, 30, 3), dtype="uint8"), action, False, False, {}


def displacement(step: Step):
    return step.next_observation["position"][0] - step.observation["position"][0]
'''
WALK = {
    "environment": {
        "name": "gymnasium",
        "make": "Walk",
        "kwargs": {"stride": 0.7},
        "time_limit": 30,
        "observations": {"f": 0, "np": 2},
        "info": ["wind"],
        "functions": ["displacement"],
        "features": {"far": "abs(f) > 1", "further": "far * (f - previous_f)"},
    },
    "goals": {"best": {"fitness": "score"}},
    "space": {
        "name": "fixed",
        "signals": ["reward + further + np*wind - 2*displacement + truncated/timestep"],
    },
}
ROCK_PAPER_SCISSORS = {
    "environment": {
        "name": "pettingzoo",
        "id": "classic/rps-v2",
        "kwargs": {"max_cycles": 50},
        "time_limit": 30,
    },
    "goals": {"best": {"fitness": "score", "opponents": ["self"]}},
    "space": {"name": "fixed", "signals": ["reward + 0.3*(action == 1)*previous_x0 - x1 + truncated"]},
}


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def pong_run(tmp_path_factory):
    return evo.run(PONG, out=tmp_path_factory.mktemp("run"), serial=True, quiet=True)


def randomize_weights(weights):
    """Return random weights seeded by `weights`, since a barely trained policy has one constant action."""
    rng = np.random.default_rng(weights["0.bias"].view(np.uint32))
    layer_names = sorted(name for name in weights if not name.startswith("observation_"))
    samples = {name: rng.standard_normal(weights[name].shape, np.float32) for name in layer_names}
    return weights | {
        name: array / 10 if array.ndim == 1 else array - array.mean(1, keepdims=True)
        for name, array in samples.items()
    }


@pytest.fixture(autouse=True)
def random_policies(monkeypatch):
    load_weights = evo.Run.weights
    monkeypatch.setattr(
        evo.Run, "weights", lambda *args, **kwargs: randomize_weights(load_weights(*args, **kwargs))
    )


def run_isolated_consumer(directory, env_name, steps, seed):
    script = Path(__file__).with_name("isolated_consumer.py")
    process = subprocess.run(
        [sys.executable, "-I", script, directory, env_name, str(steps), str(seed)],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return pickle.loads((directory / "trajectory").read_bytes())


def assert_trajectory_matches(config, reward, weights, opponent, steps, warmup_steps=0):
    """Replay `steps` in evo's own env, and return each feature's total.

    The observations of the first `warmup_steps` steps may hold frames from before evo's first frame.
    """
    environment = wrap_for_reward(config.environment, reward)
    description, env = environment.describe(), environment.open([opponent], 0)
    num_envs, compute_rewards = len(steps[0]), FormulaEvaluator(reward, description.features)
    policy = config.learner.policy(description, weights, seats=num_envs, randomness=0, seed=0)
    features = np.zeros((len(description.features), num_envs), np.float32)
    (expected_actions, step_types), totals = np.zeros((2, num_envs), np.int32), 0
    for index, step in enumerate(steps):
        greedy_actions, actions, observations, rewards, feature_dicts, dones = zip(*step, strict=True)
        policy(env.observations, expected_actions)
        assert index < warmup_steps or expected_actions.tolist() == list(greedy_actions)
        env.step(np.array(actions, np.int32), features, step_types)
        assert compute_rewards(features[None])[0].tolist() == list(rewards)
        exported = [[values[name] for name in description.features] for values in feature_dicts]
        np.testing.assert_array_equal(np.float32(exported), features.T)
        assert index < warmup_steps or np.array_equal(observations, env.observations.T)
        assert (step_types != CONTINUES).tolist() == list(dones)
        totals += features[:, 0]
    assert len({slot[0] for step in steps for slot in step}) > 1, "the greedy action is constant"
    return dict(zip(description.features, totals, strict=True))


def test_export_matches_training_on_ale_pong(pong_run, tmp_path, monkeypatch):
    result = export(pong_run, INJECTION_NAME, out=tmp_path, seed=1)
    trajectory = run_isolated_consumer(tmp_path, "ALE/Pong-v5", 600, seed=5)

    class StickyEmulator(ale_py.ALEInterface):
        """Samples the same sticky actions as the reference environment did."""

        def loadROM(self, path):  # noqa: N802
            self.setFloat("repeat_action_probability", 0.25)
            self.setInt("random_seed", np.int32(trajectory["info"]["seeds"][1]))
            super().loadROM(path)

    monkeypatch.setattr(ale_py, "ALEInterface", StickyEmulator)
    # Bypass the emulator pool, since this emulator has non-default settings.
    monkeypatch.setattr(emulator, "_take", lambda has_robot: emulator._OnePlayer())
    monkeypatch.setattr(emulator, "_release_emulators", lambda emulators: None)
    dictate_moves(monkeypatch)
    atari_config, weights = (
        load_search_config(PONG, {"environment.backend": "atari"}),
        pong_run.weights(INJECTION_NAME, seed=1),
    )
    totals = assert_trajectory_matches(atari_config, result.reward, weights, "robot", trajectory["steps"][1:])
    assert min(totals["hit"], totals["other_hit"], totals["lost"]) > 0


def test_export_matches_training_on_pettingzoo_pong(pong_run, tmp_path, monkeypatch):
    result = export(pong_run.path, INJECTION_NAME, out=tmp_path)
    trajectory = run_isolated_consumer(tmp_path, "pong_v3", 600, seed=0)
    dictate_moves(monkeypatch, iter(trajectory["frames"]))
    atari_config, weights = (
        load_search_config(PONG, {"environment.backend": "atari"}),
        pong_run.weights(INJECTION_NAME),
    )
    totals = assert_trajectory_matches(atari_config, result.reward, weights, "self", trajectory["steps"][1:])
    assert min(totals["hit"], totals["other_hit"], totals["lost"], totals["won"]) > 0


@pytest.mark.parametrize(("config", "opponent"), [(WALK, "none"), (ROCK_PAPER_SCISSORS, "self")])
def test_export_matches_training_on_external_environment(config, opponent, tmp_path):
    (tmp_path / "walk.py").write_text(PLUGIN)
    plugin = {"plugin": str(tmp_path / "walk.py")} if config is WALK else {}
    run = evo.run({**TINY, **config, **plugin}, out=tmp_path / "run", serial=True, quiet=True)
    result = export(run, "best", out=tmp_path / "out")
    steps = run_isolated_consumer(result.path, "make_game", 30, FIRST_SEED)["steps"]
    totals = assert_trajectory_matches(
        run.load_executable_config(), result.reward, run.weights("best"), opponent, steps
    )
    assert totals["truncated"] == 1


@pytest.mark.parametrize("env_name", ["pong_v3", "make_game"])
def test_export_matches_training_with_pixels(env_name, tmp_path, monkeypatch):
    (tmp_path / "walk.py").write_text(PLUGIN)
    noise = {"name": "gymnasium", "make": "Noise", "pixels": True, "frame_size": 36}
    settings = {**WALK, "plugin": str(tmp_path / "walk.py"), "environment": noise}
    settings, reward = (settings, "reward / timestep") if env_name == "make_game" else (PONG, "hit")
    overrides = {"environment.pixels": True, "learner": {"network": "nature", "hidden": [8]}}
    config = load_search_config(settings, overrides | {"space.signals": [reward]})
    description = wrap_for_reward(config.environment, reward).describe()
    weights = randomize_weights(
        initialize_weights(config.learner.get_layer_sizes(description), 0, description.stack)
    )
    sources = render_reward_sources(config, reward).files | {
        "policy.py": render_policy_loader(weights, config, reward)
    }
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    save_file(weights, tmp_path / "policy.safetensors")
    trajectory = run_isolated_consumer(tmp_path, env_name, 40, FIRST_SEED)
    if env_name == "make_game":
        assert_trajectory_matches(config, reward, weights, "none", trajectory["steps"])
    else:
        dictate_moves(monkeypatch, iter(trajectory["frames"]))
        assert_trajectory_matches(
            config, reward, weights, "self", trajectory["steps"][1:], warmup_steps=STACK_DEPTH
        )


def test_pixel_policy_of_plugin_environment_loads(tmp_path):
    stack = Stack(36)
    weights = randomize_weights(initialize_weights((stack.entries, 8, 3), 0, stack))
    save_file(weights, tmp_path / "policy.safetensors")
    read_only_config = SimpleNamespace(environment=UnresolvedPluginConfig(name="custom"), learner=None)
    (tmp_path / "policy.py").write_text(render_policy_loader(weights, read_only_config, "0"))
    policy = runpy.run_path(tmp_path / "policy.py")["load_policy"](randomness=0)
    observations = np.random.default_rng(0).uniform(-1, 1, (stack.entries, 20)).astype(np.float32)
    values = np.zeros((3, 20), np.float32)
    build_network("nature", weights).forward(observations, values)
    assert [policy(observation) for observation in observations.T] == values.argmax(axis=0).tolist()


def test_feature_that_depends_on_evo_is_rejected(tmp_path):
    (tmp_path / "walk.py").write_text(PLUGIN.replace("return step.next", "return bool(Space) * step.next"))
    config = load_search_config({**WALK, "plugin": str(tmp_path / "walk.py")})
    with pytest.raises(evo.InputError, match="displacement depends on evo"):
        render_reward_sources(config, "reward")


def test_pruning_removes_transitive_dependencies_on_evo():
    text, removed_names, _ = prune_evo_dependencies(
        PLUGIN + "\nDEFAULT = Unused()\n@cache\ndef late():\n    import evo\n"
    )
    assert removed_names == {"Step", "Space", "Unused", "DEFAULT", "late"}
    assert "@cache" not in text
    assert text.startswith('"""A walk."""\nfrom __future__')


def test_pruning_ignores_locals_and_names_bound_in_main_block():
    independent = """
limit = 3
def far(step, evo=None):
    Space = goal = limit
    return [Space + goal for Step in step]
"""
    dependent = """
from evo.spaces.interface import Space
class Late:
    def build(self):
        return lambda: Space()
if __name__ == "__main__":
    import evo
    for goal in evo.run("smoke").goals:
        limit = goal
"""
    text, removed_names, removed_statements = prune_evo_dependencies(independent + dependent)
    assert text == "from __future__ import annotations\n\n" + independent
    assert removed_names == {"Space", "Late"}
    assert removed_statements[1:] == ["line 8: class Late:", 'line 11: if __name__ == "__main__":']


def test_run_time_limit_replaces_that_of_plugin_factory(tmp_path, monkeypatch):
    source = "import gymnasium\nimport evo\ndef car():\n    return gymnasium.make('MountainCar-v0')\n"
    (tmp_path / "car.py").write_text(source)
    environment = {"name": "gymnasium", "make": "car", "time_limit": 300}
    settings = {**WALK, "plugin": str(tmp_path / "car.py"), "environment": environment}
    sources = render_reward_sources(
        load_search_config(settings, {"space.signals": ["reward"]}), "reward + 5*truncated"
    )
    assert sources.notes[0].endswith("which depend on evo:\n  line 2: import evo")
    for name, text in sources.files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setitem(sys.modules, "plugin", SimpleNamespace(**runpy.run_path(tmp_path / "plugin.py")))
    exported = runpy.run_path(tmp_path / "reward.py")
    env = exported["GymnasiumReward"](exported["make_game"]())
    env.reset(seed=0)
    assert [env.step(1)[1] for _ in range(300)] == [-1] * 299 + [4]


def test_candidate_without_finals_exports_no_policy(pong_run, tmp_path):
    (eliminated,) = (record for record in pong_run.candidates if record["state"] != "survivor")
    result = invoke_cli("export", pong_run.path, eliminated["id"], "--out", tmp_path / "new")
    assert "No policy" in result.stdout
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == ["reward.py", "view.py"]
    assert eliminated["reward"] in (tmp_path / "new" / "reward.py").read_text()


def test_invalid_arguments_exit_with_2_and_write_nothing(pong_run, tmp_path):
    (tmp_path / "reward.py").write_text("custom")
    for arguments, message in [
        (["c0", "--out", tmp_path], "already in use"),
        (["c0", "--out", tmp_path / "reward.py" / "below"], "Cannot write"),
        (["c0", "--out", "~no-such-user/new"], "unknown user"),
        (["c9", "--out", tmp_path / "new"], "unknown candidate"),
        (["c0", "--out", tmp_path / "new", "--seed=5"], "from 0 to 4"),
    ]:
        result = invoke_cli("export", pong_run.path, *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert message in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["custom"]


def test_documented_examples_run(pong_run, tmp_path):
    pytest.importorskip("stable_baselines3")
    export(pong_run, INJECTION_NAME, out=tmp_path)
    markdown = (Path(__file__).parents[3] / "docs" / "export.md").read_text("utf-8")
    training, two_players, *_ = re.findall(r"```python\n(.*?)```", markdown, re.DOTALL)
    short_training = training.replace("150_000, 3", "200, 1").replace("make_env, 8", "make_env, 1")
    (tmp_path / "train.py").write_text(short_training + two_players)
    process = subprocess.run([sys.executable, "-E", tmp_path / "train.py"], capture_output=True, text=True)
    assert re.fullmatch(r"SB3: \[-\d+\.0\]\nevo: \[-\d+\.0\]\n", process.stdout), process.stderr
