import math

import pytest

from evo.results.finals import compute_max_drawdown
from evo.results.score import ConfidenceInterval, Score


def test_interval_matches_hand_computed_student_t():
    # The standard error is sqrt(2.5 / 5), and t for 4 degrees of freedom is 2.776.
    expected = {"mean": 3, "low": 1.037, "high": 4.963}
    assert Score((1, 2, 3, 4, 5)).interval_to_json() == pytest.approx(expected, abs=1e-3)


def test_paired_difference_detects_small_effect_despite_seed_variance():
    baseline, candidate = Score((0, 10, 20, 30, 40)), Score((1, 11.5, 21, 30.5, 41))
    assert candidate.interval.overlaps(baseline.interval)
    assert candidate.compute_difference(baseline).get_verdict(sign=1) == "better"
    assert candidate.compute_difference(baseline).get_verdict(sign=-1) == "worse"
    assert not Score(candidate.by_seed[::-1]).compute_difference(baseline).is_significant
    assert candidate.compute_difference(candidate).get_verdict(sign=1) == "not distinguishable"


def test_difference_pairs_values_by_seed_number():
    pooled, earlier = Score((50, 60, 3, 5)), Score((1, 3), seeds=(2, 3))
    assert pooled.count_shared_seeds(earlier) == len(earlier.by_seed)
    assert pooled.compute_difference(earlier).to_json() == {"mean": 2, "low": 2, "high": 2}
    assert not Score((50, 60)).count_shared_seeds(earlier)
    assert not Score().count_shared_seeds(earlier)


def test_disjoint_intervals_do_not_overlap():
    lower, higher = ConfidenceInterval(1, 0, 2), ConfidenceInterval(4, 3, 5)
    assert not lower.overlaps(higher)
    assert not higher.overlaps(lower)


def test_json_has_only_the_keys_of_its_state():
    no_interval = {"mean": None, "low": None, "high": None}
    assert Score().to_json() == no_interval
    assert Score(failure="diverged").to_json() == {**no_interval, "failure": "diverged"}
    assert Score((2, 2)).to_json("by_trial") == {"mean": 2, "low": 2, "high": 2, "by_trial": [2, 2]}
    assert Score((2, 2), seeds=(5, 6)).to_json()["seeds"] == [5, 6]


@pytest.mark.parametrize("value", [math.nan, math.inf, -1e300])
def test_undefined_value_leaves_score_without_values(value):
    assert Score.from_values([1, value]) == Score()


def test_max_drawdown_is_largest_drop_from_running_best():
    assert compute_max_drawdown([1, 5, 2, 7, 6], sign=1) == 3
    assert compute_max_drawdown([1, 5, 2, 7, 6], sign=-1) == 6
