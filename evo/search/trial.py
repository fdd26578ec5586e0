"""The unit of work that an `Optimizer` hands out, and the result that it takes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from evo.spaces.candidate import CandidateSpec
from workers.jobs.interface import Metrics

SEARCH_STAGE = "search"
"""The stage of the search for rewards, and the prefix of every other stage before finals."""

TrainingOpponents = tuple[str, ...]

TrialResult = Sequence[Metrics] | str
"""The evaluation metrics of each seed, or the reason why the trial failed."""


@dataclass(frozen=True, eq=False, slots=True)
class Trial:
    """A request to train a candidate up to a rung, once per seed, and to evaluate it there."""

    candidate: str
    """The candidate's id."""
    spec: CandidateSpec
    training_opponents: TrainingOpponents
    rung: int
    """An index into `search.rungs`."""
    seeds: range
    """Seed indices. All candidates share the training and evaluation seeds of an index."""
    previous: "Trial | None"
    """The trial whose learners it continues: the candidate's own, or its parent's for a warm start."""
    created_round: int
    stage: str = SEARCH_STAGE
    """It selects the seeds. The tuning of each `standard` reward has its own."""

    @property
    def is_extra_seed(self) -> bool:
        return self.seeds.start > 0


class SeedResult(Protocol):
    @property
    def metrics(self) -> Metrics: ...

    @property
    def failure(self) -> str | None: ...


def merge_seed_results(results: Sequence[SeedResult]) -> TrialResult:
    """Return the first failure in `results`, or else the metrics of every seed."""
    for result in results:
        if result.failure is not None:
            return result.failure
    return [result.metrics for result in results]
