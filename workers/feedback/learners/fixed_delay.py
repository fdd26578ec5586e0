"""Base classes of the COACH family: a softmax policy, fixed-delay credit assignment, and a critic."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.environments.interface import RESTARTED, TERMINATED
from workers.feedback.delays import to_milliseconds
from workers.feedback.interface import TimedFeedback
from workers.feedback.learners import gradients
from workers.feedback.learners.base import BatchedLearner
from workers.feedback.learners.history import Timesteps
from workers.feedback.learners.hyperparameters import CriticHyperparameters
from workers.feedback.networks.optimizer import BatchedOptimizer


class FixedDelayLearner(BatchedLearner):
    def learn_from_events(self, feedback_events: Sequence[TimedFeedback]) -> None:
        history, delay_ms = self.history, to_milliseconds(self.delay.mean)
        for event in feedback_events:
            if (target_time := history.get_event_time(event) - delay_ms) >= 0:
                target_timestep = int(history.find_displayed_timesteps(target_time))
                is_transition = history.row("ends", target_timestep) != RESTARTED
                history.row("feedback", target_timestep)[:] += event.feedback * is_transition
        # The oldest timestep that could still receive feedback, at the start and end of the latest step.
        first_pending, next_pending = history.find_displayed_timesteps(
            np.array([history.row("began", history.step_count - 1), history.end_time]) - delay_ms
        ).tolist()
        for timestep in range(first_pending, next_pending):
            self.settle(timestep)
        if not self.settings.REPLAYS:
            history.discard_before(next_pending)

    @abstractmethod
    def settle(self, timestep: int) -> None:
        """Learn from `timestep`. Called once per step, in order, when all of its feedback has arrived."""

    def compute_policy(self, timesteps: Timesteps) -> Floats:
        """Run the forward pass, and return the action probabilities at `timesteps`."""
        return gradients.compute_softmax(self.network.forward(self.read_inputs(timesteps)))

    def backpropagate_advantage(self, timesteps: Timesteps, policy: Floats, advantage: Floats) -> Floats:
        """Return the parameters' policy gradient. `policy` must be from the latest forward pass."""
        actions = self.history.read("actions", timesteps)
        return self.network.backward(gradients.compute_policy_gradient(advantage, policy, actions))


class ActorCritic(FixedDelayLearner):
    settings: CriticHyperparameters

    def set_up(self) -> None:
        settings = self.settings
        self.critic = self.build_network("critic", 1)
        self._critic_optimizer = BatchedOptimizer(
            self.critic, settings.critic_optimizer, settings.critic_learning_rate, settings.clip
        )
        self.tensors |= self._critic_optimizer.get_arrays("critic")

    def update_critic(
        self, timesteps: Timesteps, window_mask: NDArray[np.bool_], update_mask: NDArray[np.bool_]
    ) -> Floats:
        """Update the critic on the steps in `window_mask` (eq. 14). Return their pre-update advantages."""
        settings, history = self.settings, self.history
        next_value = self.critic.forward(self.read_inputs(timesteps + 1))[..., 0]
        value = self.critic.forward(self.read_inputs(timesteps))[..., 0]
        continues = (history.read("ends", timesteps) != TERMINATED) | settings.bootstrap_terminal
        feedback, discount = history.read("feedback", timesteps), np.float32(settings.discount) * continues
        advantage = window_mask * gradients.compute_td_error(feedback, value, next_value, discount)
        gradient = self.critic.backward(gradients.average_over_batch(advantage)[..., None])
        self._critic_optimizer.step(gradient, update_mask)
        return advantage
