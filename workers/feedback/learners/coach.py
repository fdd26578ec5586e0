"""Real-time COACH, episodic COACH and VR-COACH: online learners that use each step once, in order."""

import numpy as np

from workers.arrays import Floats
from workers.environments.interface import CONTINUES, RESTARTED, TERMINATED, TRUNCATED
from workers.feedback.learners.fixed_delay import ActorCritic, FixedDelayLearner
from workers.feedback.learners.hyperparameters import TraceHyperparameters


class CoachLearner(FixedDelayLearner):
    settings: TraceHyperparameters

    def set_up(self) -> None:
        self._trace = self.tensors["trace"] = np.zeros_like(self.network.parameters)

    def settle(self, timestep: int) -> None:
        feedback = self.history.row("feedback", timestep)
        self.ascent.step(self._compute_trace_update(timestep), feedback != 0)

    def _compute_trace_update(self, timestep: int) -> Floats:
        """Advance the eligibility trace, and return it scaled by the feedback (equations 4 and 5).

        The trace is reset between episodes.
        """
        history, timesteps = self.history, self.batch_at(timestep)
        policy, unit_advantage = self.compute_policy(timesteps), np.ones(timesteps.shape, np.float32)
        self._trace *= self.settings.trace_decay
        self._trace += self.backpropagate_advantage(timesteps, policy, unit_advantage)
        self._trace[history.row("ends", timestep) == RESTARTED] = 0
        feedback: Floats = history.row("feedback", timestep)
        return feedback[:, None] * self._trace


class EpisodicCoachLearner(CoachLearner):
    def set_up(self) -> None:
        super().set_up()
        self._episode_update = self.tensors["saved"] = np.zeros_like(self._trace)

    def settle(self, timestep: int) -> None:
        """Accumulate the update, and apply it when the episode ends (equation 6)."""
        self._episode_update += self._compute_trace_update(timestep)
        step_types = self.history.row("ends", timestep)
        if (is_done := (step_types == TERMINATED) | (step_types == TRUNCATED)).any():
            self.ascent.step(self._episode_update, is_done)
            self._episode_update[step_types != CONTINUES] = 0


class VrCoachLearner(ActorCritic):
    def settle(self, timestep: int) -> None:
        """Apply Algorithm 1, which also learns from steps without feedback."""
        timesteps, update_mask = self.batch_at(timestep), self.history.row("ends", timestep) != RESTARTED
        advantage = self.update_critic(timesteps, update_mask[:, None, None], update_mask)
        gradient = self.backpropagate_advantage(timesteps, self.compute_policy(timesteps), advantage)
        self.ascent.step(gradient, update_mask)
