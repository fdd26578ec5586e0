"""The events that the `callbacks` of `evo.run` and `evo.resume` receive."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evo.results.run import Run
from evo.results.study import Study
from workers.jobs.interface import Metrics


@dataclass(frozen=True)
class RunStarted:
    path: Path
    config: dict[str, Any]
    """The stored config, with every default filled in."""
    is_resumed: bool


@dataclass(frozen=True)
class JobFinished:
    key: str
    metrics: Metrics
    """By opponent, then by name. Empty if the job evaluated nothing."""
    failure: str | None
    train_steps: int
    cpu_seconds: float


@dataclass(frozen=True)
class CandidateEvent:
    """The base class of the search's events about one candidate, for one goal at one rung."""

    candidate: str
    """The candidate's id."""
    reward: str
    hyperparameters: dict[str, Any]
    goal: str
    rung: int
    """Counted from 1, as in `evo show`."""
    steps: int
    """The training steps of that rung."""


@dataclass(frozen=True)
class CandidateScored(CandidateEvent):
    """A search score, which has selection bias. `FinalsScored` has the results."""

    fitness: float
    by_seed: tuple[float, ...]


@dataclass(frozen=True)
class CandidatePromoted(CandidateEvent):
    """The candidate goes on to the rung after `rung`."""


@dataclass(frozen=True)
class CandidateEliminated(CandidateEvent):
    reason: str
    has_failed: bool
    """Whether it could not be scored, rather than scoring too low."""


@dataclass(frozen=True)
class FinalsScored:
    """The result of a survivor or a baseline. `mean`, `low` and `high` are None if it failed."""

    goal: str
    name: str
    """A candidate's id, or a baseline's name."""
    is_baseline: bool
    reward: str | None
    """None for an untrained baseline."""
    hyperparameters: dict[str, Any]
    mean: float | None
    low: float | None
    high: float | None
    by_seed: tuple[float, ...]
    verdicts: dict[str, str]
    """`better`, `worse` or `not distinguishable`, by the name of the baseline."""
    failure: str | None


@dataclass(frozen=True)
class LearnerScored:
    """The result of one learner of a study. `mean`, `low` and `high` are None if it failed."""

    name: str
    mean: float | None
    low: float | None
    high: float | None
    failure: str | None


@dataclass(frozen=True)
class RunFinished:
    run: Run | Study


@dataclass(frozen=True)
class RunStopped:
    """The run was interrupted or failed. `error` is raised after this event."""

    error: BaseException


Event = (
    RunStarted
    | JobFinished
    | CandidateScored
    | CandidatePromoted
    | CandidateEliminated
    | FinalsScored
    | LearnerScored
    | RunFinished
    | RunStopped
)
Callback = Callable[[Event], object]
