import numpy as np
import pytest

from evo.search.surrogate import Observation, Surrogate, compute_normal_scores
from evo.spaces.candidate import CandidateSpec
from evo.spaces.encoding import encode_terms


def encode_reward(reward):
    return encode_terms(CandidateSpec(reward))


def observe_ranking(rewards, progress=1.0):
    return [Observation(encode_reward(reward), 0, progress, -rank) for rank, reward in enumerate(rewards)]


def predict_scores(observations, rewards, alignments=None):
    alignments = np.array(alignments or [0] * len(rewards))
    return Surrogate(observations, rescales=True).predict(list(map(encode_reward, rewards)), alignments)


def test_the_mean_combines_the_terms_that_ranked_well():
    observations = observe_ranking(["a", "b", "c", "-b", "-a"])
    mean, _ = predict_scores(observations, ["a + b", "a - b", "b - a", "-a - b"])
    assert list(mean) == sorted(mean, reverse=True)


def test_an_unseen_term_raises_the_standard_deviation():
    _, std = predict_scores(observe_ranking(["a", "b", "-a"]), ["a", "a + z"])
    assert std[0] < std[1]


def test_an_unseen_threshold_is_predicted_from_its_kind():
    mean, _ = predict_scores(observe_ranking(["(x > 0.4)", "y", "(x < 0.4)"]), ["(x > 0.5)", "(x < 0.5)"])
    assert mean[0] > 0 > mean[1]


def test_one_candidate_without_features_gives_the_prior():
    mean, std = predict_scores(observe_ranking(["0"]), ["a"])
    assert mean[0] == 0 < std[0]


def test_a_first_rung_that_contradicts_the_last_is_discounted():
    rewards = [f"{weight}*a" for weight in range(-6, 7)]
    last = observe_ranking(rewards)
    agreeing, opposed = (last + observe_ranking(first, 1 / 9) for first in (rewards, rewards[::-1]))
    correlations = [
        Surrogate(each, rescales=True).noise.compute_correlation(1 / 9) for each in (agreeing, opposed)
    ]
    assert correlations == pytest.approx([0.96, 0.09], abs=0.01)
    mean, _ = predict_scores(opposed, ["-5*a", "5*a"])
    assert mean[0] > mean[1]


def test_alignment_is_a_prior_that_scores_overrule():
    mean, _ = predict_scores(observe_ranking(["a"]), ["b", "c"], [1, -1])
    assert mean[0] > mean[1]
    misled = [Observation({"a": value}, value, 1.0, -value) for value in np.linspace(-1, 1, 12)]
    mean, _ = predict_scores(misled, ["a", "-a"], [1, -1])
    assert mean[0] < mean[1]


def test_tied_values_share_a_normal_score():
    assert compute_normal_scores(np.array([7, 1e9, 7, -1])) == pytest.approx([0, 1.15, 0, -1.15], abs=0.01)
