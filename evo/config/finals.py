"""The settings of finals, in which survivors and baselines are retrained on fresh seeds."""

from typing import Annotated, Literal

from pydantic import Field

from evo.config.search import EpisodeCount, EpisodeSteps
from workers.settings import Count, Integer, Settings

MIN_SEED_COUNT, MAX_SEED_COUNT = 5, 100
SeedCount = Annotated[Integer, Field(ge=MIN_SEED_COUNT, le=MAX_SEED_COUNT)]


class FinalsSettings(Settings):
    seeds: SeedCount = 5
    """The fresh training seeds that each survivor and baseline starts with."""

    max_seeds: SeedCount | None = None
    """The limit up to which seeds are added while a verdict is open. None means three times `seeds`."""

    baselines: tuple[Literal["zero", "random", "idle"], ...] = ("zero", "random", "idle")
    """The baselines besides a goal's `standard`. `zero` is trained with the reward 0."""

    games: EpisodeCount = 20
    """Evaluation episodes against each opponent."""

    game_steps: EpisodeSteps = 20_000
    """The step limit of an evaluation episode."""

    checkpoints: Annotated[Count, Field(le=100)] = 4
    """Evenly spaced evaluations on each learning curve. The last is the result."""

    @property
    def seed_limit(self) -> int:
        """The most seeds that a target can get. A `max_seeds` below `seeds` adds none."""
        return max(self.seeds, self.max_seeds or min(3 * self.seeds, MAX_SEED_COUNT))
