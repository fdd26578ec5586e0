import numpy as np
import pytest

from workers.environments.interface import Description
from workers.learners.dqn.settings import DQN


def sample_actions(q_values, *, num_envs=100, step_count=200, epsilon=0, seed=0):
    """Return the actions [step_count, num_envs] of a network with constant `q_values`."""
    description = Description(1, len(q_values), 0, {}, {}, [])
    weights = {"0.weight": np.zeros((len(q_values), 1), np.float32), "0.bias": np.float32(q_values)}
    policy = DQN(hidden=()).policy(description, weights, seats=num_envs, randomness=epsilon, seed=seed)
    actions = np.zeros((step_count, num_envs), np.int32)
    for row in actions:
        policy(np.zeros((1, num_envs), np.float32), row)
    return actions


@pytest.mark.parametrize(
    ("q_values", "epsilon", "expected_frequencies"),
    [
        ([-3, -1, -2], 0, [0, 1, 0]),
        ([0, 0, 0], 0, [1 / 3] * 3),
        ([1, 1, 2, 0, 2], 0, [0, 0, 0.5, 0, 0.5]),
        ([0, 0, 1], 0.3, [0.1, 0.1, 0.8]),
        ([1, 1, 0], 0.3, [0.45, 0.45, 0.1]),
        ([0, 0, 1], 1, [1 / 3] * 3),
    ],
)
def test_action_frequencies(q_values, epsilon, expected_frequencies):
    actions = sample_actions(q_values, epsilon=epsilon).ravel()
    np.testing.assert_allclose(
        np.bincount(actions, minlength=len(q_values)) / len(actions), expected_frequencies, atol=0.012
    )


def test_the_actions_of_a_slot_do_not_depend_on_num_envs():
    narrow_batch, wide_batch = (
        sample_actions([1, 1, 0], num_envs=num_envs, epsilon=0.2) for num_envs in (3, 70)
    )
    np.testing.assert_array_equal(narrow_batch, wide_batch[:, :3])


def test_actions_are_independent_across_seeds_slots_and_steps():
    first, second = (sample_actions([0, 0, 0], seed=seed) for seed in (0, 1))
    pairs = [
        (first, second),
        (first[1:], second[:-1]),
        (first[1:], first[:-1]),
        (first[:, 1:], first[:, :-1]),
    ]
    for left, right in pairs:
        assert np.mean(left == right) == pytest.approx(1 / 3, abs=0.015)
