"""RLlib's PPO: each rollout is one train batch."""

from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns

from workers.arrays import Ints, StateDict
from workers.learners.rllib.hyperparameters import RLlibPPOHyperparameters
from workers.learners.rllib.learner import RLlibLearner, to_arrays
from workers.learners.rollout import Rollout


class RLlibPPOLearner(RLlibLearner):
    _settings: RLlibPPOHyperparameters

    POLICY_ENCODER, POLICY_HEAD = "encoder.actor_encoder", "pi"

    @property
    def _kl_coefficient(self) -> Any:
        """A tensor that RLlib updates in place, and omits from its checkpoints."""
        return self.learner.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID]

    def state(self) -> StateDict:
        return {**super().state(), "kl_coefficient": np.array([self._kl_coefficient.item()])}

    def restore(self, state: StateDict) -> None:
        super().restore(state)
        self._kl_coefficient.fill_(state["kl_coefficient"].item())

    def _build_config(self, total_timesteps: int) -> Any:
        return PPOConfig()  # type: ignore[no-untyped-call]

    def _select_actions(self, batch: dict[str, torch.Tensor], actions: Ints) -> StateDict:
        logits = self.module.forward_exploration(batch)[Columns.ACTION_DIST_INPUTS]
        distribution = self.module.get_exploration_action_dist_cls().from_logits(logits)
        sampled_actions = distribution.sample()
        actions[:] = sampled_actions.numpy(force=True)
        return to_arrays(
            {Columns.ACTION_DIST_INPUTS: logits, Columns.ACTION_LOGP: distribution.logp(sampled_actions)}
        )

    def _train_on_rollout(self, rollout: Rollout, module_outputs: StateDict) -> None:
        self._update_module(
            self._build_episodes(rollout, module_outputs),
            self.steps,
            num_epochs=self._settings.epochs,
            minibatch_size=self._settings.batch,
            shuffle_batch_per_epoch=True,
        )
