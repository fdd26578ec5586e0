"""The `rllib-dqn` and `rllib-ppo` learners of a config: validation, resource estimates, and construction."""

import math
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, Self

from pydantic import model_validator

from workers.arrays import StateDict
from workers.devices import Device
from workers.environments.interface import Description, VectorEnv
from workers.learners.dqn.settings import DQN
from workers.learners.interface import Learner, Policy, Reward, compute_mlp_bytes, require_discrete_actions
from workers.learners.rllib.hyperparameters import (
    RLlibDQNHyperparameters,
    RLlibHyperparameters,
    RLlibPPOHyperparameters,
)
from workers.settings import SettingError

# Ray's `rllib` extra installs `tree`.
_REQUIRED_MODULES = ("ray", "tree")
_FLOAT_BYTES = 4
# Measured on Linux: torch and RLlib, and the Python objects of one timestep in RLlib's replay buffer.
_LIBRARY_BYTES = 560_000_000
_BUFFERED_STEP_BYTES = 400
_DQN_WEIGHT_COPIES = 4  # The online and target networks, and Adam's two moments.
_PPO_WEIGHT_COPIES = 6  # The actor and the critic, each with Adam's two moments.


class RLlib(RLlibHyperparameters):
    """The methods that both algorithms share."""

    def check_game(self, description: Description) -> None:
        if not all(find_spec(module) for module in _REQUIRED_MODULES):
            fix = 'Run pip install "ray[rllib]", or choose the learner dqn.'
            raise SettingError(f"{self.name} needs RLlib, which is not installed. {fix}", "name")
        require_discrete_actions(self.name, description)
        if description.action_spec.mask_offset is not None:
            fix = "Choose the learner ppo or dqn."
            raise SettingError(f"{self.name} ignores action masks, which this environment has. {fix}", "name")
        if description.stack:
            fix = "Set environment.pixels: false, or choose the learner dqn with network: nature."
            raise SettingError(f"{self.name} does not learn from pixels. {fix}", "name")

    def seat_count(self) -> int:
        return self.seats

    def get_requested_device(self) -> Device:
        return self.device

    def get_rollout_steps(self) -> int:
        """Return the timesteps in a rollout, summed over env slots."""
        return self.seats * self.fragment

    def policy(
        self, description: Description, weights: StateDict, *, seats: int, randomness: float, seed: int
    ) -> Policy:
        # The greedy action has the largest output, whether the outputs are advantages or logits.
        return DQN().policy(description, weights, seats=seats, randomness=randomness, seed=seed)

    def weight_bytes(self, description: Description) -> int:
        return compute_mlp_bytes(
            (description.observation_size, *self.hidden, description.action_spec.discrete_count)
        )

    def memory_bytes(self, description: Description) -> int:
        return _LIBRARY_BYTES + super().memory_bytes(description)


class RLlibDQN(RLlibDQNHyperparameters, RLlib):
    name: Literal["rllib-dqn"] = "rllib-dqn"

    def preload(self) -> None:
        import_module("workers.learners.rllib.dqn")

    def start(
        self, description: Description, env: VectorEnv, reward: Reward, *, horizon: int, seed: int
    ) -> Learner:
        from workers.learners.rllib.dqn import RLlibDQNLearner

        return RLlibDQNLearner(self, description, env, reward, total_timesteps=horizon, seed=seed)

    def state_bytes(self, description: Description) -> int:
        # A timestep holds an observation, the features, an action and a step type.
        timestep_bytes = (description.observation_size + len(description.features) + 2) * _FLOAT_BYTES
        timesteps = (math.ceil(self.replay / self.get_rollout_steps()) + 1) * self.get_rollout_steps()
        return timesteps * timestep_bytes + _DQN_WEIGHT_COPIES * self.weight_bytes(description)

    def memory_bytes(self, description: Description) -> int:
        timestep_bytes = _BUFFERED_STEP_BYTES + description.observation_size * _FLOAT_BYTES
        return super().memory_bytes(description) + self.replay * timestep_bytes


class RLlibPPO(RLlibPPOHyperparameters, RLlib):
    name: Literal["rllib-ppo"] = "rllib-ppo"

    @model_validator(mode="after")
    def _validate_batch_size(self) -> Self:
        if self.batch > (rollout_steps := self.get_rollout_steps()):
            raise SettingError(
                f"must be at most seats times fragment ({rollout_steps:,}), not {self.batch:,}.", "batch"
            )
        return self

    def preload(self) -> None:
        import_module("workers.learners.rllib.ppo")

    def start(
        self, description: Description, env: VectorEnv, reward: Reward, *, horizon: int, seed: int
    ) -> Learner:
        from workers.learners.rllib.ppo import RLlibPPOLearner

        return RLlibPPOLearner(self, description, env, reward, total_timesteps=horizon, seed=seed)

    def state_bytes(self, description: Description) -> int:
        return _PPO_WEIGHT_COPIES * self.weight_bytes(description)
