"""The contract between learners and jobs, which plug-in learners implement too.

An `Algorithm` holds a learner's settings, and builds a `Learner` to train or a `Policy` to evaluate. Env
slots are the last axis of every array; `num_envs` is their number. `Floats` are float32 arrays.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Protocol

from workers.arrays import Floats, StateDict
from workers.environments.actions import Actions
from workers.environments.interface import Description, VectorEnv
from workers.settings import Component, SettingError

Reward = Callable[[Floats], Floats]
"""Maps features [steps, feature_count, num_envs] to rewards [steps, num_envs].

The reward of a RESTARTED step is meaningless, and may not be finite: ignore it.
"""

Policy = Callable[[Floats, Actions], None]
"""`policy(observations, actions)` fills `actions` in place from `observations` [observation_size, num_envs].

`actions` is int32 [num_envs] for a discrete action space. `Actions` gives the layout for the other kinds.
Either array may be a non-contiguous view, and is overwritten after the call: copy whatever must outlive it.
"""

STATE_COPIES = 4
"""Copies of a checkpoint in a worker's memory: in the learner, as input, as output, and serialized."""

# Estimates for a plug-in that gives none assume a float32 MLP that is trained with Adam.
_DEFAULT_HIDDEN_SIZES = (64, 64)
_DEFAULT_WEIGHT_COPIES = 4  # Online network, target network and Adam's two moments.
_FLOAT_BYTES = 4


class DivergedError(Exception):
    """A reward, weight or gradient is not finite. The candidate is recorded as failed, with no score."""


class Learner(Protocol):
    """Trains one policy on one vector environment."""

    steps: int
    """The timesteps trained so far, summed over env slots. It starts at 0, and `restore` sets it."""

    def train(self, until: int) -> None:
        """Train until `steps >= until`, or raise `DivergedError`.

        `train(a); train(b)` must give exactly the result of `train(b)`, also if the learner is saved and
        restored between the calls. So stop only between whole rollouts, and derive random numbers from the
        seed and `steps`, or save the generator's state.
        """

    def weights(self) -> StateDict:
        """Return a copy of the arrays that `Algorithm.policy` needs."""

    def state(self) -> StateDict:
        """Return a copy of everything that `restore` needs, as contiguous numeric arrays.

        The job saves the environment's state itself.
        """

    def restore(self, state: StateDict) -> None:
        """Load the result of `state` into a new learner with equal settings. The arrays may be read-only."""


class Algorithm(Component):
    """A learner's settings: a pydantic model with a field `name`, whose default selects it in a config.

    A subclass implements `seat_count`, `start` and `policy`. The other methods are optional.
    """

    @abstractmethod
    def seat_count(self) -> int:
        """Return `num_envs`, the number of env slots that the learner trains on."""

    @abstractmethod
    def start(
        self, description: Description, env: VectorEnv, reward: Reward, /, *, horizon: int, seed: int
    ) -> Learner:
        """Return a new learner that trains on `env`, a vector environment with `seat_count()` slots.

        `horizon` is the total number of timesteps that schedules span, wherever training stops. All
        randomness must derive from `seed`.
        """

    @abstractmethod
    def policy(
        self, description: Description, weights: StateDict, *, seats: int, randomness: float, seed: int
    ) -> Policy:
        """Return the epsilon-greedy policy of `weights`, which `Learner.weights` returned.

        `seats` is the `num_envs` that it will be called with, and `randomness` is epsilon: the probability
        of a uniformly random action. All randomness must derive from `seed`.
        """

    def check_game(self, description: Description) -> None:
        """Raise `SettingError` if the learner does not support this environment. Called before a run."""

    def heritable(self) -> "Algorithm":
        """Return settings whose checkpoints can warm-start a learner that has a different reward.

        Override this if a checkpoint holds rewards, as a replay buffer does.
        """
        return self

    def weight_bytes(self, description: Description) -> int:
        """Estimate the size of `Learner.weights`, for the estimate of a run's disk usage."""
        layer_sizes = (
            description.observation_size,
            *_DEFAULT_HIDDEN_SIZES,
            description.action_spec.output_size,
        )
        return compute_mlp_bytes(layer_sizes)

    def state_bytes(self, description: Description) -> int:
        """Estimate the maximum size of `Learner.state`, for the estimates of disk usage and memory."""
        return _DEFAULT_WEIGHT_COPIES * self.weight_bytes(description)

    def memory_bytes(self, description: Description) -> int:
        """Estimate the memory of a job, beyond that of a worker that has imported NumPy and Numba."""
        return STATE_COPIES * self.state_bytes(description)


def require_discrete_actions(learner_name: str, description: Description) -> None:
    """Raise `SettingError` unless the action space is discrete. For use in `Algorithm.check_game`."""
    if (kind := description.action_spec.kind) != "discrete":
        raise SettingError(
            f"{learner_name} supports only discrete actions, but this environment has {kind} actions. "
            "Choose another learner, or wrap the environment so that its action space is Discrete.",
            "name",
        )


def compute_mlp_bytes(layer_sizes: Sequence[int]) -> int:
    """Return the size of the float32 weights and biases of an MLP. `layer_sizes` starts with its inputs."""
    return _FLOAT_BYTES * sum((inputs + 1) * outputs for inputs, outputs in pairwise(layer_sizes))
