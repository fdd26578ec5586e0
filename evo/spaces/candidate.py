"""A point of a search space."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import JsonValue


@dataclass(frozen=True, slots=True)
class CandidateSpec:
    """What distinguishes one candidate from another. Two specs are equal if their keys are."""

    reward: str = field(compare=False)
    """The reward formula, in canonical form."""
    hyperparameters: Mapping[str, JsonValue] = field(default_factory=dict, compare=False)
    """Values that replace those under the config's `learner`."""
    key: str = field(init=False, repr=False)
    """The canonical text from which job keys derive. Without hyperparameters it equals `reward`."""

    def __post_init__(self) -> None:
        suffix = f" {json.dumps(dict(self.hyperparameters), sort_keys=True)}" if self.hyperparameters else ""
        object.__setattr__(self, "key", self.reward + suffix)
