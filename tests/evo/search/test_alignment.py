from random import Random

import numpy as np
import pytest

from evo.search.alignment import Alignment
from evo.search.decisions import TermSample

ANY_SIGN = np.ones((2, 4))


def sample_episodes():
    """The fitness is 2 * term 0 - 0.01 * term 1. Term 2 is unrelated, and term 3 is constant."""
    rows = np.random.default_rng(0).normal(size=(40, 3)) * [1, 100, 5]
    return [TermSample((*row, 0.1), 10, 2 * row[0] - 0.01 * row[1]) for row in rows]


def sample_median_weights(alignment):
    return np.median([alignment.sample_weights(Random(seed))[0] for seed in range(9)], axis=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_regression_recovers_the_ratio_of_a_linear_fitness(sign):
    weights = sample_median_weights(Alignment([], sample_episodes(), sign, ANY_SIGN))
    assert weights / abs(weights[0]) == pytest.approx(sign * np.array([1, -0.005, 0, 0]), rel=0.05)


def test_a_regression_omits_a_term_whose_range_excludes_its_sign():
    weights = sample_median_weights(Alignment([], sample_episodes(), 1, np.array([[0.0] * 4, [1.0] * 4])))
    assert weights[0] > 0 == weights[1]


def test_the_score_is_the_correlation_of_the_return_with_the_fitness():
    weights = np.array([[2, -0.01, 0, 0], [-4, 0.02, 0, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    scores = Alignment(sample_episodes(), [], 1, ANY_SIGN).score_weights(weights, np.array([1, 100, 5, 1]))
    assert scores == pytest.approx([1, -1, 0, 0], abs=0.02)


def test_a_term_with_large_totals_and_a_small_scale_leaves_a_reward_aligned():
    alignment, weights = Alignment(sample_episodes(), [], 1, ANY_SIGN), np.array([[2, -0.01, 4, 0]])
    assert alignment.score_weights(weights, np.array([1, 100, 5, 1])) < 0.4
    assert alignment.score_weights(weights, np.array([1, 100, 0.05, 1])) > 0.95


def test_a_constant_fitness_identifies_nothing():
    assert not Alignment.is_identifiable([sample._replace(fitness=3) for sample in sample_episodes()])


def test_the_second_regression_finds_a_predictor_of_the_first_ones_term():
    rows = np.random.default_rng(0).normal(size=(40, 2))
    samples = [TermSample((hit, noise / 2 - hit, 0, 0), 10, hit) for hit, noise in rows]
    regressions = [Alignment([], samples, 1, ANY_SIGN).sample_weights(Random(seed)) for seed in range(9)]
    assert np.sign(np.median(regressions, axis=0)).tolist() == [[1, 0, 0, 0], [0, -1, 0, 0]]
