import pytest

from evo.spaces.candidate import CandidateSpec
from evo.spaces.fixed import FixedSpace


def encode_reward(reward):
    return FixedSpace(signals=["0"]).encode_candidate(CandidateSpec(reward))


def test_weights_are_summed_per_kind_and_zero_sums_are_dropped():
    assert list(encode_reward("2*(x > 0.4) + (x > 0.5)").values()) == [2, 3, 1]
    assert list(encode_reward("(x > 0.4) - (x > 0.5)").values()) == [1, -1]


@pytest.mark.parametrize(
    ("first", "second", "is_same_kind"),
    [
        ("x > 0", "x > 12.5", True),
        ("y*abs(z + (x < -1))", "y*abs(z + (x < -0.2))", True),
        ("x > 0.4", "x > -0.4", False),
        ("x > 0.4", "x < 0.4", False),
        ("x == 1", "x == 2", False),
    ],
)
def test_terms_that_differ_only_in_a_threshold_share_a_feature(first, second, is_same_kind):
    assert len(encode_reward(first).keys() & encode_reward(second).keys()) == is_same_kind
