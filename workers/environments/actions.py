"""Action spaces, and the layout of a batch of actions."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats

ActionKind = Literal["discrete", "multi_discrete", "multi_binary", "box"]

Actions = NDArray[Any]
"""A batch of actions. Discrete choices count from 0.

- discrete: int32 [num_envs]
- multi_discrete and multi_binary: int32 [dimension_count, num_envs]
- box: float32 [dimension_count, num_envs], in the environment's units
"""


@dataclass(frozen=True)
class ActionSpec:
    """An action space. Build one with `discrete`, `multi_discrete`, `multi_binary` or `box`."""

    kind: ActionKind
    noop: tuple[float, ...]
    """The no-op action, one value per dimension."""
    sizes: tuple[int, ...] = ()
    """The number of choices in each dimension. Empty for a box."""
    low: tuple[float, ...] = ()
    high: tuple[float, ...] = ()
    """The inclusive bounds of each dimension of a box, possibly infinite. Empty for other kinds."""
    mask_offset: int | None = None
    """The first of the `sum(sizes)` observation rows that hold 1 for each allowed choice, if there are any.

    The rows list the choices of dimension 0, then those of dimension 1, and so on.
    """

    def __post_init__(self) -> None:
        low, high = self._get_bounds()
        if not 0 < len(self.noop) == len(low) == len(high):
            raise ValueError(f"{self} needs at least one dimension, and one noop value per dimension.")
        if not all(first <= value <= last for first, value, last in zip(low, self.noop, high, strict=True)):
            raise ValueError(f"The no-op action {self.noop} must be within the bounds {low} to {high}.")

    @classmethod
    def discrete(cls, count: int, noop: int = 0, *, mask_offset: int | None = None) -> Self:
        return cls("discrete", (int(noop),), (int(count),), mask_offset=mask_offset)

    @classmethod
    def multi_discrete(
        cls, sizes: Iterable[int], noop: Iterable[int] | None = None, *, mask_offset: int | None = None
    ) -> Self:
        sizes = tuple(map(int, sizes))
        noop = (0,) * len(sizes) if noop is None else tuple(map(int, noop))
        return cls("multi_discrete", noop, sizes, mask_offset=mask_offset)

    @classmethod
    def multi_binary(
        cls, count: int, noop: Iterable[int] | None = None, *, mask_offset: int | None = None
    ) -> Self:
        noop = (0,) * count if noop is None else tuple(map(int, noop))
        return cls("multi_binary", noop, (2,) * count, mask_offset=mask_offset)

    @classmethod
    def box(cls, low: Iterable[float], high: Iterable[float], noop: Iterable[float] | None = None) -> Self:
        """Build a continuous space. `noop` defaults to the point of the box that is nearest to 0."""
        low, high = tuple(map(float, low)), tuple(map(float, high))
        if noop is None:
            noop = (min(max(0.0, first), last) for first, last in zip(low, high, strict=False))
        return cls("box", tuple(map(float, noop)), low=low, high=high)

    @property
    def dimension_count(self) -> int:
        return len(self.noop)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one env's action."""
        return () if self.kind == "discrete" else (self.dimension_count,)

    @property
    def dtype(self) -> type[np.float32 | np.int32]:
        return np.float32 if self.kind == "box" else np.int32

    @property
    def output_size(self) -> int:
        """The number of network outputs: one per choice, per multi_binary bit, or per box dimension."""
        return self.dimension_count if self.kind in ("multi_binary", "box") else sum(self.sizes)

    @property
    def discrete_count(self) -> int:
        """The number of actions, for code that supports only the discrete kind."""
        if self.kind != "discrete":
            raise ValueError(f"Expected a discrete action space, not a {self.kind} one.")
        return self.sizes[0]

    def allocate_batch(self, num_envs: int, leading_shape: tuple[int, ...] = ()) -> Actions:
        """Return a C-contiguous array of no-op actions, shaped [*leading_shape, *shape, num_envs]."""
        noop = np.reshape(self.noop, (*self.shape, 1))
        return np.full((*leading_shape, *self.shape, num_envs), noop, self.dtype)

    def get_masks(self, observations: Floats) -> NDArray[np.bool_] | None:
        """Return the allowed choices [..., sum(sizes), num_envs] in `observations` [..., size, num_envs]."""
        if self.mask_offset is None:
            return None
        return observations[..., self.mask_offset : self.mask_offset + sum(self.sizes), :] > 0

    def sample_batch(
        self,
        rng: np.random.Generator,
        num_envs: int,
        leading_shape: tuple[int, ...] = (),
        *,
        masks: NDArray[np.bool_] | None = None,
    ) -> Actions:
        """Sample uniformly, among the choices that `masks` (from `get_masks`) allows.

        As in Gymnasium, a box dimension with one infinite bound is exponential, and one with two is normal.
        """
        shape = (*leading_shape, *self.shape, num_envs)
        if self.kind == "box":
            return self._sample_box(rng, shape)
        if masks is None:
            return rng.integers(np.reshape(self.sizes, (*self.shape, 1)), size=shape, dtype=np.int32)
        scores = rng.random((*leading_shape, sum(self.sizes), num_envs)) + masks
        by_dimension = np.split(scores, np.cumsum(self.sizes[:-1], dtype=int), axis=-2)
        choices = np.stack([rows.argmax(axis=-2) for rows in by_dimension], axis=-2)
        return choices.astype(np.int32).reshape(shape)

    def _sample_box(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Actions:
        actions = np.empty(shape, np.float32)
        for values, low, high in zip(np.moveaxis(actions, -2, 0), self.low, self.high, strict=True):
            if math.isfinite(low) and math.isfinite(high):
                values[...] = rng.uniform(low, high, values.shape)
            elif math.isfinite(low):
                values[...] = low + rng.exponential(size=values.shape)
            elif math.isfinite(high):
                values[...] = high - rng.exponential(size=values.shape)
            else:
                values[...] = rng.standard_normal(values.shape)
        return actions

    def _get_bounds(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        if self.kind == "box":
            return self.low, self.high
        return (0,) * len(self.sizes), tuple(size - 1 for size in self.sizes)
