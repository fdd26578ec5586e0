"""The `dqn` learner of a config: validation, resource estimates, and construction."""

import math
from functools import partial
from importlib import import_module
from typing import Literal, Self

from pydantic import model_validator

from workers.arrays import StateDict
from workers.devices import Device
from workers.environments.interface import Description, VectorEnv
from workers.learners.dqn.hyperparameters import DQNHyperparameters
from workers.learners.interface import STATE_COPIES, Learner, Policy, Reward, require_discrete_actions
from workers.networks.backends import (
    build_network,
    estimate_library_bytes,
    get_network_class,
    validate_device,
)
from workers.networks.interface import compute_layer_shapes
from workers.settings import SettingError

NATURE_DEFAULTS = {
    "device": "auto",
    "hidden": (512,),
    "batch": 32,
    "steps_per_update": 4,
    "seats": 8,
    "replay": 100_000,
    "n_steps": 3,
    "discount": 0.99,
    "learning_rate": 1e-4,
    "learning_rate_decay": 0.0,
    "weight_decay": 0.0,
    "epsilon_span": 0.1,
    "target_period": 250,
}
"""The defaults that `network: nature` changes, to values that are standard for Atari."""

_FLOAT_BYTES = 4
_TRANSITION_BYTES = 12
_WEIGHT_COPIES = 5  # The online, target and EMA networks, and Adam's two moments.
# Approximate floats per float of a batch's input: its copies, the activations and their gradients.
_BATCH_COPIES = 12


class DQN(DQNHyperparameters):
    """A Q-network trained with Adam on the Huber loss of replayed n-step returns."""

    name: Literal["dqn"] = "dqn"

    @model_validator(mode="before")
    @classmethod
    def _apply_network_defaults(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("network") == "nature":
            return NATURE_DEFAULTS | value
        return value

    @model_validator(mode="after")
    def _validate_network(self) -> Self:
        validate_device(self.network, self.device)
        if self.network == "nature" and self.norm_obs:
            raise SettingError("must be false with network: nature. Pixels have a fixed range.", "norm_obs")
        return self

    def check_game(self, description: Description) -> None:
        require_discrete_actions(self.name, description)
        if description.stack and self.network != "nature":
            raise SettingError(
                f"pixel observations need network: nature, not {self.network}. "
                "Set that, or environment.pixels: false.",
                "network",
            )
        if self.network == "nature" and not description.stack:
            raise SettingError("nature needs pixel observations. Set environment.pixels: true.", "network")

    def get_requested_device(self) -> Device:
        return "cpu" if self.network == "compiled" else self.device

    def heritable(self) -> Self:
        # A copy preserves the class, fields and overridden methods of a plug-in's subclass.
        copy = self.model_copy()
        copy._keeps_history = True
        return copy

    def seat_count(self) -> int:
        return self.seats

    def preload(self) -> None:
        import_module("workers.learners.dqn.learner")
        get_network_class(self.network)

    def start(
        self, description: Description, env: VectorEnv, reward: Reward, *, horizon: int, seed: int
    ) -> Learner:
        from workers.learners.dqn.learner import DQNLearner

        return DQNLearner(self, description, env, reward, total_timesteps=horizon, seed=seed)

    def policy(
        self, description: Description, weights: StateDict, *, seats: int, randomness: float, seed: int
    ) -> Policy:
        from workers.learners.dqn.exploration import EpsilonGreedy
        from workers.learners.normalization import get_normalization, normalize_observations

        # A policy that was trained on a GPU must also run on a node without one.
        network = build_network(self.network, weights, "cpu" if self.device == "cpu" else "auto")
        normalize = partial(normalize_observations, *get_normalization(weights)) if self.norm_obs else None
        return EpsilonGreedy(
            network, description, num_envs=seats, epsilon=randomness, seed=seed, normalize=normalize
        )

    def weight_bytes(self, description: Description) -> int:
        shapes = compute_layer_shapes(self.get_layer_sizes(description), description.stack)
        return _FLOAT_BYTES * sum(math.prod(shape) + shape[0] for shape in shapes)

    def state_bytes(self, description: Description) -> int:
        timestep_bytes = description.observation_size * _FLOAT_BYTES + _TRANSITION_BYTES
        if stack := description.stack:
            # One compressed frame is stored instead of the float32 stack.
            timestep_bytes += math.ceil(stack.size**2 * stack.packed_share) - stack.entries * _FLOAT_BYTES
        if self.keeps_history:
            timestep_bytes += (len(description.features) + 2) * _FLOAT_BYTES  # With the action and step type.
        return self._count_stored_timesteps() * timestep_bytes + _WEIGHT_COPIES * self.weight_bytes(
            description
        )

    def memory_bytes(self, description: Description) -> int:
        total_bytes = STATE_COPIES * self.state_bytes(description) + estimate_library_bytes(self.network)
        if stack := description.stack:
            # Frames are compressed in checkpoints, but not in the replay buffer.
            total_bytes += round(self._count_stored_timesteps() * stack.size**2 * (1 - stack.packed_share))
            stack_count = (self.get_rollout_length() + 1) * self.seats + _BATCH_COPIES * self.batch
            total_bytes += stack_count * stack.entries * _FLOAT_BYTES
        return total_bytes

    def _count_stored_timesteps(self) -> int:
        return (self.get_buffer_length() + self.n_steps) * self.seats
