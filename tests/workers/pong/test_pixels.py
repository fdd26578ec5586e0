import numpy as np
import pytest
from pydantic import ValidationError
from safetensors.numpy import load, save

from workers.environments.interface import SELF
from workers.environments.wrappers.frame_stack import denormalize_pixels
from workers.pong.environment import Pong
from workers.pong.names import FEATURES

OPPONENTS = [SELF, "robot"]
NUM_SLOTS = 3


def run_random_steps(envs, steps, seed=0):
    """Yield the observations and features of each step."""
    rng = np.random.default_rng(seed)
    for _ in range(steps):
        features = np.zeros((len(FEATURES), NUM_SLOTS), np.float32)
        envs.step(rng.integers(3, size=NUM_SLOTS, dtype=np.int32), features, np.zeros(NUM_SLOTS, np.int32))
        yield envs.observations.copy(), features


@pytest.fixture(scope="module")
def rollout():
    return list(run_random_steps(Pong(pixels=True).open(OPPONENTS, seed=1), 70))


def get_frames(observations, slot):
    return denormalize_pixels(observations[:, slot]).reshape(84, 84, 4).transpose(2, 0, 1)


def test_pixels_select_the_emulator_and_reject_the_simulator():
    assert Pong(pixels=True).backend == "atari"
    with pytest.raises(ValidationError, match="Use backend: atari"):
        Pong(pixels=True, backend="twin")


def test_features_equal_those_without_pixels(rollout):
    for (_, pixel_features), (_, state_features) in zip(
        rollout, run_random_steps(Pong().open(OPPONENTS, seed=1), 70), strict=True
    ):
        np.testing.assert_array_equal(pixel_features, state_features)


@pytest.mark.parametrize("slot", range(NUM_SLOTS))
def test_ball_and_paddle_pixels_match_the_features_in_every_slot(rollout, slot):
    checked_count = 0
    for observations, features in rollout:
        named_features, frame = (
            dict(zip(FEATURES, features[:, slot], strict=True)),
            get_frames(observations, slot)[-1],
        )
        if (
            named_features["in_play"]
            and abs(named_features["ball_x"]) < 0.7
            and abs(named_features["ball_y"]) < 0.9
        ):
            checked_count += 1
            row, column = np.unravel_index(frame.argmax(), frame.shape)
            assert (column / 42 - 1, row / 42 - 1) == pytest.approx(
                (named_features["ball_x"], named_features["ball_y"]), abs=0.1
            )
            paddle = np.flatnonzero(frame[:, 74] > 110).mean()
            # The screen lags the RAM by one frame, in which a paddle can move by 0.15.
            assert paddle / 42 - 1 == pytest.approx(named_features["paddle_y"], abs=0.2)
    assert checked_count > 10


def test_each_step_adds_one_frame_to_the_stack(rollout):
    before, after = (get_frames(observations, 0) for observations, _ in rollout[20:22])
    np.testing.assert_array_equal(after[:3], before[1:])
    assert (after[3] != after[2]).any()


def test_restored_envs_produce_the_same_frames():
    envs, restored = (Pong(pixels=True).open(OPPONENTS, seed) for seed in (1, 2))
    list(run_random_steps(envs, 25))
    restored.restore(load(save(envs.state())))
    np.testing.assert_array_equal(restored.observations, envs.observations)
    np.testing.assert_equal(list(run_random_steps(restored, 6)), list(run_random_steps(envs, 6)))
