"""What a search writes to the journal. Field names and outcome values are part of the stored format."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from evo.spaces.candidate import CandidateSpec

Outcome = Literal["promoted", "waiting", "leading", "eliminated", "failed"]
"""`waiting` (paused at a rung) and `leading` (among the best at the last rung) hold until a later round."""


@dataclass(frozen=True, slots=True)
class NewCandidate:
    id: str
    reward: str
    parent: str | None
    goals: list[str]
    """The goals for which it is trained and evaluated."""
    inherits: bool
    """Whether it warm-starts from its parent's learners, if they are still retained."""
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    is_simplification: bool = False
    """Whether it is its parent with fewer terms. It then starts at the last rung."""

    @property
    def spec(self) -> CandidateSpec:
        return CandidateSpec(self.reward, self.hyperparameters)


@dataclass(frozen=True, slots=True)
class RungDecision:
    """The outcome for one candidate and one goal at one rung."""

    candidate: str
    goal: str
    rung: int
    outcome: Outcome
    reason: str
    fitness: float | None = None
    """Set in the candidate's first decision at this rung, and in each later one that adds a seed."""
    by_seed: tuple[float, ...] = ()
    term_totals: tuple[float, ...] = ()
    """The mean sum of each term of the `ProbeDecision` over an evaluation episode, if measured."""
    episode_steps: float = 0.0
    """The mean length of those episodes."""

    @property
    def is_elimination(self) -> bool:
        return self.outcome in ("eliminated", "failed")


@dataclass(frozen=True)
class ProbeDecision:
    """Starts the random play that measures `terms`. Every later trial measures them too."""

    terms: tuple[str, ...]
    discount: float


class TermSample(NamedTuple):
    """An episode, or the mean of several."""

    term_totals: tuple[float, ...]
    episode_steps: float
    fitness: float


@dataclass(frozen=True)
class ProbeResult:
    scales: tuple[float, ...]
    """The scale of each term in random play, or 0 if it was always zero."""
    samples: dict[str, list[TermSample]]
    """By goal."""


@dataclass(frozen=True, slots=True)
class ExtraSeed:
    """More seeds for a candidate that has a score at the last rung."""

    candidate: str
    goal: str
    seed: int
    """The first new seed index."""
    count: int = 1


@dataclass(frozen=True)
class RoundDecision:
    verdicts: list[RungDecision]
    born: list[NewCandidate]
    extra_seeds: list[ExtraSeed] = field(default_factory=list)
    probe: ProbeResult | None = None
    """Set in the round after a `ProbeDecision`."""


@dataclass(frozen=True)
class TuningDecision:
    """A round of the separate search for the hyperparameters of a goal's `standard` reward."""

    tuned_goal: str
    round: RoundDecision


@dataclass(frozen=True)
class FinalsDecision:
    """Fixes each goal's survivors before any of them is retrained."""

    survivors: dict[str, list[str]]
    reuses_seeds: bool = False
    """Whether it continues the seed set of the previous finals. Journals of 0.3.0 never do."""
    standard_hyperparameters: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each goal whose `standard` reward was tuned, the best hyperparameters for that reward."""


SearchDecision = ProbeDecision | RoundDecision | TuningDecision | FinalsDecision
DECISION_ADAPTER: TypeAdapter[SearchDecision] = TypeAdapter(SearchDecision)


def dump_decision(decision: SearchDecision) -> dict[str, Any]:
    """Return the journal's JSON for `decision`, which omits the fields that have their default value."""
    fields: dict[str, Any] = DECISION_ADAPTER.dump_python(decision, mode="json", exclude_defaults=True)
    return fields
