"""One learner in one environment. It acts ahead of the display, and learns each step once shown."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evo.errors import EvoError, InputError
from evo.storage.recording import LabeledStep
from workers.arrays import Floats
from workers.environments.interface import RESTARTED, TERMINATED, TRUNCATED, Description, VectorEnv
from workers.feedback.interface import FeedbackLearner, FeedbackStep, TimedFeedback
from workers.feedback.training_loop import StepCollector
from workers.formulas.evaluator import FormulaEvaluator

LOOKAHEAD_STEPS = 3
"""The number of frames buffered in the page, to hide the latency of an update."""

FrameRenderer = Callable[[Floats, Floats], str]
"""Encodes the env's current frame, given the latest step's features and their sums over the episode."""


@dataclass(frozen=True)
class Transition:
    """An executed step. Number 0 is the initial observation, before any step."""

    frame_index: int
    episode: int
    score: float
    """The episode's cumulative score."""
    features: Floats
    totals: Floats
    """The sums of the features over the episode so far."""
    image: str
    """The encoded frame, or "" for a replayed step that is never displayed."""
    step: FeedbackStep | None = None
    """The step without its feedback, which has not arrived yet."""

    @property
    def action(self) -> int:
        return int(self.step.actions[0]) if self.step else 0

    @property
    def is_first(self) -> bool:
        """Whether this is an episode's initial observation, which follows no action."""
        return self.step is None or bool(self.step.step_types[0] == RESTARTED)

    @property
    def is_last(self) -> bool:
        return self.step is not None and self.step.step_types[0] in (TERMINATED, TRUNCATED)


class InteractiveAgent:
    def __init__(
        self,
        learner: FeedbackLearner,
        envs: VectorEnv,
        description: Description,
        *,
        score_formula: str,
        recorded_steps: Sequence[LabeledStep],
        render_frame: FrameRenderer,
    ) -> None:
        """The caller appends to `recorded_steps` before each `advance_frame` that is not part of a replay."""
        self.learner = learner
        self.scores: list[float] = []
        """The score of each finished episode."""
        self.running_scores = [0.0]
        """The cumulative score at each displayed frame of the current episode."""
        self._recorded_steps, self._render_frame = recorded_steps, render_frame
        self._collector = StepCollector(learner, envs, description)
        self._score = FormulaEvaluator(score_formula, description.features)
        zeros = np.zeros((len(description.features), 1), np.float32)
        self.transitions = deque([Transition(0, 1, 0.0, zeros, zeros, render_frame(zeros, zeros))])
        """Transitions not yet learned from. The oldest is on screen."""
        self._fill_lookahead()

    @property
    def displayed_step(self) -> LabeledStep | None:
        frame_index = self.transitions[0].frame_index
        return self._recorded_steps[frame_index - 1] if frame_index else None

    def replay_recording(self, on_step: Callable[[], object]) -> None:
        """Restore the learner by repeating the recorded steps and updates in their original order."""
        for step_number, recorded in enumerate(self._recorded_steps, 1):
            self.advance_frame()
            if self.transitions[0].score != recorded.score:
                raise InputError(
                    f"The environment diverged from the recording at step {step_number:,}: the score is "
                    f"{self.transitions[0].score}, but {recorded.score} was recorded. "
                    "Restore the environment."
                )
            on_step()

    def advance_frame(self) -> None:
        """Learn from the transition that has just left the screen, and collect another."""
        self.learn_displayed_step()
        self.transitions.popleft()
        displayed = self.transitions[0]
        if displayed.is_first:
            self.running_scores.clear()
        self.running_scores.append(displayed.score)
        if displayed.is_last:
            self.scores.append(displayed.score)
        self._fill_lookahead()

    def learn_displayed_step(self) -> None:
        """Call it once per step, when its feedback is complete: in `advance_frame`, or at the end."""
        step, labeled_step = self.transitions[0].step, self.displayed_step
        if step is None or labeled_step is None:
            return
        events = [
            TimedFeedback(np.full(1, event.feedback, np.float32), event.after)
            for event in labeled_step.feedback_events
        ]
        self.learner.learn(step._replace(feedback_events=events, seconds=labeled_step.seconds))
        if not self.learner.is_finite():
            raise EvoError("The learner's weights stopped being finite. Lower learner.learning_rate.")

    def _fill_lookahead(self) -> None:
        while len(self.transitions) <= LOOKAHEAD_STEPS:
            self.transitions.append(self._collect_transition(self.transitions[-1]))

    def _collect_transition(self, previous: Transition) -> Transition:
        frame_index, recorded_count = previous.frame_index + 1, len(self._recorded_steps)
        recorded = self._recorded_steps[frame_index - 1] if frame_index <= recorded_count else None
        step, features = self._collector.collect_step(
            lambda actions: actions if recorded is None else np.full_like(actions, recorded.action)
        )
        score = 0.0 if previous.is_last else previous.score + self._score(features[None]).item()
        totals = features if previous.is_last else previous.totals + features
        image = self._render_frame(features, totals) if frame_index >= recorded_count else ""
        episode = previous.episode + previous.is_last
        return Transition(frame_index, episode, score, features, totals, image, step)
