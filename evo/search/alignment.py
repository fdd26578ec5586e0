"""How well a reward's return agrees with a goal's fitness, on the episodes that the search has seen.

This costs no training, but it is a correlation: a term may rise with the fitness and still not teach it.
So alignment only proposes rewards and gives the surrogate a prior, which trained scores can overrule.
"""

from collections.abc import Sequence
from random import Random

import numpy as np

from evo.search.decisions import TermSample
from evo.search.surrogate import FloatArray, compute_normal_scores

PROBE_SAMPLE_WEIGHT = 0.25
"""The weight of an episode of random play, relative to the evaluation of a trained policy."""
RIDGE_PENALTY = 0.01
MIN_EXPLAINED_VARIANCE = 0.01
"""A regression takes no further term that explains less than this fraction of the variance."""
MAX_REGRESSION_TERMS = 4
TERM_DROPOUT = 0.2
"""The probability of hiding each term from a sampled regression, so that correlated terms get a turn."""
MIN_SAMPLE_COUNT = 4


class _Regression:
    """A weighted least-squares problem: `targets` [samples] on `inputs` [samples, terms]."""

    def __init__(self, inputs: FloatArray, targets: FloatArray, sample_weights: FloatArray) -> None:
        self.data = inputs, targets, sample_weights
        columns, sample_weights = np.column_stack([inputs, targets]), sample_weights / sample_weights.sum()
        centered = columns - sample_weights @ columns
        stds = np.sqrt(sample_weights @ centered**2)
        # A constant column may have a standard deviation of a few rounding errors.
        self._stds = np.where(stds > 1e-6 * np.abs(columns).max(axis=0), stds, np.inf)
        standardized = centered / self._stds
        self._correlations = (standardized.T * sample_weights) @ standardized
        self._input_stds = np.nan_to_num(self._stds[:-1], posinf=0)

    def compute_correlations(self, weights: FloatArray, scales: FloatArray) -> FloatArray:
        """Return [2, rewards]: the correlation with the targets of each row of `weights` [rewards, terms].

        In row 1, each term varies by its scale instead of by the standard deviation of its input.
        """
        stds = self._input_stds
        standardized = weights * np.array([stds, scales * (stds > 0)])[:, None]
        variances = ((standardized @ self._correlations[:-1, :-1]) * standardized).sum(axis=-1)
        correlations: FloatArray = (
            standardized @ self._correlations[:-1, -1] / np.sqrt(variances.clip(1e-200))
        )
        return correlations.clip(-1, 1)

    def select_terms(self, max_terms: int, signs: FloatArray) -> tuple[FloatArray, float]:
        """Return sparse weights by forward selection, and the fraction of variance that they leave.

        `signs` [2, terms] is 1 where a weight may be negative (row 0) or positive (row 1).
        """
        ridged = self._correlations + RIDGE_PENALTY * np.eye(len(self._stds))
        residual, selected = ridged.copy(), []
        for _ in range(max_terms):
            covariances = residual[:-1, -1]
            gains = covariances**2 / residual.diagonal()[:-1].clip(RIDGE_PENALTY)
            gains = (gains * np.where(covariances < 0, *signs)).round(9)
            if gains[term := int(gains.argmax())] < MIN_EXPLAINED_VARIANCE:
                break
            selected.append(term)
            residual -= np.outer(residual[term], residual[term]) / residual[term, term]
        weights = np.zeros(len(self._stds) - 1)
        weights[selected] = np.linalg.solve(ridged[np.ix_(selected, selected)], ridged[selected, -1])
        return weights / self._stds[:-1], float(residual[-1, -1])


class Alignment:
    """Regressions of the fitness on the terms, weighted by how well each fits.

    A fitness such as a score is linear in the terms' totals. A ratio is closer to their rates per step.
    """

    def __init__(
        self, probe: Sequence[TermSample], trained: Sequence[TermSample], sign: int, signs: FloatArray
    ) -> None:
        totals, steps, fitnesses = map(np.array, zip(*probe, *trained, strict=True))
        sample_weights = np.repeat([PROBE_SAMPLE_WEIGHT, 1.0], [len(probe), len(trained)])
        targets = sign * fitnesses
        ranks = compute_normal_scores(targets)
        self._signs = signs
        self._regressions = [
            _Regression(*problem, sample_weights)
            for problem in [(totals, targets), (totals, ranks), (totals / steps[:, None], ranks)]
        ]
        residuals = np.array(
            [each.select_terms(MAX_REGRESSION_TERMS, signs)[1] for each in self._regressions]
        )
        self._probabilities = (residuals**-2 / (residuals**-2).sum()).round(6)

    @staticmethod
    def is_identifiable(samples: Sequence[TermSample]) -> bool:
        return len(samples) >= MIN_SAMPLE_COUNT and len({sample.fitness for sample in samples}) > 1

    def score_weights(self, weights: FloatArray, scales: FloatArray) -> FloatArray:
        """Return a value from -1 to 1 for each row of `weights` [rewards, terms].

        A small per-step term can dominate the totals of long episodes, but not the discounted return that
        the learner sees. So a reward is also scored in units of `scales`, and gets the higher score.
        """
        correlations = np.array([each.compute_correlations(weights, scales) for each in self._regressions])
        scores: FloatArray = (self._probabilities[:, None, None] * correlations).sum(axis=0)
        return np.asarray(scores.max(axis=0).round(6))

    def sample_weights(self, random: Random) -> tuple[FloatArray, FloatArray]:
        """Return the weights, up to a factor, of two sparse regressions on a Bayesian bootstrap sample.

        The second cannot use the terms of the first, so it finds their predictors, which may ease learning.
        """
        rng = np.random.default_rng(random.getrandbits(64))
        inputs, targets, sample_weights = random.choices(self._regressions, list(self._probabilities))[0].data
        regression = _Regression(inputs, targets, sample_weights * rng.exponential(size=len(targets)))
        is_visible = rng.random(inputs.shape[1]) >= random.choice([0, TERM_DROPOUT])
        weights, _ = regression.select_terms(
            random.randint(2, MAX_REGRESSION_TERMS), self._signs * is_visible
        )
        is_visible = (weights == 0) & (rng.random(len(weights)) >= TERM_DROPOUT)
        return weights, regression.select_terms(random.randint(1, 2), self._signs * is_visible)[0]
