"""Deep COACH and Deep VR-COACH: at every step, an update on replayed windows that end in feedback."""

from abc import abstractmethod

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.environments.interface import RESTARTED
from workers.feedback.learners import gradients
from workers.feedback.learners.fixed_delay import ActorCritic, FixedDelayLearner
from workers.feedback.learners.history import Timesteps
from workers.feedback.learners.hyperparameters import (
    DeepCoachHyperparameters,
    DeepVrCoachHyperparameters,
    WindowHyperparameters,
)


class _WindowReplayLearner(FixedDelayLearner):
    settings: WindowHyperparameters

    def settle(self, timestep: int) -> None:
        settings, history = self.settings, self.history
        self.buffer.add(timestep, history.row("feedback", timestep))
        if not self.buffer.counts.any():
            return
        windows, window_mask = self._build_windows(self.sample_feedback(settings.batch)[0])
        policy = self.compute_policy(windows)
        ratio = gradients.compute_importance_ratio(
            gradients.gather_actions(policy, history.read("actions", windows)),
            history.read("probabilities", windows),
        )
        advantage = ratio * self._estimate_advantage(windows, window_mask)
        gradient = self.backpropagate_advantage(windows, policy, advantage)
        latest_policy = self.compute_policy(self.batch_at(history.step_count - 1))
        gradient += self.network.backward(
            settings.entropy * gradients.compute_entropy_gradient(latest_policy)
        )
        self.ascent.step(gradient, self.buffer.counts > 0)

    @abstractmethod
    def _estimate_advantage(self, windows: Timesteps, window_mask: NDArray[np.bool_]) -> Floats:
        """Return the advantage of each step of `windows`, which is 0 outside `window_mask`."""

    def _build_windows(self, last_timesteps: Timesteps) -> tuple[Timesteps, NDArray[np.bool_]]:
        """Return each window's timesteps, newest first, and its mask, both [trials, batch, steps].

        A window extends back to the previous feedback, or to the start of its episode.
        """
        history = self.history
        unclipped = last_timesteps - np.arange(self.settings.window)
        windows = np.maximum(unclipped, 0)
        window_mask = (unclipped >= 0) & (history.read("ends", windows) != RESTARTED)
        window_mask[..., 1:] &= history.read("feedback", windows[..., 1:]) == 0
        window_mask = np.logical_and.accumulate(window_mask, axis=-1)
        max_length = window_mask.sum(axis=-1).max()
        return windows[..., :max_length], window_mask[..., :max_length]


class DeepCoachLearner(_WindowReplayLearner):
    settings: DeepCoachHyperparameters

    def _estimate_advantage(self, windows: Timesteps, window_mask: NDArray[np.bool_]) -> Floats:
        """Discount the window's feedback by each step's age, as an eligibility trace does."""
        feedback: Floats = self.history.read("feedback", windows[..., :1])
        ages = np.arange(windows.shape[-1], dtype=np.float32)
        return feedback * np.float32(self.settings.trace_decay) ** ages * window_mask


class DeepVrCoachLearner(_WindowReplayLearner, ActorCritic):
    settings: DeepVrCoachHyperparameters

    def _estimate_advantage(self, windows: Timesteps, window_mask: NDArray[np.bool_]) -> Floats:
        """Apply Algorithm 2, in which the critic replaces the trace for credit assignment."""
        return self.update_critic(windows, window_mask, self.buffer.counts > 0)
