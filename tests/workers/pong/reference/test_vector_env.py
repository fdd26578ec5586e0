import gymnasium
import numpy as np
import pytest

from tests.workers.pong.reference.lockstep import DOWN, STAY, UP, dictate_moves, step
from workers.jobs.evaluation import EvaluationConfig
from workers.pong import Pong
from workers.pong.names import FEATURES
from workers.pong.observations import AIM, BALL_Y, PADDLE_Y
from workers.pong.reference.environment import ReferencePong
from workers.pong.reference.templates import reward


def make_policy_factory(choose_actions):
    def act(observations, actions):
        actions[:] = choose_actions(observations)

    return lambda env, seed: act


def aiming_policy(observations):
    return np.select([observations[AIM] < -0.8, observations[AIM] > 0.8], [UP, DOWN], STAY)


def evading_policy(observations):
    return np.where(observations[BALL_Y] > 0, UP, DOWN)


def oscillating_policy(observations):
    return np.where(observations[PADDLE_Y] > 0, UP, DOWN)


@pytest.mark.parametrize("opponent", ["self", "tracker", "robot"])
def test_reference_env_matches_the_emulator_backend_without_randomness(opponent, monkeypatch):
    dictate_moves(monkeypatch)
    emulated, reference = (
        environment.open([opponent], 0) for environment in (Pong(backend="atari"), ReferencePong(sticky=0))
    )
    # `PongVectorEnv` takes one autoreset step on construction.
    totals = step(reference, [STAY] * emulated.observations.shape[1])
    for step_index in range(300):
        actions = (aiming_policy if step_index < 200 else evading_policy)(emulated.observations)
        features = step(emulated, actions)
        np.testing.assert_array_equal(step(reference, actions), features)
        np.testing.assert_array_equal(reference.observations, emulated.observations)
        totals += features
    totals = dict(zip(FEATURES, totals[:, 0], strict=True))
    assert min(totals["hit"], totals["other_hit"], totals["won"] + totals["lost"]) > 0


def test_episode_ends_at_21():
    metrics, _ = EvaluationConfig(("robot", "tracker"), 1, 5_000, seed=0).run_episodes(
        ReferencePong(sticky=0.25), make_policy_factory(evading_policy)
    )
    assert [(episode["lost"], episode["capped"]) for episode in metrics.values()] == [(21, 0), (21, 0)]


def test_episode_is_truncated_before_the_rom_timer_wraps(monkeypatch):
    # The timer starts at 1, and increments every 256 frames.
    monkeypatch.setattr(reward, "TIMER_END", 2)
    metrics, _ = EvaluationConfig(("robot", "self"), 1, 200, seed=0).run_episodes(
        ReferencePong(sticky=0), make_policy_factory(aiming_policy)
    )
    assert all(40 < episode["steps"] <= 64 for episode in metrics.values())


def test_the_weak_tracker_moves_even_while_the_tracker_waits():
    _, traces = EvaluationConfig(("tracker", "weak-tracker"), 1, 14, seed=0).run_episodes(
        ReferencePong(sticky=0), make_policy_factory(aiming_policy)
    )
    tracker, weak = (trace[6:, list(FEATURES).index("other_y")] for trace in traces.values())
    assert np.ptp(weak) > np.ptp(tracker)


def test_seed_determines_sticky_actions():
    first, repeated, other = (
        EvaluationConfig(("robot", "self"), 1, 50, seed).run_episodes(
            ReferencePong(sticky=0.25), make_policy_factory(oscillating_policy)
        )[1]
        for seed in (0, 0, 1)
    )
    for opponent, trace in first.items():
        assert np.array_equal(trace, repeated[opponent])
        assert not np.array_equal(trace, other[opponent])


@pytest.mark.parametrize(
    ("name", "message"), [("PongNoFrameskip-v4", "steps of 4 frames"), ("ALE/Bowling-v5", "for Atari Pong")]
)
def test_wrapper_rejects_other_roms_and_frame_skips(name, message):
    def take_first_step():
        env = reward.GymnasiumReward(gymnasium.make(f"ale_py:{name}"))
        env.reset()
        env.step(STAY)

    with pytest.raises(ValueError, match=message):
        take_first_step()
