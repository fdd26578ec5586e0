import io
import multiprocessing
import os
import signal
import time
from functools import partial

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load, save

from workers.environments.adapters.settings import Gymnasium
from workers.environments.interface import CONTINUES, TERMINATED, Clock, Description, Environment
from workers.jobs import recording as recording_module
from workers.jobs.baselines import build_baseline_policy
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.recording import MAX_FRAME_COUNT, Recording, needs_recording, record_episode
from workers.pong.environment import Pong

EVALUATION = EvaluationConfig(("none",), 2, 2_000, 0)


class Counter(Environment):
    """Its feature is the timestep, and the gray level of its frames is 10 times that."""

    episode_length: int = 5
    fault: str | None = None
    fault_timestep: int = 0

    def describe(self):
        return Description(1, 2, 0, {"timestep": ""}, {}, ["none"], clock=Clock("timestep", 1))

    def open(self, opponents, seed):
        return CounterEnv(self)


class CounterEnv:
    def __init__(self, settings):
        self.settings, self.timestep, self.observations = settings, 0, np.zeros((1, 1), np.float32)

    def step(self, actions, features, step_types):
        self.timestep += 1
        features[:] = self.timestep
        step_types[:] = TERMINATED if self.timestep == self.settings.episode_length else CONTINUES

    def render(self, env_index):
        match self.timestep >= self.settings.fault_timestep and self.settings.fault:
            case "crash":
                os.kill(os.getpid(), signal.SIGKILL)
            case "hang":
                time.sleep(600)
            case "raise":
                raise OSError("no display")
        return np.full((4, 6), 10 * self.timestep % 256, np.uint8)


def record(environment, reward="1", build_policy=None):
    build_policy = build_policy or partial(build_baseline_policy, environment.describe(), "random")
    arrays = record_episode(environment, reward, EVALUATION, lambda env, seed: build_policy(1, seed))
    assert not multiprocessing.active_children()
    return Recording.from_arrays(load(save(arrays)))


def test_each_frame_shows_the_state_after_its_step():
    recording = record(Counter())
    assert np.ravel(recording.features).tolist() == [1, 2, 3, 4, 5]
    levels = {step: np.mean(Image.open(io.BytesIO(frame))) for step, frame in recording.frames.items()}
    assert levels == pytest.approx({0: 10, 1: 20, 2: 30, 3: 40, 4: 50}, abs=3)
    assert not recording.error


def test_a_long_episode_is_subsampled_evenly():
    recording = record(Counter(episode_length=405))
    assert list(recording.frames) == list(range(0, 405, 4))
    assert len(recording.frames) <= MAX_FRAME_COUNT < len(recording.features) == 405


def test_frames_are_dropped_until_they_fit_the_size_limit():
    recording = Recording("none", frames=dict.fromkeys(range(8), b"0123456789"))
    recording.limit_frames(25)
    assert list(recording.frames) == [3, 7]


def test_the_policy_observes_the_timestep_if_its_reward_uses_it():
    timesteps = []
    record(Counter(episode_length=3), "timestep", lambda *_: lambda rows, _: timesteps.append(rows[1, 0]))
    assert timesteps == pytest.approx([0, 1, 4 / 3])


@pytest.mark.parametrize(
    ("fault", "expected"), [("crash", "crashed"), ("hang", "more than 0.5 seconds"), ("raise", "no display")]
)
def test_a_rendering_fault_is_recorded_and_not_raised(fault, expected, monkeypatch):
    if fault == "hang":
        monkeypatch.setattr(recording_module, "TIMEOUT_SECONDS", 0.5)
    recording = record(Counter(fault=fault))
    assert expected in recording.error
    assert not recording.frames


def test_the_frames_before_a_crash_are_kept():
    recording = record(Counter(fault="crash", fault_timestep=3))
    assert (list(recording.frames), recording.error) == ([0, 1], "the rendering process crashed")


def test_a_gymnasium_recording_is_repeatable_and_has_the_environments_frame_rate():
    environment = Gymnasium(id="CartPole-v1").with_space_info()
    first, second = record(environment), record(environment)
    assert first.frames == second.frames
    assert (first.steps_per_second, list(first.frames)[:2]) == (50, [0, 4])
    assert Image.open(io.BytesIO(first.frames[0])).size == (360, 240)


def test_mujoco_without_a_display_names_what_to_install(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "glfw")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    recording = record(Gymnasium(id="Hopper-v5").with_space_info())
    assert not recording.frames
    assert "apt install libosmesa6" in recording.error


def test_pong_and_the_zero_baseline_are_not_recorded():
    assert needs_recording(Counter(), "timestep")
    assert not needs_recording(Counter(), "0")
    assert not needs_recording(Pong(), "won")
