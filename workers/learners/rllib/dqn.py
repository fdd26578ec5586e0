"""RLlib's DQN, with its `EpisodeReplayBuffer`."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.dqn.dqn_learner import QF_PREDS
from ray.rllib.core import DEFAULT_MODULE_ID

from workers.arrays import Ints, StateDict, flatten_state, get_substate
from workers.environments.interface import Description, VectorEnv
from workers.learners.dqn.exploration import select_actions
from workers.learners.interface import Reward
from workers.learners.rllib.hyperparameters import RLlibDQNHyperparameters
from workers.learners.rllib.learner import RLlibLearner
from workers.learners.rllib.replay import ReplayBuffer
from workers.learners.rollout import Rollout
from workers.seeds import derive_seed


class RLlibDQNLearner(RLlibLearner):
    _settings: RLlibDQNHyperparameters

    POLICY_ENCODER, POLICY_HEAD = "encoder", "af"

    def __init__(
        self,
        settings: RLlibDQNHyperparameters,
        description: Description,
        env: VectorEnv,
        reward: Reward,
        *,
        total_timesteps: int,
        seed: int,
    ) -> None:
        super().__init__(settings, description, env, reward, total_timesteps=total_timesteps, seed=seed)
        self._action_key = derive_seed(seed, "actions")
        self._replay_buffer = ReplayBuffer(settings, lambda rollout: self._build_episodes(rollout, {}))

    def state(self) -> StateDict:
        target_update_step = self.learner.last_update_ts_by_mid[DEFAULT_MODULE_ID]
        return {
            **super().state(),
            "target_step": np.array([target_update_step]),
            **flatten_state(replay=self._replay_buffer.get_state()),
        }

    def restore(self, state: StateDict) -> None:
        super().restore(state)
        self.learner.last_update_ts_by_mid[DEFAULT_MODULE_ID] = state["target_step"].item()
        self._replay_buffer.set_state(get_substate(state, "replay"))

    def _build_config(self, total_timesteps: int) -> Any:
        settings = self._settings
        exploration_timesteps = max(1, round(settings.epsilon_span * total_timesteps))
        config = DQNConfig()  # type: ignore[no-untyped-call]
        return config.training(
            epsilon=[[0, settings.epsilon_start], [exploration_timesteps, settings.epsilon_end]],
            target_network_update_freq=settings.target_period * settings.steps_per_update,
            double_q=settings.double,
        )

    def _select_actions(self, batch: dict[str, torch.Tensor], actions: Ints) -> StateDict:
        # RLlib's action selection fails if all Q-values are 0, and breaks ties toward the first action.
        q_values = np.ascontiguousarray(self.module.compute_q_values(batch)[QF_PREDS].numpy(force=True).T)
        epsilon = float(self.module.epsilon_schedule.update(self.steps))
        select_actions(q_values, epsilon, self._action_key, self.steps // len(actions), actions)
        return {}

    def _train_on_rollout(self, rollout: Rollout, module_outputs: StateDict) -> None:
        self._replay_buffer.add_rollout(rollout)
        train_freq = self._settings.steps_per_update
        previous_gradient_steps = (self.steps - rollout.actions.size) // train_freq
        for timestep in range((previous_gradient_steps + 1) * train_freq, self.steps + 1, train_freq):
            self._update_module(
                self._replay_buffer.sample_transitions(derive_seed(self._seed, "replay", timestep)), timestep
            )
