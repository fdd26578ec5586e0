import numpy as np
import pytest

from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED
from workers.learners.dqn.replay import ReplayBuffer, Samples
from workers.learners.dqn.targets import compute_td_targets
from workers.learners.rollout import Rollout


def build_buffer(rewards, step_types, *, length, n_steps, rollout_length=1, seed=0):
    """Return a buffer with gamma 0.5, whose observations are (step, env_index) and actions are the step."""
    step_types = np.int32(step_types).reshape(len(step_types), -1)
    rewards = np.float32(rewards).reshape(step_types.shape)
    step_count, num_envs = step_types.shape
    observations = np.indices((step_count + 1, num_envs), np.float32).transpose(1, 0, 2).copy()
    actions = observations[:-1, 0].astype(np.int32)
    replay = ReplayBuffer(2, length=length, num_envs=num_envs, n_steps=n_steps, gamma=0.5, seed=seed)
    for first in range(0, step_count, rollout_length):
        rows = slice(first, first + rollout_length)
        rollout_observations = observations[first : first + rollout_length + 1]
        replay.add_rollout(
            Rollout(rollout_observations, actions[rows], None, step_types[rows]), rewards[rows]
        )
    return replay


def sample_buffer(replay, sample_count=3000, first_counter=0):
    samples = Samples.allocate_arrays(2, sample_count)
    replay.sample_transitions(samples, first_counter)
    return samples


def list_transitions(replay):
    """Return every (step, env_index, reward, discount, next step) that is sampled."""
    samples = sample_buffer(replay)
    (steps, env_indices), (next_steps, next_env_indices) = samples.observations, samples.next_observations
    np.testing.assert_array_equal(samples.actions, steps)
    np.testing.assert_array_equal(next_env_indices, env_indices)
    return set(
        map(tuple, np.stack([steps, env_indices, samples.rewards, samples.discounts, next_steps], 1).tolist())
    )


def test_n_step_returns_match_hand_computed_values():
    step_types = [CONTINUES] * 3 + [TERMINATED, RESTARTED, CONTINUES, TRUNCATED, RESTARTED] + [CONTINUES] * 3
    rewards = [1, 2, 4, 8, np.nan, 16, 32, np.nan, 64, 0, 4]
    assert list_transitions(build_buffer(rewards, step_types, length=20, n_steps=3)) == {
        (0, 0, 1 + 1 + 1, 0.125, 3),
        (1, 0, 2 + 2 + 2, 0, 4),
        (2, 0, 4 + 4, 0, 4),
        (3, 0, 8, 0, 4),
        (5, 0, 16 + 16, 0.25, 7),
        (6, 0, 32, 0.5, 7),
        (8, 0, 64 + 0 + 1, 0.125, 11),
    }


@pytest.mark.parametrize(("n_steps", "rollout_length"), [(1, 1), (3, 4), (5, 50), (9, 2)])
def test_a_full_buffer_holds_the_latest_returns(n_steps, rollout_length):
    rng = np.random.default_rng(n_steps)
    step_count, num_envs, length = 53, 5, 7
    rewards = rng.integers(-4, 5, (step_count, num_envs))
    step_types = rng.choice([CONTINUES, TERMINATED, TRUNCATED], (step_count, num_envs), p=[0.8, 0.1, 0.1])
    for step in range(1, step_count):
        step_types[step, np.isin(step_types[step - 1], [TERMINATED, TRUNCATED])] = RESTARTED

    def compute_transition(step, env_index):
        window = step_types[step : step + n_steps, env_index]
        horizon = next((offset + 1 for offset in range(n_steps) if window[offset] != CONTINUES), n_steps)
        discount = 0 if window[horizon - 1] == TERMINATED else 0.5**horizon
        reward = sum(rewards[step + offset, env_index] * 0.5**offset for offset in range(horizon))
        return step, env_index, reward, discount, step + horizon

    latest = range(step_count - n_steps + 1)[-length:]
    expected = {
        compute_transition(step, env_index)
        for step in latest
        for env_index in range(num_envs)
        if step_types[step, env_index] != RESTARTED
    }
    replay = build_buffer(rewards, step_types, length=length, n_steps=n_steps, rollout_length=rollout_length)
    assert list_transitions(replay) == expected


def test_sampling_is_uniform_over_transitions():
    replay = build_buffer(
        [0] * 5, [CONTINUES, TERMINATED, RESTARTED, CONTINUES, CONTINUES], length=5, n_steps=1
    )
    frequencies = np.bincount(sample_buffer(replay, 40_000).actions) / 40_000
    np.testing.assert_allclose(frequencies, [0.25, 0.25, 0, 0.25, 0.25], atol=0.01)


def test_samples_depend_on_the_seed_and_the_counter():
    first, second = (
        build_buffer([0] * 99, [CONTINUES] * 99, length=99, n_steps=1, seed=seed) for seed in (0, 1)
    )
    np.testing.assert_array_equal(
        sample_buffer(first, 100).actions[40:], sample_buffer(first, 60, first_counter=40).actions
    )
    assert np.mean(sample_buffer(first).actions == sample_buffer(second).actions) < 0.03


def test_sampling_only_restarts_raises_instead_of_hanging():
    with pytest.raises(ValueError, match="RESTARTED"):
        sample_buffer(build_buffer([0] * 3, [RESTARTED] * 3, length=3, n_steps=1))


def test_td_targets_match_hand_computed_values():
    rewards, discounts = np.float32([1, 2, 3]), np.float32([0.5, 0.25, 0])
    next_values = np.float32([[-2, 8, 7], [-6, 12, 9]])
    assert compute_td_targets(rewards, discounts, next_values, next_values).tolist() == [0, 5, 3]
    online_values = np.float32([[0, 1, 0], [1, 0, 1]])
    assert compute_td_targets(rewards, discounts, next_values, online_values).tolist() == [-2, 4, 3]
