"""Episode limits that environments declare, and Atari ids."""

import runpy

import gymnasium
import pytest

from evo.config.loading import load_study_config
from evo.config.models import SearchConfig
from evo.export.sources import render_reward_sources
from workers.environments.adapters.atari import is_atari
from workers.environments.adapters.settings import Gymnasium, PettingZoo
from workers.environments.interface import NO_OPPONENT
from workers.feedback.teachers import RecordedTeacherConfig
from workers.plugins import Plugin
from workers.settings import SettingError

PLUGIN = Plugin(
    file="limits.py",
    text="""
from types import SimpleNamespace

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete
from pettingzoo import ParallelEnv


class Single(gymnasium.Env):
    observation_space = action_space = Discrete(2)

    def __init__(self, attributes=(), **ignored):
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}


class Parallel(ParallelEnv):
    possible_agents = ["only"]

    def __init__(self, simulator=(), **ignored):
        # As in PettingZoo's pursuit and cooperative_pong.
        self.env = SimpleNamespace(**dict(simulator))

    def observation_space(self, agent):
        return Discrete(2)

    action_space = observation_space
""",
)
VERSION_1_LAYOUT = {
    "observation_size": 2,
    "action_count": 2,
    "first_action": 0,
    "time_limit": None,
    "opponents": [NO_OPPONENT],
}


@pytest.mark.parametrize(
    ("kind", "make", "kwargs", "expected"),
    [
        (PettingZoo, "Parallel", {"simulator": {"max_cycles": 2_500}}, 2_500),
        (PettingZoo, "Parallel", {"max_cycles": 3_000}, 3_000),
        (PettingZoo, "Parallel", {"max_cycles": -1}, 1_000),
        (Gymnasium, "Single", {"max_episode_steps": 40}, 40),
        (Gymnasium, "Single", {"attributes": {"max_episode_steps": 4_000}}, 4_000),
        (Gymnasium, "Single", {"attributes": {"max_steps": 2_560}}, 2_560),
        (Gymnasium, "Single", {"attributes": {"max_steps": 3}}, 1_000),
    ],
)
def test_a_declared_limit_is_used_except_in_a_version_1_layout(kind, make, kwargs, expected):
    environment = kind(make=make, kwargs=kwargs).with_plugin(PLUGIN)
    assert environment.with_space_info().get_max_episode_steps() == expected
    stored = kind(make=make, kwargs=kwargs, layout=VERSION_1_LAYOUT).with_plugin(PLUGIN)
    assert stored.with_space_info().get_max_episode_steps() == 1_000


def test_a_limit_that_appears_after_a_run_started_is_rejected():
    stored = Gymnasium(
        make="Single", kwargs={"max_episode_steps": 40}, layout=VERSION_1_LAYOUT | {"version": 2}
    )
    with pytest.raises(SettingError, match="has changed"):
        stored.with_plugin(PLUGIN).with_space_info()


def test_a_recording_with_a_version_1_layout_replays_with_its_limit():
    environment = {"name": "gymnasium", "make": "Single", "kwargs": {"max_episode_steps": 40}}
    recorded = Gymnasium(**environment, layout=VERSION_1_LAYOUT).model_dump(mode="json")
    del recorded["layout"]["version"]
    recording = RecordedTeacherConfig(
        source="old", environment=recorded, seed=0, actions=[0], seconds=[1.0], presses=[]
    )
    config = load_study_config(
        {"plugin": PLUGIN, "environment": environment, "trainer": recording, "learners": "tamer"}
    )
    assert config.environment.get_max_episode_steps() == 1_000


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"id": "ALE/Pong-v5", "kwargs": {"max_episode_steps": 50}}, 50),
        ({"id": "ALE/Pong-v5", "kwargs": {"frameskip": 1}}, 108_000),
        ({"id": "ALE/Pong-v5", "kwargs": {"frameskip": 3, "max_num_frames_per_episode": 100}}, 34),
        ({"id": "ale_py:ALE/Pong-v5", "kwargs": {"obs_type": "ram"}}, 27_000),
        ({"id": "PongNoFrameskip-v4"}, 108_000),
        ({"id": "Pong-v4"}, 54_000),
    ],
)
def test_an_atari_limit_follows_its_frameskip_and_arguments(settings, expected):
    assert Gymnasium(**settings).with_space_info().get_max_episode_steps() == expected


def test_an_id_that_a_user_registered_is_not_atari(monkeypatch):
    assert is_atari("Tennis-v0")
    monkeypatch.setitem(
        gymnasium.registry, "Tennis-v0", gymnasium.envs.registration.EnvSpec("Tennis-v0", "my:Env")
    )
    assert not is_atari("Tennis-v0")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("env_id", ["atari/pong-v3", "pettingzoo.atari.pong_v3"])
def test_pettingzoo_atari_finds_its_rom_in_training_and_in_exports(env_id, tmp_path):
    environment = PettingZoo(id=env_id, kwargs={"max_cycles": 70}).with_space_info()
    assert environment.get_max_episode_steps() == 70
    config = SearchConfig.model_construct(environment=environment, goals={})
    (tmp_path / "reward.py").write_text(render_reward_sources(config, "reward").files["reward.py"])
    assert runpy.run_path(tmp_path / "reward.py")["make_game"]().unwrapped.max_cycles == 70
