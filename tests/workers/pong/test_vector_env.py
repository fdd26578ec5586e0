from types import SimpleNamespace

import numpy as np
import pytest
import safetensors.numpy

from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED
from workers.pong import Pong
from workers.pong.names import FEATURES, OBSERVATIONS, OPPONENTS

STAY, UP, DOWN = range(3)


def noop_policy(observation):
    return np.full(len(observation["ball_y"]), STAY)


def evading_policy(observation):
    """Move away from the ball, so that episodes end quickly."""
    return np.where(observation["ball_y"] > 0, UP, DOWN)


def oscillating_policy(observation):
    return np.where(observation["paddle_y"] > 0, UP, DOWN)


def tracking_policy(observation):
    error = 84 * (observation["ball_y"] - observation["paddle_y"])
    return np.select([error < -6, error > 6], [UP, DOWN], STAY)


def weak_tracking_policy(observation):
    """Track the ball only in the lower half of the court, so that some balls are missed."""
    return np.where(observation["ball_y"] > 0, tracking_policy(observation), STAY)


def collect_rollout(envs, policy, steps):
    """Return observations, step types and each named feature, with shape [steps, ..., num_slots]."""
    num_slots = envs.observations.shape[1]
    observations = np.empty((steps, len(OBSERVATIONS), num_slots), np.float32)
    features = np.full((steps, len(FEATURES), num_slots), np.nan, np.float32)
    step_types = np.full((steps, num_slots), -1, np.int32)
    for step in range(steps):
        actions = policy(dict(zip(OBSERVATIONS, envs.observations, strict=True)))
        envs.step(actions.astype(np.int32), features[step], step_types[step])
        observations[step] = envs.observations
    named_features = dict(zip(FEATURES, features.swapaxes(0, 1), strict=True))
    return SimpleNamespace(
        observations=observations, features=features, step_types=step_types, **named_features
    )


def assert_rollouts_equal(first, second):
    for field in "observations", "features", "step_types":
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))


def test_backends_match_through_rallies_and_autoresets():
    simulated, emulated = (Pong(backend=backend).open(OPPONENTS, seed=1) for backend in ("twin", "atari"))
    np.testing.assert_array_equal(simulated.observations, emulated.observations)
    reset_counts = 0
    for policy, steps in (tracking_policy, 700), (evading_policy, 1200), (tracking_policy, 200):
        rollout = collect_rollout(simulated, policy, steps)
        assert_rollouts_equal(rollout, collect_rollout(emulated, policy, steps))
        reset_counts += (rollout.step_types == RESTARTED).sum(axis=0)
    assert reset_counts[[OPPONENTS.index("robot"), OPPONENTS.index("tracker")]].all()


@pytest.mark.parametrize("backend", ["twin", "atari"])
def test_restored_envs_continue_identically(backend):
    envs, other = (Pong(backend=backend).open(["self", "robot"], seed) for seed in (1, 2))
    collect_rollout(envs, tracking_policy, 100)
    state, observations = envs.state(), envs.observations.copy()
    expected = collect_rollout(envs, tracking_policy, 150)

    buffer = other.observations
    other.restore(safetensors.numpy.load(safetensors.numpy.save(state)))
    assert other.observations is buffer
    np.testing.assert_array_equal(other.observations, observations)
    assert_rollouts_equal(collect_rollout(other, tracking_policy, 150), expected)


def test_checkpoint_of_other_envs_is_rejected():
    with pytest.raises(ValueError, match="other opponents"):
        Pong().open(["robot"], 0).restore(Pong().open(["tracker"], 0).state())
    with pytest.raises(ValueError, match="other backend"):
        Pong().open(["robot"], 0).restore(Pong(backend="atari").open(["robot"], 0).state())


def test_env_depends_only_on_the_seed_and_its_index():
    small_batch = collect_rollout(Pong().open(["robot", "tracker"], seed=5), tracking_policy, 500)
    large_batch = collect_rollout(
        Pong().open(["self", "tracker", "robot"] * 20, seed=5), tracking_policy, 500
    )
    np.testing.assert_array_equal(small_batch.observations[..., 1], large_batch.observations[..., 1])


@pytest.mark.parametrize("opponent", OPPONENTS)
def test_trajectories_differ_across_envs_and_seeds(opponent):
    # A moving paddle reveals its env's sticky actions. Stationary paddles can give two envs the same
    # trajectory.
    rollouts = [
        collect_rollout(Pong().open([opponent] * 20, seed), oscillating_policy, 600) for seed in (0, 1)
    ]
    paddles = np.hstack([run.paddle_y[-300:, :20] for run in rollouts])
    assert np.unique(paddles, axis=1).shape[1] == 40


