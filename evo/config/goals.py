"""A goal is what the designer wants: a formula over measured metrics, never over the reward."""

import statistics
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from workers.environments.interface import LEAGUE, NO_OPPONENT, SELF, Description
from workers.formulas.parsing import parse
from workers.formulas.text import FormulaText, RewardExpression, check_setting
from workers.jobs.interface import Metrics
from workers.settings import SettingError, Settings
from workers.suggestions import format_unknown_name

Opponents = Annotated[tuple[str, ...], Field(min_length=1, max_length=100)]


def _compute_interquartile_mean(values: Sequence[float]) -> float:
    # Four copies of each value, so that a quarter of them is a whole number.
    return statistics.fmean(sorted([*values] * 4)[len(values) : -len(values)])


def _compute_mean_minus_std(values: Sequence[float]) -> float:
    return statistics.fmean(values) - float(np.std(values, ddof=len(values) > 1))


STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "interquartile-mean": _compute_interquartile_mean,
    "worst": min,
    "mean-minus-spread": _compute_mean_minus_std,
}


class Goal(Settings):
    fitness: FormulaText
    """A formula over metrics. It is applied to their means per episode, then averaged over the opponents."""

    direction: Literal["maximize", "minimize"] = "maximize"
    """Whether higher or lower fitness is better."""

    statistic: Literal["mean", "median", "interquartile-mean", "worst", "mean-minus-spread"] = "mean"
    """How the search aggregates a candidate's fitness over training seeds."""

    opponents: Opponents = (NO_OPPONENT,)
    """The opponents against which fitness is evaluated. Omit it in a single-agent environment."""

    training: Opponents | None = None
    """The training opponents, by default `opponents`. Repeat a name to give it more environments."""

    held_out: Annotated[tuple[str, ...], Field(max_length=100)] = ()
    """Opponents that only finals evaluate against, to show whether a policy generalizes."""

    standard: RewardExpression | None = None
    """A hand-written reward, which finals train as a baseline."""

    @property
    def training_opponents(self) -> tuple[str, ...]:
        """Sorted. Goals with equal training opponents share their learners."""
        return tuple(sorted(self.training or self.opponents))

    @property
    def sign(self) -> int:
        """The factor that makes a higher fitness better."""
        return 1 if self.direction == "maximize" else -1

    def compute_opponent_fitness(self, metrics: Metrics, opponent: str) -> float:
        values = {name: np.asarray(value) for name, value in metrics[opponent].items()}
        return float(parse(self.fitness).evaluate(values))

    def compute_fitness(self, metrics: Metrics) -> float:
        """Return one learner's fitness, which is not finite where the formula is undefined."""
        total = sum(self.compute_opponent_fitness(metrics, opponent) for opponent in self.opponents)
        return total / len(self.opponents)

    def aggregate_seeds(self, fitnesses: Sequence[float]) -> float:
        return self.sign * STATISTICS[self.statistic]([self.sign * fitness for fitness in fitnesses])

    def validate_names(self, description: Description) -> None:
        check_setting(self.fitness, description.metric_names, "metric", "fitness")
        if self.standard is not None:
            check_setting(self.standard, description.features, "feature", "standard")
        available = list(description.opponents)
        if self.opponents == (NO_OPPONENT,) and NO_OPPONENT not in available:
            raise SettingError(
                f"this environment needs opponents. Choose from: {', '.join(available)}.", "opponents"
            )
        for key, names, allowed in [
            ("opponents", self.opponents, available),
            ("training", self.training or (), [*available, LEAGUE] if SELF in available else available),
            ("held_out", self.held_out, available),
        ]:
            for index, name in enumerate(names):
                if name not in allowed:
                    raise SettingError(format_unknown_name("opponent", name, allowed), key, index)
        for index, name in enumerate(self.held_out):
            if name in self.opponents or name in self.training_opponents:
                raise SettingError(
                    f"{name} is not held out, as it is also in `opponents` or `training`.", "held_out", index
                )
