"""Ranking the candidates of the last rung, whose scores are noisy and have unequal numbers of seeds."""

import math
import statistics
from dataclasses import dataclass, replace

import numpy as np

from evo.config.models import SearchConfig
from evo.search.goal_model import GoalModel
from evo.search.population import Candidate, Population
from evo.search.scaled_weights import SHORT_REWARD_TERMS
from workers.formulas.parsing import parse

TIE_FRACTION, TIE_STANDARD_ERRORS = 0.01, 0.5
"""Scores tie within both this fraction of the range of a goal's scores and this many standard errors."""
LONG_TIE_STANDARD_ERRORS = 1.0
"""The standard errors if the best reward is long, as its further terms must be shown to matter."""
CHILD_TIE_FRACTION = 0.05
"""The fraction for a child of that reward, such as its simplification, which has few seeds."""
ASSUMED_NOISE_FRACTION = 0.2
"""The standard deviation over seeds, as a fraction of that range, until it is measured."""
CLOSE_STANDARD_ERRORS = 1.5
MAX_CONTENDERS = 100
UNPREDICTED_VARIANCE_FRACTION = 0.3
"""The assumed share of the variance of the contenders' scores that is neither noise nor predicted."""
MAX_PREDICTION_SEEDS = 2.0
"""The surrogate's prediction of a score counts as at most this many seeds."""


@dataclass(frozen=True)
class Contender:
    candidate: Candidate
    score: float
    """The estimated fitness, signed so that higher is better."""
    by_seed: tuple[float, ...]

    @property
    def seed_count(self) -> int:
        return len(self.by_seed)


def is_reward_long(config: SearchConfig, candidate: Candidate) -> bool:
    return config.space.count_unsigned_terms(parse(candidate.reward)) > SHORT_REWARD_TERMS


class FinalPick:
    def __init__(self, config: SearchConfig, population: Population, goal: str, model: GoalModel) -> None:
        last_rung, sign = len(config.search.rungs) - 1, config.goals[goal].sign
        contenders = [
            Contender(candidate, sign * fitness, decision.by_seed)
            for candidate, _, fitness in population.list_best_candidates(goal)
            if (decision := candidate.get_score(goal, last_rung))
        ]
        variances = [statistics.variance(each.by_seed) for each in contenders if each.seed_count > 1]
        self._config = config
        self._range = population.compute_score_range(goal)
        self._is_noise_measured = bool(variances)
        self._noise = (
            math.sqrt(statistics.fmean(variances)) if variances else ASSUMED_NOISE_FRACTION * self._range
        )
        contenders = self._sort_contenders(contenders)[:MAX_CONTENDERS]
        self._contenders = self._sort_contenders(self._shrink_scores(contenders, model))

    def select_leaders(self, count: int) -> list[Contender]:
        """Return the `count` best. Of those that tie with the best, the one with the fewest terms leads."""
        remaining, leaders = list(self._contenders), []
        for _ in range(min(count, len(remaining))):
            best = remaining[0]
            tied = [each for each in remaining if self._is_tied(each, best)]
            leaders.append(min(tied, key=lambda each: each.candidate.term_count))
            remaining.remove(leaders[-1])
        return leaders

    def list_close_contenders(self) -> list[Contender]:
        """Return those that another seed might make the best, best first. Empty if the best has no rival."""
        close = [
            each
            for each in self._contenders
            if self._contenders[0].score - each.score
            < CLOSE_STANDARD_ERRORS * self._compute_standard_error(each, self._contenders[0])
        ]
        return close if len(close) > 1 else []

    def _sort_contenders(self, contenders: list[Contender]) -> list[Contender]:
        return sorted(
            contenders, key=lambda each: (-self._compute_lower_bound(each), each.candidate.creation_index)
        )

    def _shrink_scores(self, contenders: list[Contender], model: GoalModel) -> list[Contender]:
        """Move noisy scores towards those that similar candidates and earlier rungs predict."""
        scores = np.array([each.score for each in contenders])
        if not (model.has_surrogate and contenders and scores.var()):
            return contenders
        predicted = model.predict_scores([each.candidate.id for each in contenders])
        priors = scores.mean() + scores.std() * (predicted - predicted.mean())
        noise_fraction = self._noise**2 / scores.var() if self._is_noise_measured else model.noise_variance
        weight = min(noise_fraction / UNPREDICTED_VARIANCE_FRACTION, MAX_PREDICTION_SEEDS)
        return [
            replace(
                each, score=float(each.score + (prior - each.score) * weight / (weight + each.seed_count))
            )
            for each, prior in zip(contenders, priors, strict=True)
        ]

    def _is_tied(self, contender: Contender, best: Contender) -> bool:
        is_long = is_reward_long(self._config, best.candidate)
        is_child = contender.candidate.parent == best.candidate.id
        fraction = CHILD_TIE_FRACTION if is_long and is_child else TIE_FRACTION
        standard_errors = LONG_TIE_STANDARD_ERRORS if is_long else TIE_STANDARD_ERRORS
        margin = min(fraction * self._range, standard_errors * self._compute_standard_error(contender, best))
        return self._compute_lower_bound(best) - self._compute_lower_bound(contender) <= margin

    def _compute_lower_bound(self, contender: Contender) -> float:
        """Subtract a standard error, so that one lucky seed does not outrank the mean of several."""
        return contender.score - self._noise / math.sqrt(contender.seed_count)

    def _compute_standard_error(self, first: Contender, second: Contender) -> float:
        return self._noise * math.sqrt(1 / first.seed_count + 1 / second.seed_count)
