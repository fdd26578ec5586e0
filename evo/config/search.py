"""The settings of a search (asynchronous successive halving with GP-UCB)."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from workers.settings import Count, Flag, Integer, SettingError, Settings, Share

MAX_CANDIDATES = 100_000
MAX_SEEDS = 100
MAX_JOBS_PER_LEARNER = 1_000
MAX_EPISODE_STEPS = 10_000_000
EpisodeCount = Annotated[Count, Field(le=1_000)]
EpisodeSteps = Annotated[Count, Field(le=MAX_EPISODE_STEPS)]


class Rung(Settings):
    steps: Count
    """Training steps, counted from the start."""

    games: EpisodeCount = 8
    """Evaluation episodes against each opponent at this rung."""

    game_steps: EpisodeSteps = 5_000
    """The step limit of an evaluation episode."""


def _expand_rung_shorthand(value: object) -> object:
    return value if isinstance(value, dict | Rung) else {"steps": value}


class SearchSettings(Settings):
    max_train_steps: Count | None = None
    """The limit on training steps before finals. It sizes the omitted keys. `evo resume` can raise it."""

    population: Annotated[Count, Field(le=MAX_CANDIDATES)] = 24
    """The number of candidates that the search starts from."""

    mutations: Annotated[Integer, Field(ge=0, le=MAX_CANDIDATES)] = 48
    """The number of mutations that it may add. `evo resume` accepts a larger number."""

    children: Count = 3
    """Mutations added per round."""

    proposals: Annotated[Count, Field(le=1_000)] = 8
    """Mutations sampled per child, of which GP-UCB selects one to train. 1 disables the surrogate."""

    rungs: Annotated[
        tuple[Annotated[Rung, BeforeValidator(_expand_rung_shorthand)], ...],
        Field(min_length=1, max_length=20),
    ] = (Rung(steps=250_000), Rung(steps=750_000), Rung(steps=3_000_000))
    """The steps at which candidates are compared. The last is the full training budget, in finals too."""

    keep: Annotated[Share, Field(gt=0)] = 0.2
    """The fraction of each goal's candidates at a rung that are promoted to the next."""

    top: Annotated[Count, Field(le=100)] = 1
    """Survivors per goal."""

    seeds: Annotated[Count, Field(le=MAX_SEEDS)] = 3
    """Training seeds per candidate."""

    shared_seeds: Flag = True
    """Whether all candidates train on the same seeds. Evolution may then overfit them."""

    refinements: Annotated[Integer, Field(ge=0, le=1_000)] = 0
    """Full trainings per goal after the last rung, to simplify the leader and add seeds to close rivals."""

    lag: Annotated[Count, Field(le=1_000)] = 2
    """A round reads the results of the round this many before it; the rounds between keep workers busy."""

    inherit: Share = 0.0
    """The probability that a child continues its parent's learners at their latest non-final rung."""

    league: Annotated[Count, Field(le=64)] = 4
    """The number of past survivors that play as the training opponent `league`."""

    job_steps: Count = 5_000_000
    """The maximum training steps per job, which bounds the work that a crash loses."""

    @property
    def total_timesteps(self) -> int:
        return self.rungs[-1].steps

    @model_validator(mode="after")
    def _check_rung_steps(self) -> Self:
        for index, (lower, upper) in enumerate(pairwise(self.rungs), 1):
            if upper.steps <= lower.steps:
                raise SettingError(
                    f"must have more steps than the rung before ({lower.steps:,}).", "rungs", index
                )
        if self.total_timesteps > self.job_steps * MAX_JOBS_PER_LEARNER:
            message = (
                f"with job_steps={self.job_steps:,}, the last rung needs over {MAX_JOBS_PER_LEARNER:,} jobs. "
                f"Set job_steps to at least {-(-self.total_timesteps // MAX_JOBS_PER_LEARNER):,}."
            )
            raise SettingError(message, "job_steps")
        return self
