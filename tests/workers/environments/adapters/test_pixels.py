"""Image observations, and the setting `info`."""

import numpy as np
import pytest
from safetensors.numpy import load, save

from evo.config.loading import load_search_config
from evo.errors import InputError
from workers.environments.adapters.settings import Gymnasium
from workers.environments.interface import NO_OPPONENT
from workers.environments.wrappers.frame_stack import denormalize_pixels
from workers.plugins import Plugin

PLUGIN = Plugin(
    file="lamp.py",
    text="""
import random

import gymnasium
import numpy as np


class Lamp(gymnasium.Env):
    # Its first channel brightens by one with each step, in the same array. An episode has three steps.
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, shape=(40, 30, 3), high=255, noisy=False):
        self.observation_space, self.noisy = gymnasium.spaces.Box(0, high, tuple(shape), np.uint8), noisy

    def reset(self, *, seed=None, options=None):
        self.image, self.time = np.zeros(self.observation_space.shape, np.uint8), 0
        return self.image, {}

    def step(self, action):
        self.time += 1
        np.atleast_3d(self.image)[..., 0] = self.time
        info = {"time": self.time, "odd": self.time % 2 == 1, "label": "lamp"}
        return self.image, self.noisy * random.random(), self.time == 3, False, info
""",
)
SEARCH = {"goals": {"win": {"fitness": "score"}}, "space": {"name": "fixed", "signals": ["reward"]}}


def build_lamp(**settings):
    return Gymnasium(make="Lamp", **settings).with_plugin(PLUGIN).with_space_info()


def load_config(learner=None, **environment):
    environment = {"name": "gymnasium", "make": "Lamp", **environment}
    return load_search_config({**SEARCH, "plugin": PLUGIN, "environment": environment, "learner": learner})


def step_env(environment, env):
    features = np.zeros((len(environment.describe().features), 1), np.float32)
    env.step(np.zeros(1, np.int32), features, np.zeros(1, np.int32))
    return dict(zip(environment.describe().features, features[:, 0].tolist(), strict=True))


@pytest.mark.parametrize(
    ("shape", "high", "gray_levels"),
    [
        ([90, 20], 255, [0, 1, 2, 3]),
        ([5, 5, 1], 3, [0, 85, 170, 255]),
        # The luma weight of red is 0.299.
        ([50, 50, 3], 3, [0, 25, 51, 76]),
    ],
)
def test_frame_stacks_are_grayscale_reset_per_episode_and_restored(shape, high, gray_levels):
    environment = build_lamp(kwargs={"shape": shape, "high": high}, pixels=True, frame_size=36)
    assert environment.describe().picture == (36, 36, 4)
    env = environment.open([NO_OPPONENT], 0)
    for times in [(0, 0, 0, 1), (0, 0, 1, 2), (0, 1, 2, 3), (0, 0, 0, 0), (0, 0, 0, 1)]:
        checkpoint, env = load(save(env.state())), environment.open([NO_OPPONENT], 0)
        env.restore(checkpoint)
        step_env(environment, env)
        assert (
            denormalize_pixels(env.observations[:, 0]).tolist()
            == [gray_levels[time] for time in times] * 36 * 36
        )


def test_without_pixels_an_image_is_flattened_and_normalized():
    environment = build_lamp(kwargs={"high": 4})
    env = environment.open([NO_OPPONENT], 0)
    step_env(environment, env)
    assert env.observations[:, 0].tolist() == [-0.5, -1, -1] * 40 * 30
    assert (environment.describe().picture, environment.describe().stack) == ((40, 30, 3), None)


@pytest.mark.parametrize("shape", [[12], [3, 40, 40]])
def test_pixels_require_image_observations(shape):
    with pytest.raises(InputError, match=r"environment\.pixels: needs observations of uint8"):
        load_config({"network": "nature"}, kwargs={"shape": shape}, pixels=True)


def test_atari_id_defaults_to_pixels_and_full_episodes():
    environment = Gymnasium(id="ALE/Breakout-v5").with_space_info()
    assert (environment.describe().picture, environment.get_max_episode_steps()) == ((84, 84, 4), 27_000)
    assert np.ptp(environment.open([NO_OPPONENT], 0).observations) > 1
    assert not Gymnasium(id="ALE/Breakout-v5", kwargs={"obs_type": "ram"}).pixels


def test_stored_atari_run_without_pixels_keeps_flat_observations():
    layout = {"observation_size": 100_800, "action_count": 4, "first_action": 0, "time_limit": None}
    stored = Gymnasium(id="ALE/Breakout-v5", layout={**layout, "opponents": [NO_OPPONENT]}).with_space_info()
    description = stored.describe()
    assert (description.observation_size, description.stack, stored.get_max_episode_steps()) == (
        100_800,
        None,
        1_000,
    )


def test_info_features_are_zero_at_autoreset():
    environment = build_lamp(info=["time", "odd"], features={"both": "time * odd"})
    env = environment.open([NO_OPPONENT], 0)
    steps = [step_env(environment, env) for _ in range(4)]
    assert [(step["time"], step["odd"], step["both"]) for step in steps] == [
        (1, 1, 1),
        (2, 0, 0),
        (3, 1, 3),
        (0, 0, 0),
    ]


@pytest.mark.parametrize(
    ("key", "message"), [("tiem", 'never "tiem". Did you mean "time"'), ("label", "must be one number")]
)
def test_missing_or_non_numeric_info_is_rejected(key, message):
    with pytest.raises(InputError, match=rf"environment\.info\.1: .*{message}"):
        load_config(info=["time", key])
