"""The error rate and power of the sequential test, by seeded simulation."""

import numpy as np
import pytest
from scipy.special import ndtri

from evo.results.score import PairedDifference
from evo.search.sequential import SequentialTest, compute_critical_value

DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(sigma=1.5, size=shape),
    "bimodal": lambda rng, shape: rng.normal(size=shape) + 40 * (rng.random(shape) < 0.5),
}


def sample_differences(distribution, shape):
    """Return the differences between two independent trainings of one reward."""
    first, second = DISTRIBUTIONS[distribution](np.random.default_rng(0), (2, *shape))
    return first - second


def run_comparison(test, differences):
    """Return the verdict and the seed count at which the test stops."""
    look = test.looks[0]
    while next_look := test.find_next_look(differences[:look]):
        look = next_look
    interval = PairedDifference.from_samples(differences[:look], test.get_confidence_level(look))
    return interval.get_verdict(1), look


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize("arguments", [(5, 15), (5, 15, [20, 8, 40]), (5, 6), (10, 30), (5, 100)])
def test_a_reward_differs_from_itself_at_any_look_at_most_5_percent_of_the_time(distribution, arguments):
    test = SequentialTest(*arguments)
    differences = sample_differences(distribution, (20_000, test.looks[-1]))
    has_verdict = np.zeros(len(differences), bool)
    for look in test.looks:
        samples = differences[:, :look]
        t_statistics = abs(samples.mean(axis=1)) / samples.std(axis=1, ddof=1) * look**0.5
        has_verdict |= t_statistics > compute_critical_value(look, test.get_confidence_level(look))
    assert 0.005 < has_verdict.mean() <= 0.05


def test_added_seeds_double_the_power_and_futility_saves_seeds():
    differences = sample_differences("normal", (400, 15)) / 2**0.5

    def simulate_comparisons(test, effect):
        verdicts, looks = zip(*(run_comparison(test, row) for row in differences + effect), strict=True)
        return verdicts.count("better") / len(verdicts), np.mean(looks)

    assert simulate_comparisons(SequentialTest(5, 5), 1)[0] < 0.45
    assert simulate_comparisons(SequentialTest(5, 15), 1)[0] > 0.83
    false_rate, mean_seed_count = simulate_comparisons(SequentialTest(5, 15), 0)
    assert false_rate < 0.04
    assert mean_seed_count < 11


@pytest.mark.parametrize(
    ("differences", "expected"),
    [
        ([0, 0, 0, 0, 0], None),
        ([2, 2, 2, 2, 2], None),
        ([3, 4, 5, 6, 7], None),
        ([-2, -1, 0, 1, 2], None),
        ([1, 2, 3, 4, 5.5], 10),
        ([-3, -2, -1, 0, 1] * 2, 15),
        ([-2.5, -1.5, -0.5, 0.5, 1.5] * 3, None),
    ],
    ids=["tied", "constant", "significant", "futile", "open", "still open", "at the limit"],
)
def test_seeds_are_added_only_while_a_verdict_is_open_and_within_reach(differences, expected):
    assert SequentialTest(5, 15).find_next_look(differences) == expected


def test_levels_spend_the_error_rate_equally_and_added_looks_change_none():
    planned, extended = SequentialTest(5, 15), SequentialTest(5, 15, [8, 20])
    levels = [planned.get_confidence_level(look) for look in planned.looks]
    assert (planned.looks, extended.looks) == ([5, 10, 15], [5, 8, 10, 15, 20])
    assert [extended.get_confidence_level(look) for look in planned.looks] == levels
    walks = np.random.default_rng(0).normal(size=(400_000, 3)).cumsum(axis=1) / np.sqrt([1, 2, 3])
    has_crossed = np.logical_or.accumulate(abs(walks) > ndtri((1 + np.array(levels)) / 2), axis=1)
    assert has_crossed.mean(axis=0) == pytest.approx([0.012, 0.024, 0.036], abs=0.001)
    assert SequentialTest(5, 5, [10]).get_confidence_level(5) == 0.95
