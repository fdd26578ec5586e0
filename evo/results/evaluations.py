"""What `evo evaluate` has added to a run's finals. Its jobs are in the same directory's journal."""

from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import JsonValue, TypeAdapter, ValidationError

from evo.spaces.candidate import CandidateSpec
from evo.storage.run_directory import RunDirectory

EVALUATION = "evaluation"
"""The name of the analysis directory."""
REQUESTS_FILE = "requests.json"


@dataclass(frozen=True)
class EvaluatedReward:
    id: str
    goal: str
    reward: str
    hyperparameters: dict[str, JsonValue]
    hyperparameters_from: str | None
    """The survivor or baseline whose hyperparameters it has. None if the run searched none."""

    @property
    def spec(self) -> CandidateSpec:
        return CandidateSpec(self.reward, self.hyperparameters)


@dataclass
class EvaluationRequests:
    """The completed requests, oldest first. Field names are part of the stored format."""

    rewards: list[EvaluatedReward] = field(default_factory=list)
    seed_counts: list[int] = field(default_factory=list)
    """The added looks of the sequential test."""

    def add_reward(self, goal: str, spec: CandidateSpec, hyperparameters_from: str | None) -> None:
        """Add `spec` unless `goal` has it. A spec has the same id for every goal."""
        if any((entry.goal, entry.spec) == (goal, spec) for entry in self.rewards):
            return
        ids = {entry.spec: entry.id for entry in self.rewards}
        id, hyperparameters = ids.get(spec, f"e{len(ids)}"), dict(spec.hyperparameters)
        self.rewards.append(EvaluatedReward(id, goal, spec.reward, hyperparameters, hyperparameters_from))

    def to_bytes(self) -> bytes:
        return _ADAPTER.dump_json(self, indent=1)


_ADAPTER = TypeAdapter(EvaluationRequests)


def read_evaluation_requests(directory: RunDirectory) -> EvaluationRequests:
    # A corrupt file counts as missing: repeating a request restores it from the journal, without training.
    with suppress(OSError, ValidationError):
        return _ADAPTER.validate_json((directory.path / REQUESTS_FILE).read_bytes())
    return EvaluationRequests()
