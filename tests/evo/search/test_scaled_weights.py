from random import Random

import numpy as np
import pytest

from evo.config.loading import load_search_config
from evo.search.decisions import ProbeResult
from evo.search.probing import decide_probe
from evo.search.scaled_weights import ScaledWeights
from evo.search.term_statistics import TermStatistics
from tests.evo.search.synthetic import RULES, SETTINGS
from workers.formulas.parsing import parse

UNIT_RANGE = {"low": -1, "high": 1}


def scale_space(space, scales):
    config = load_search_config(SETTINGS | {"space": space})
    statistics = TermStatistics(decide_probe(config).terms, 0.9)
    statistics.add_probe(ProbeResult(scales, {}))
    return ScaledWeights(config, statistics)


@pytest.mark.parametrize(
    ("weights", "scales", "expected"),
    [
        ({"won": UNIT_RANGE, "moved": UNIT_RANGE}, (1, 20), "won - 0.025*moved"),
        ({"won": UNIT_RANGE, "moved": UNIT_RANGE}, (1, 0.05), "0.1*won - moved"),
        ({"won": [10], "moved": UNIT_RANGE}, (1, 20), "10*won - 0.25*moved"),
        ({"won": UNIT_RANGE, "moved": [-0.1, 0, 0.1]}, (1, 20), "won - 0.1*moved"),
    ],
    ids=["dense term", "tiny term", "forced weight", "short list"],
)
def test_contributions_become_allowed_weights_with_the_same_ratio(weights, scales, expected):
    scaled = scale_space({"weights": weights}, scales)
    actual = scaled.extract_weights(scaled.build_reward(np.array([1, -0.5])))
    assert actual == pytest.approx(scaled.extract_weights(parse(expected)), rel=0.45)


def test_samples_are_sparse_and_keep_a_term_whose_range_excludes_zero():
    weights = dict.fromkeys(RULES, UNIT_RANGE) | {"ball_x": {"low": -1, "high": -1e-4, "log": True}}
    scaled = scale_space({"weights": weights}, (1, 1, 1, 20, 10, 5))
    rewards = [scaled.build_reward(scaled.sample_contributions(Random(seed))) for seed in range(30)]
    samples = np.array(list(map(scaled.extract_weights, rewards)))
    assert np.count_nonzero(samples[:, :5], axis=1).max() == 4
    assert (samples[:, 5] <= -1e-4).all()
    assert np.abs(samples).max(axis=0)[[0, 3]] == pytest.approx([1, 1 / 20])


def test_dense_samples_add_only_the_terms_whose_sign_is_prescribed():
    weights = {rule: {"low": 0, "high": 1} for rule in RULES} | {"ball_x": UNIT_RANGE}
    scaled = scale_space({"weights": weights}, (1,) * 6)
    samples = np.array([scaled.sample_dense_contributions(Random(seed)) for seed in range(200)])
    assert scaled.signed_fraction == 5 / 6
    # A sparse sample has each term half of the time, and 0.5 + 0.5 * 0.8 = 0.9.
    assert (samples != 0).mean(axis=0) == pytest.approx([0.9] * 5 + [0.5], abs=0.08)
    assert (samples[:, :5] >= 0).all()


@pytest.mark.parametrize(
    ("won_range", "expected"),
    [
        ({"low": 0, "high": 200}, [1 / 200, 1]),
        ({"low": 0, "high": 2}, [3, 20]),
        ({"low": -200, "high": 200}, [3, 20]),
        ({"low": 0.01, "high": 200, "log": True}, [3, 20]),
    ],
    ids=["scaled", "similar bounds", "unknown sign", "log range"],
)
def test_ranges_that_their_author_scaled_replace_the_measured_scales(won_range, expected):
    scaled = scale_space({"weights": {"won": won_range, "moved": {"low": -1, "high": 0}}}, (3, 20))
    assert scaled.scales == pytest.approx(expected)


def test_terms_with_a_prescribed_sign_do_not_make_a_reward_long():
    weights = dict.fromkeys(["hit", "moved", "distance", "ball_x"], UNIT_RANGE) | {"won - lost": [0, 1]}
    scaled = scale_space({"weights": weights}, (1,) * 5)
    reward = parse("won - lost + 0.4*hit + 0.3*moved + 0.2*distance + 0.1*ball_x")
    assert list(scaled.iterate_simplifications(reward, [])) == [reward - parse("0.1*ball_x")]


def test_simplifications_drop_zero_terms_and_then_the_smallest_contributions():
    scaled = scale_space({"weights": dict.fromkeys([*RULES, "ball_x"], UNIT_RANGE)}, (1, 1, 1, 20, 10, 5))
    reward = parse("won - lost + 0.3*hit + 0.1*moved + 0.1*distance + 0.1*ball_x")
    assert list(map(str, scaled.iterate_simplifications(reward, ["won"]))) == [
        "-lost + 0.1*ball_x + 0.1*distance + 0.1*moved",
        "-lost + 0.3*hit + 0.1*ball_x + 0.1*distance + 0.1*moved",
    ]


def test_an_event_that_random_play_missed_gets_its_scale_from_evaluations():
    statistics = TermStatistics(("dense", "bonus", "never"), 0.9)
    statistics.add_probe(ProbeResult((7, 0, 0), {}))
    assert statistics.compute_scales() == (7, 1, 1)
    statistics.add_totals((900, 100, 0), episode_steps=20)
    assert statistics.compute_scales() == pytest.approx((7, 50, 1))
    assert statistics.list_zero_terms() == ["never"]


def test_nothing_is_called_zero_without_measurements():
    assert TermStatistics(("won",), 0.9).list_zero_terms() == []
