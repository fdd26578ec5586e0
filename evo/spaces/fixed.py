"""A fixed list of rewards to compare."""

from collections.abc import Iterator
from random import Random
from typing import Annotated, Literal

from pydantic import Field, field_validator

from evo.spaces.candidate import CandidateSpec
from evo.spaces.interface import Space
from workers.environments.interface import Description
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse
from workers.formulas.text import RewardExpression, check_setting


class FixedSpace(Space):
    name: Literal["fixed"] = "fixed"

    signals: Annotated[tuple[RewardExpression, ...], Field(min_length=1)]
    """The rewards to compare. All are tried, regardless of `search.mutations`; duplicates count once."""

    @field_validator("signals")
    @classmethod
    def _remove_duplicates(cls, signals: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(signals))

    def check(self, description: Description) -> None:
        for index, reward in enumerate(self.signals):
            check_setting(reward, description.features, "feature", "signals", index)

    def sample(self, random: Random) -> Formula:
        return parse(random.choice(self.signals))

    def everything(self) -> Iterator[Formula]:
        return map(parse, self.signals)

    def candidate_count(self, budget: int) -> int:
        return len(self.signals)

    def list_initial_specs(self) -> list[CandidateSpec]:
        """With hyperparameters, sampling alone could spend the budget before it tries every reward."""
        rewards = self.initial + self.signals if self.hyperparameters else self.initial
        return list(map(CandidateSpec, dict.fromkeys(rewards)))
