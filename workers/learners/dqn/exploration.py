"""Epsilon-greedy action selection, for training and evaluation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats, Ints
from workers.compilation import kernel
from workers.environments.interface import Description
from workers.networks.interface import Network
from workers.rng import generate_bits, sample_bernoulli, sample_integer
from workers.seeds import derive_seed


class EpsilonGreedy:
    """A `Policy` whose random numbers depend only on the seed, the env index and `step_index`.

    `normalize(observations, inputs)` fills the network's inputs. Without it, they are the observations.
    """

    def __init__(
        self,
        network: Network,
        description: Description,
        *,
        num_envs: int,
        epsilon: float,
        seed: int,
        normalize: Callable[[Floats, Floats], object] | None = None,
    ) -> None:
        self.epsilon = float(epsilon)
        self.step_index = 0
        self._network, self._normalize, self._action_spec = network, normalize, description.action_spec
        self._inputs = np.zeros((description.observation_size if normalize else 0, num_envs), np.float32)
        self._q_values = np.zeros((self._action_spec.discrete_count, num_envs), np.float32)
        self._key = derive_seed(seed, "actions")

    def __call__(self, observations: Floats, actions: Ints) -> None:
        if self._normalize:
            self._normalize(np.ascontiguousarray(observations), self._inputs)
        self._network.forward(self._inputs if self._normalize else observations, self._q_values)
        if (masks := self._action_spec.get_masks(observations)) is None:
            select_actions(self._q_values, self.epsilon, self._key, self.step_index, actions)
        else:
            _select_allowed_actions(self._q_values, masks, self.epsilon, self._key, self.step_index, actions)
        self.step_index += 1


@kernel
def select_actions(q_values: Floats, epsilon: float, key: int, step_index: int, actions: Ints) -> None:
    """Fill `actions` [num_envs] from `q_values` [action_count, num_envs].

    Ties are broken at random. Otherwise an untrained network would always take the first action.
    """
    action_count, num_envs = q_values.shape
    if len(actions) != num_envs:
        raise ValueError("len(actions) differs from the num_envs that the policy was built for.")
    step_key = generate_bits(key, step_index)
    for env_index in range(num_envs):
        max_value, greedy_action, tie_count = q_values[0, env_index], 0, 1
        for action in range(1, action_count):
            value = q_values[action, env_index]
            tie_count = 1 if value > max_value else tie_count + (value == max_value)
            greedy_action = action if value > max_value else greedy_action
            max_value = max(max_value, value)
        bits = generate_bits(step_key, env_index)
        if sample_bernoulli(bits, epsilon):
            actions[env_index] = sample_integer(bits, action_count)
        elif tie_count > 1:
            actions[env_index] = _find_tied_action(
                q_values, env_index, max_value, sample_integer(bits, tie_count)
            )
        else:
            actions[env_index] = greedy_action


@kernel
def _select_allowed_actions(
    q_values: Floats, masks: NDArray[np.bool_], epsilon: float, key: int, step_index: int, actions: Ints
) -> None:
    """Like `select_actions`, among the actions that the boolean `masks` allow. Overwrites `q_values`."""
    action_count, num_envs = q_values.shape
    step_key = generate_bits(key, step_index)
    for env_index in range(num_envs):
        is_exploring = sample_bernoulli(generate_bits(step_key, env_index), epsilon)
        for action in range(action_count):
            if not masks[action, env_index]:
                q_values[action, env_index] = -np.inf
            elif is_exploring:
                q_values[action, env_index] = 0  # A tie between all allowed actions is broken uniformly.
    select_actions(q_values, 0.0, key, step_index, actions)


@kernel
def _find_tied_action(q_values: Floats, env_index: int, max_value: float, tie_index: np.int64) -> int:
    """Return the action at `tie_index` among those whose value is `max_value`."""
    for action in range(len(q_values)):
        if q_values[action, env_index] == max_value:
            if tie_index == 0:
                return action
            tie_index -= 1
    return 0