def test_random_starts_spread_the_paddles_before_the_first_serve():
    rollout = collect_rollout(Pong(sticky=0).open(["self"] * 50, seed=0), noop_policy, 20)
    serve = rollout.in_play[:, 0].argmax()
    assert len(np.unique(rollout.paddle_y[serve])) > 40


def test_the_tracker_returns_most_balls_and_the_weak_one_far_fewer():
    rollout = collect_rollout(Pong().open(["tracker", "weak-tracker"] * 32, seed=0), tracking_policy, 2000)
    returns, misses = (events.reshape(-1, 2).sum(axis=0) for events in (rollout.other_hit, rollout.won))
    tracker, weak = returns / (returns + misses)
    assert tracker > 0.9 > 0.8 > weak > 0.4


def test_episode_is_truncated_at_21_and_then_autoreset():
    rollout = collect_rollout(Pong().open(["robot"], seed=0), evading_policy, 4000)
    step_types = rollout.step_types[:, 0]
    first, second = np.flatnonzero(step_types == TRUNCATED)[:2]
    assert list(step_types[first - 1 : first + 3]) == [CONTINUES, TRUNCATED, RESTARTED, CONTINUES]
    assert TERMINATED not in step_types
    assert rollout.lost[first] == 1
    assert rollout.lost[: first + 1].sum() == rollout.lost[first + 1 : second + 1].sum() == 21
    assert not rollout.features[first + 1].any()


def test_autoreset_step_ignores_its_action():
    envs, probe = (Pong(sticky=0).open(["robot"], seed=0) for _ in range(2))
    collect_rollout(
        envs,
        evading_policy,
        list(collect_rollout(probe, evading_policy, 2000).step_types[:, 0]).index(RESTARTED),
    )
    state = envs.state()
    after_noop = (
        collect_rollout(envs, noop_policy, 1).observations,
        collect_rollout(envs, noop_policy, 100).observations,
    )
    envs.restore(state)
    after_move = (
        collect_rollout(envs, evading_policy, 1).observations,
        collect_rollout(envs, noop_policy, 100).observations,
    )
    np.testing.assert_array_equal(np.concatenate(after_noop), np.concatenate(after_move))


def test_left_slots_of_self_play_envs_follow_in_order():
    rollout = collect_rollout(
        Pong().open(["robot", "self", "tracker", "self"], seed=0), weak_tracking_policy, 3000
    )
    right, left = [1, 3], [4, 5]
    np.testing.assert_array_equal(rollout.ball_x[:, right], -rollout.ball_x[:, left])
    for right_field, left_field in (
        ("won", "lost"),
        ("hit", "other_hit"),
        ("paddle_y", "other_y"),
        ("step_types", "step_types"),
    ):
        assert getattr(rollout, right_field)[:, right].any()
        np.testing.assert_array_equal(
            getattr(rollout, right_field)[:, right], getattr(rollout, left_field)[:, left]
        )


def test_each_slot_moves_its_own_paddle():
    rollout = collect_rollout(Pong().open(["self"], seed=0), lambda _: np.array([UP, DOWN]), 30)
    assert rollout.paddle_y[-1] == pytest.approx([-1, 1], abs=0.05)


def test_returns_alternate_and_happen_at_the_paddles():
    rollout = collect_rollout(Pong().open(OPPONENTS * 4, seed=0), tracking_policy, 3000)
    assert (rollout.ball_x[rollout.hit == 1] > 0.5).all()
    assert (rollout.ball_x[rollout.other_hit == 1] < -0.5).all()
    for returns, points in zip(
        (rollout.hit - rollout.other_hit).T, (rollout.won + rollout.lost).T, strict=True
    ):
        rallies = np.split(returns, np.flatnonzero(points))
        assert all(np.diff(rally[rally != 0]).all() for rally in rallies)
    assert rollout.hit.sum(axis=0).all()


def test_rally_step_counts_from_each_serve():
    rollout = collect_rollout(Pong().open(["robot"], seed=0), noop_policy, 300)
    expected = 0
    for in_play, rally_step in zip(rollout.in_play[:, 0], rollout.rally_step[:, 0], strict=True):
        expected = expected + 1 if in_play else 0
        assert rally_step == expected


@pytest.mark.parametrize(
    ("actions", "feature_rows", "message"),
    [
        ([0, 3], len(FEATURES), "action must be"),
        ([-1, 0], len(FEATURES), "action must be"),
        ([0], len(FEATURES), "shape"),
        ([0, 0], 3, "shape"),
    ],
)
def test_invalid_arguments_are_rejected(actions, feature_rows, message):
    features, step_types = np.zeros((feature_rows, 2), np.float32), np.zeros(2, np.int32)
    with pytest.raises(ValueError, match=message):
        Pong().open(["self"], seed=0).step(np.array(actions, np.int32), features, step_types)
