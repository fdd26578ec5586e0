"""TAMER and Deep TAMER: regression on feedback, with credit spread over the teacher's delay range."""

from collections.abc import Callable, Sequence

import numpy as np

from workers.arrays import Floats
from workers.environments.interface import RESTARTED
from workers.feedback.delays import Milliseconds, to_milliseconds
from workers.feedback.interface import TimedFeedback
from workers.feedback.learners import gradients
from workers.feedback.learners.base import DELAY_STREAM, EXPLORATION_STREAM, BatchedLearner
from workers.feedback.learners.exploration import ExplorationSchedule
from workers.feedback.learners.history import Timesteps
from workers.feedback.learners.hyperparameters import DeepTamerHyperparameters

UpdateRule = Callable[[Floats, Floats, Floats], Floats]
"""Maps feedback, predictions and credit to the ascent direction of the predictions."""


class _RegressionLearner(BatchedLearner):
    def _fit_event(self, event: TimedFeedback, rule: UpdateRule) -> None:
        window, credit = self._assign_credit(self.batch_at(self.history.get_event_time(event)))
        self._fit_batch(window, credit, event.feedback[:, None, None], rule)

    def _fit_batch(self, window: Timesteps, credit: Floats, feedback: Floats, rule: UpdateRule) -> None:
        """Take one gradient step for each trial whose `feedback` is nonzero."""
        outputs, actions = (
            self.network.forward(self.read_inputs(window)),
            self.history.read("actions", window),
        )
        direction = rule(feedback, gradients.gather_actions(outputs, actions), credit)
        output_gradients = direction[..., None] * gradients.encode_one_hot(actions, outputs.shape[-1])
        self.ascent.step(self.network.backward(output_gradients), feedback[:, 0, 0] != 0)

    def _assign_credit(self, event_times: Milliseconds) -> tuple[Timesteps, Floats]:
        """Return the timesteps that feedback at `event_times` may refer to, and their probabilities."""
        history, delay = self.history, self.delay
        newest, oldest = (
            history.find_displayed_timesteps(event_times - to_milliseconds(seconds))
            for seconds in (delay.low, delay.high)
        )
        unclipped = newest - np.arange((newest - oldest).max() + 1)
        window = np.maximum(unclipped, oldest)
        credit = delay.compute_credit(
            event_times, history.read("began", window), history.read("began", window + 1)
        )
        return window, credit * ((unclipped >= oldest) & (history.read("ends", window) != RESTARTED))


class TamerLearner(_RegressionLearner):
    def learn_from_events(self, feedback_events: Sequence[TimedFeedback]) -> None:
        for event in feedback_events:
            self._fit_event(event, gradients.compute_tamer_gradient)
        history = self.history
        history.discard_before(
            int(history.find_displayed_timesteps(history.end_time - to_milliseconds(self.delay.high)))
        )


class DeepTamerLearner(_RegressionLearner):
    settings: DeepTamerHyperparameters
    exploration: ExplorationSchedule | None

    def set_up(self) -> None:
        multiplier = self.settings.exploration
        self.exploration = ExplorationSchedule(multiplier, self.delay) if multiplier else None

    def learn_from_events(self, feedback_events: Sequence[TimedFeedback]) -> None:
        for event in feedback_events:
            self._fit_event(event, gradients.compute_deep_tamer_gradient)
            self.buffer.add(self.history.get_event_time(event), event.feedback)
        if self.history.step_count % self.settings.replay_interval == 0 and self.buffer.counts.any():
            event_times, feedback = self.sample_feedback(self.settings.batch)
            assign_credit = self._sample_credit if self.settings.replay == "step" else self._assign_credit
            self._fit_batch(*assign_credit(event_times), feedback, gradients.compute_deep_tamer_gradient)

    def _sample_credit(self, event_times: Milliseconds) -> tuple[Timesteps, Floats]:
        """Return an unbiased sample of `_assign_credit`: the step at a random delay before each event."""
        history = self.history
        rng = self._create_rng(DELAY_STREAM, history.step_count)
        times = event_times - self.delay.sample_milliseconds(event_times.shape, rng)
        timesteps = history.find_displayed_timesteps(times)
        return timesteps, ((times >= 0) & (history.read("ends", timesteps) != RESTARTED)).astype(np.float32)

    def _compute_outputs(self, observations: Floats) -> Floats:
        predictions = super()._compute_outputs(observations)
        if self.exploration is None:
            return predictions
        period = self._act_count // self.exploration.period_steps
        noise = self._create_rng(EXPLORATION_STREAM, period).gumbel(size=predictions.shape)
        return predictions + (self.exploration.compute_scale(period, predictions) * noise).astype(np.float32)
