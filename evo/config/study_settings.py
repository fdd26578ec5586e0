"""The `study` section of a study's config."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evo.config.search import EpisodeCount, EpisodeSteps
from workers.environments.interface import NO_OPPONENT
from workers.formulas.text import FormulaText
from workers.settings import Count, SettingError, Settings


class StudySettings(Settings):
    trials: Annotated[Count, Field(ge=2, le=10_000)] = 10
    """The number of independent training runs (seeds) for each learner."""

    earlier_trials: Annotated[tuple[Count, ...], Field(max_length=10_000)] = ()
    """The value of `trials` before each extension by `evo resume`. No batch of trials spans one of them."""

    steps: Count = 18_000
    """Timesteps per trial; 18,000 are 15 minutes at 20 steps a second. A recording sets its own length."""

    opponent: str = NO_OPPONENT
    """The learner's opponent, in a two-player environment."""

    fitness: FormulaText = "score"
    """A formula over metrics. It is applied to their means over a trial's episodes."""

    direction: Literal["maximize", "minimize"] | None = None
    """Whether higher or lower fitness is better. By default `score` is maximized, and any other fitness
    has no direction: more `steps` are better in CartPole and worse in MountainCar."""

    result: Literal["training", "fresh"] = "fresh"
    """Which fitness is reported as the result. With a recording it is always `fresh`."""

    last_episodes: Count = 10
    """The number of final training episodes that give a trial's `training` fitness."""

    games: EpisodeCount = 20
    """The number of evaluation episodes, without feedback, that give a trial's `fresh` fitness."""

    game_steps: EpisodeSteps = 20_000
    """The maximum length of an evaluation episode."""

    trials_per_job: Annotated[Count, Field(le=1_000)] = 32
    """The number of trials batched in one job. Lower values make more jobs, for more workers."""

    job_steps: Count = 6_000
    """The maximum number of timesteps per trial in one job."""

    action_names: tuple[Annotated[str, Field(min_length=1, max_length=40)], ...] = ()
    """The name of each action in the page of `evo teach`. By default, the environment's own."""

    @model_validator(mode="after")
    def _validate_earlier_trials(self) -> Self:
        if any(earlier >= later for earlier, later in pairwise([*self.earlier_trials, self.trials])):
            raise SettingError(
                f"must be increasing and below trials={self.trials}, but is {list(self.earlier_trials)}.",
                "earlier_trials",
            )
        return self

    def get_direction(self) -> Literal["maximize", "minimize"] | None:
        """Return `direction`, or its default for this `fitness`."""
        return self.direction or ("maximize" if self.fitness == "score" else None)
