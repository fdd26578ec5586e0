"""Converts an environment's own observations to the rows that a learner receives."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from workers.arrays import Floats
from workers.compilation import kernel
from workers.environments.adapters.action_space import MAX_BOUND
from workers.environments.adapters.flattening import compute_bounds, flatten_observations, list_encoded_leaves
from workers.environments.wrappers.frame_stack import Bytes


class ObservationFlattener:
    def __init__(self, space: Space[Any], *, normalize: bool, sort_charset: bool) -> None:
        self._space, self._leaves, self._sort_charset = space, list_encoded_leaves(space), sort_charset
        self._is_box = isinstance(space, Box)
        low, high = (
            np.clip(bound.astype(np.float64), -MAX_BOUND, MAX_BOUND) for bound in compute_bounds(self._leaves)
        )
        is_bounded = (low > -MAX_BOUND) & (low < high) & (high < MAX_BOUND)
        # Entries in [0, 1] are not rescaled, which keeps one-hot encodings sparse.
        is_rescaled = normalize & is_bounded & ((low != 0) | (high != 1))
        self._center = np.where(is_rescaled, (low + high) / 2, 0).astype(np.float32)
        self._half_range = np.where(is_rescaled, (high - low) / 2, 1).astype(np.float32)
        self._pixel_gain = 255 // max(int(high.max()), 1)

    def flatten_batch(self, observations: Sequence[Any]) -> Floats:
        """Return a new array of the observations in the environment's units, [num_envs, observation_size]."""
        try:
            flat_observations = (
                np.array(observations, np.float32)
                if self._is_box
                else flatten_observations(self._leaves, observations, sort_charset=self._sort_charset)
            )
            return flat_observations.reshape(len(observations), len(self._center))
        except (ValueError, TypeError, LookupError) as error:
            raise ValueError(f"an observation does not fit its space, {self._space}: {error}") from error

    def write_normalized_rows(self, flat_observations: Floats, out: Floats) -> None:
        """Write the transpose of `flat_observations` to `out`, with bounded entries rescaled to [-1, 1]."""
        _rescale_entries(flat_observations, self._center, self._half_range, out)

    def to_images(self, observations: Sequence[Any]) -> list[Bytes]:
        """Return images for `FrameStack`: scaled up to about 255, and 2-D if they have one channel."""
        images = [np.asarray(observation, np.uint8) * self._pixel_gain for observation in observations]
        return [image[..., 0] if image.shape[2:] == (1,) else image for image in images]


@kernel
def _rescale_entries(flat_observations: Floats, center: Floats, half_range: Floats, out: Floats) -> None:
    for entry in range(len(center)):
        for slot in range(len(flat_observations)):
            out[entry, slot] = (flat_observations[slot, entry] - center[entry]) / half_range[entry]
