"""The contract between the search and a search space."""

from abc import abstractmethod
from collections.abc import Iterator
from random import Random
from typing import Annotated

from pydantic import Field, model_validator

from evo.spaces.candidate import CandidateSpec
from evo.spaces.encoding import Features, encode_terms
from evo.spaces.hyperparameters import MAX_HYPERPARAMETERS, HyperparameterValues
from workers.environments.interface import Description
from workers.formulas.formula import Formula
from workers.formulas.text import RewardExpression
from workers.settings import Settings

LONGEST_NUMBER = -1.23456789012e-100
"""No number takes more characters in a formula."""
MAX_INITIAL_REWARDS = 100


class Space(Settings):
    """A search space of rewards. It may return duplicates: the sampler discards those that it has seen."""

    hyperparameters: dict[str, HyperparameterValues] = Field(
        default_factory=dict, max_length=MAX_HYPERPARAMETERS
    )
    """Settings of the learner that are searched with the reward, each with a list of choices or a range."""

    initial: Annotated[tuple[RewardExpression, ...], Field(max_length=MAX_INITIAL_REWARDS)] = ()
    """Rewards that the first population includes. They need not belong to the space."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_sections(cls, value: object) -> object:
        """YAML reads a section whose entries are all commented out as null."""
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if item is not None or key not in Space.model_fields}

    @abstractmethod
    def check(self, description: Description) -> None:
        """Raise `SettingError` if the environment lacks a feature that the space uses."""

    def build_largest_reward(self) -> str | None:
        """Return a formula with at least as many terms and characters as any in the space, if known."""
        return None

    @abstractmethod
    def sample(self, random: Random) -> Formula:
        """Return a random reward."""

    def mutate(self, parent: Formula, random: Random) -> Formula | None:
        """Return a reward near `parent`, or None if the space has no mutations."""
        return None

    def everything(self) -> Iterator[Formula]:
        """Yield every reward of a finite space. The sampler uses it once sampling finds nothing unseen."""
        return iter(())

    def candidate_count(self, budget: int) -> int:
        """Return how many rewards a search tries when it may try `budget`."""
        return budget

    def contains_reward(self, reward: Formula) -> bool:
        """Return whether `everything` yields `reward`."""
        return reward in self.everything()

    def count_unsigned_terms(self, reward: Formula) -> int:
        """Return how many terms of `reward` have no prescribed sign. Only those make a reward too long."""
        return len(reward.terms)

    def get_initial_rewards(self) -> tuple[str, ...]:
        """Return `initial`, unless a plug-in's space has declared a different setting of that name."""
        own_field, base_field = (model.model_fields["initial"] for model in (type(self), Space))
        return self.initial if own_field.annotation == base_field.annotation else ()

    def list_initial_specs(self) -> list[CandidateSpec]:
        """Return the candidates that every search tries first, with the settings under `learner`."""
        return list(map(CandidateSpec, dict.fromkeys(self.get_initial_rewards())))

    def encode_candidate(self, spec: CandidateSpec) -> Features:
        """Return the features by which the surrogate compares the reward of `spec` with others."""
        return encode_terms(spec)
