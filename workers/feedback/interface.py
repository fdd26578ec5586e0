"""The contract between feedback learners and their callers: training jobs and interactive sessions."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import Description
from workers.feedback.delays import Delay

Optimizer = Literal["sgd", "rmsprop", "adam"]
NormalizerName = Literal["cumulative", "window"]
ReplayMode = Literal["step", "window"]

STEP_SECONDS = 0.05
"""A step's display time at normal speed. Simulated teachers use the same duration."""


class TimedFeedback(NamedTuple):
    feedback: Floats
    """[trials], where 0 means no feedback. The teacher's delay means that it may refer to earlier steps."""
    offset_seconds: float = STEP_SECONDS / 2
    """The time since the step's outcome was first displayed."""


class FeedbackStep(NamedTuple):
    """One transition of every trial, and the feedback received while its outcome was on screen."""

    observations: Floats
    """[trials, observation_size]"""
    actions: Ints
    probabilities: Floats
    """[trials, actions], as returned by `act`."""
    next_observations: Floats
    step_types: Ints
    """[trials], as filled by `VectorEnv.step`."""
    feedback_events: Sequence[TimedFeedback] = ()
    seconds: float = STEP_SECONDS
    """How long the outcome was on screen."""


class FeedbackLearner(Protocol):
    def act(self, observations: Floats) -> tuple[Ints, Floats]:
        """Return each trial's action and action probabilities. Calls may run ahead of `learn`."""

    def learn(self, step: FeedbackStep) -> None:
        """Learn from `step`. Every step must be passed, in order, including autoresets."""

    def is_finite(self) -> bool: ...

    def weights(self, trial: int) -> StateDict:
        """Return `trial`'s policy as a ReLU MLP with the DQN's array names, whose argmax is the action."""

    def state(self) -> StateDict: ...

    def restore(self, state: StateDict) -> None: ...


class LearnerClass(Protocol):
    def __call__(
        self, settings: Any, description: Description, *, trials: int, seed: int, delay: Delay
    ) -> FeedbackLearner:
        """Create a learner of `trials` independent trials, which assumes a reaction time of `delay`."""
