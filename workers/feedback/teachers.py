"""Teachers, which give the feedback: a simulated one, or the recording of a human."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Protocol, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from workers.arrays import Floats, Ints, StateDict
from workers.environments.interface import NO_OPPONENT, RESTARTED
from workers.feedback.delays import NO_DELAY, AnyDelay
from workers.feedback.interface import STEP_SECONDS, TimedFeedback
from workers.formulas.text import FormulaText
from workers.learners.interface import DivergedError, Reward
from workers.settings import Count, Integer, Number, Settings, Share

MAX_RECORDED_STEPS = 1_000_000


class TeacherResponse(NamedTuple):
    """The last two fields of a `FeedbackStep`."""

    feedback_events: Sequence[TimedFeedback]
    seconds: float = STEP_SECONDS


class Teacher(Protocol):
    def override_actions(self, timestep: int, actions: Ints) -> Ints:
        """Return the actions to execute, given the learner's `actions`."""

    def give_feedback(self, timestep: int, features: Floats, step_types: Ints) -> TeacherResponse: ...

    def state(self) -> StateDict: ...

    def restore(self, state: StateDict) -> None: ...


class TeacherConfig(Settings):
    """The frequency, delay and noise of a simulated teacher's feedback."""

    rate: Annotated[Share, Field(gt=0)] = 1.0
    """The probability of giving feedback at a step where the feedback formula is nonzero."""

    delay: AnyDelay = NO_DELAY
    """The reaction time in seconds, or a uniform range. A step lasts 0.05 s."""

    error: Share = 0.0
    """The probability that a feedback's sign is flipped."""

    limit: Count | None = None
    """The maximum number of feedback events in a trial."""

    def __str__(self) -> str:
        properties = [
            "dense" if self.rate == 1 else f"{self.rate * 100:g}% of steps",
            f"{self.delay} late" if self.delay.high else "instant",
            *([f"{self.error * 100:g}% wrong"] if self.error else []),
            *([f"at most {self.limit:,} feedbacks"] if self.limit else []),
        ]
        return f"simulated: {', '.join(properties)}"


class SimulatedTeacherConfig(TeacherConfig):
    feedback: FormulaText
    """A formula over features that gives a step's feedback. 0 means no feedback."""


class RecordedTeacherConfig(Settings):
    """A recorded human session. `seed` and `actions` reproduce its episodes."""

    source: str
    """The name of the session directory, for reports."""
    environment: dict[str, JsonValue]
    """The settings of the environment, as `model_dump(mode="json")` gives them."""
    opponent: str = NO_OPPONENT
    seed: Integer
    """The seed passed to `Environment.open`."""
    actions: Annotated[tuple[Integer, ...], Field(min_length=1, max_length=MAX_RECORDED_STEPS, repr=False)]
    """One action per call of `VectorEnv.step`, including autoresets."""
    seconds: Annotated[tuple[Number, ...], Field(repr=False)]
    """How long each step was on screen."""
    presses: Annotated[tuple[tuple[Integer, Number, Number], ...], Field(repr=False)]
    """Feedback events, as (index of the step on screen, feedback, seconds since that step appeared)."""
    path: Annotated[str | None, Field(exclude=True)] = None
    """The file that was read, beside which a session keeps its encoder. A run does not store it."""
    normalizers: dict[str, JsonValue] = Field(default_factory=dict, exclude=True)
    """The `normaliser` of each of the session's learners, by label. A run stores it with the learner."""

    @model_validator(mode="after")
    def _validate_lengths(self) -> Self:
        if len(self.actions) != len(self.seconds):
            raise ValueError(
                f"actions has {len(self.actions):,} entries and seconds has {len(self.seconds):,}. "
                "Give one of each per step."
            )
        return self

    def __str__(self) -> str:
        return f"recorded: {self.source}"


class SimulatedTeacher:
    def __init__(self, config: TeacherConfig, feedback_function: Reward, *, trials: int, seed: int) -> None:
        self._config, self._feedback_function, self._seed = config, feedback_function, seed
        self._trial_indices = np.arange(trials)
        self._feedback_counts = np.zeros(trials, np.int64)
        self._delayed_feedback = np.zeros(
            (math.ceil(config.delay.high / STEP_SECONDS) + 1, trials), np.float32
        )

    def override_actions(self, timestep: int, actions: Ints) -> Ints:
        return actions

    def give_feedback(self, timestep: int, features: Floats, step_types: Ints) -> TeacherResponse:
        values = np.where(step_types == RESTARTED, 0, self._feedback_function(features[None])[0])
        if not np.isfinite(values).all():
            raise DivergedError(f"The teacher's feedback is undefined or infinite at step {timestep + 1:,}.")
        if values.any():
            self._schedule_feedback(timestep, values)
        arrivals = self._delayed_feedback[timestep % len(self._delayed_feedback)]
        feedback = arrivals.copy()
        arrivals[:] = 0
        return TeacherResponse([TimedFeedback(feedback)] if feedback.any() else [])

    def state(self) -> StateDict:
        return {"given": self._feedback_counts.copy(), "on_the_way": self._delayed_feedback.copy()}

    def restore(self, state: StateDict) -> None:
        self._feedback_counts[...], self._delayed_feedback[...] = state["given"], state["on_the_way"]

    def _schedule_feedback(self, timestep: int, values: Floats) -> None:
        config, ring_buffer = self._config, self._delayed_feedback
        delay, is_given = config.delay, (values != 0) & (self._feedback_counts < (config.limit or math.inf))
        delay_sample: Floats | float = 0.0
        # Seeding a generator costs as much as a forward pass, and a deterministic teacher needs none.
        if config.rate < 1 or config.error or delay.low < delay.high:
            rng = np.random.default_rng((self._seed, timestep))
            rate_sample, error_sample, delay_sample = rng.random((3, len(values)))
            is_given &= rate_sample < config.rate
            values = np.where(error_sample < config.error, -values, values)
        self._feedback_counts += is_given
        seconds = delay.low + delay_sample * (delay.high - delay.low)
        # Round to the nearest step, with halves rounded down to match the learners' credit assignment.
        arrival_timesteps = timestep + np.ceil(np.round(seconds / STEP_SECONDS - 0.5, 9)).astype(np.int64)
        ring_buffer[arrival_timesteps % len(ring_buffer), self._trial_indices] += is_given * values


class RecordedTeacher:
    """Replays a recording. Its feedback refers to the recorded actions, so they override the learner's."""

    def __init__(self, recording: RecordedTeacherConfig) -> None:
        self._recording = recording
        self._events_by_timestep: dict[int, list[tuple[float, float]]] = defaultdict(list)
        for timestep, feedback, offset_seconds in recording.presses:
            self._events_by_timestep[timestep].append((feedback, offset_seconds))

    def override_actions(self, timestep: int, actions: Ints) -> Ints:
        return np.full_like(actions, self._recording.actions[timestep])

    def give_feedback(self, timestep: int, features: Floats, step_types: Ints) -> TeacherResponse:
        events = [
            TimedFeedback(np.full(len(step_types), feedback, np.float32), offset_seconds)
            for feedback, offset_seconds in self._events_by_timestep.get(timestep, [])
        ]
        return TeacherResponse(events, self._recording.seconds[timestep])

    def state(self) -> StateDict:
        return {}

    def restore(self, state: StateDict) -> None:
        pass
