import numpy as np
import pytest

from workers.environments.actions import ActionSpec
from workers.environments.interface import Description


@pytest.mark.parametrize(
    ("spec", "output_size", "dtype", "noop_batch"),
    [
        (ActionSpec.discrete(3, noop=1), 3, np.int32, [1, 1]),
        (ActionSpec.multi_discrete([3, 4], noop=[2, 0]), 7, np.int32, [[2, 2], [0, 0]]),
        (ActionSpec.multi_binary(3), 3, np.int32, [[0, 0]] * 3),
        (ActionSpec.box([-1, 0.5], [1, np.inf]), 2, np.float32, [[0, 0], [0.5, 0.5]]),
    ],
)
def test_batch_layout(spec, output_size, dtype, noop_batch):
    assert spec.output_size == output_size
    batch, sample = spec.allocate_batch(2, (5,)), spec.sample_batch(np.random.default_rng(0), 2, (5,))
    assert batch.tolist() == [noop_batch] * 5
    assert (batch.dtype, sample.dtype, sample.shape) == (dtype, dtype, batch.shape)


def test_discrete_sample_matches_numpy_integers():
    sample = ActionSpec.discrete(5).sample_batch(np.random.default_rng(3), 7, (9,))
    assert np.array_equal(sample, np.random.default_rng(3).integers(5, size=(9, 7), dtype=np.int32))


def test_sample_covers_each_dimension():
    sample = ActionSpec.multi_discrete([2, 4]).sample_batch(np.random.default_rng(0), 200)
    assert [set(row) for row in sample.tolist()] == [{0, 1}, {0, 1, 2, 3}]


def test_box_sample_is_finite_and_within_bounds():
    spec = ActionSpec.box([2, 1, -np.inf, -np.inf], [4, np.inf, -1, np.inf])
    sample = spec.sample_batch(np.random.default_rng(0), 4000)
    assert (sample.min(axis=1) >= spec.low).all()
    assert (sample.max(axis=1) <= spec.high).all()
    assert sample.mean(axis=1) == pytest.approx([3, 2, -2, 0], abs=0.1)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (ActionSpec.discrete(5, mask_offset=1), [{1, 2, 4}]),
        (ActionSpec.multi_discrete([2, 3], mask_offset=1), [{1}, {0, 2}]),
    ],
)
def test_sample_respects_masks_in_observation(spec, expected):
    observations = np.tile(np.float32([9, 0, 1, 1, 0, 1, 9])[:, None], 200)
    sample = spec.sample_batch(np.random.default_rng(0), 200, masks=spec.get_masks(observations))
    assert [set(row) for row in np.atleast_2d(sample).tolist()] == expected


def test_invalid_specs_are_rejected():
    with pytest.raises(ValueError, match=r"\(3,\) must be within"):
        ActionSpec.discrete(3, noop=3)
    with pytest.raises(ValueError, match="one noop value per dimension"):
        ActionSpec.multi_discrete([2, 2], noop=[0])
    with pytest.raises(ValueError, match="not a box"):
        _ = ActionSpec.box([0], [1]).discrete_count


def test_description_defaults_to_discrete_spec():
    assert Description(4, 3, 1, {}, {}, ["none"]).action_spec == ActionSpec.discrete(3, noop=1)
