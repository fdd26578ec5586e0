"""An external environment's action space: its stored form, and the conversion of a learner's actions."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from workers.environments.actions import Actions, ActionSpec
from workers.settings import Count, Integer, Number, SettingError, Settings

if TYPE_CHECKING:
    from gymnasium import Space

MAX_ACTIONS = 65_536
MAX_BOUND = 1e9
"""A larger bound means unbounded, which environments write as infinity or as the maximum of some dtype."""


class ActionSpaceInfo(Settings):
    """An action space, with its dimensions flattened in C order."""

    kind: Literal["discrete", "multi_discrete", "multi_binary", "box"]
    """The class of the space."""

    shape: tuple[Count, ...]
    """The shape of an action."""

    dtype: str
    """The dtype of an action."""

    low: tuple[Integer | Number | None, ...]
    """The lowest value of each dimension, or None if it has none."""

    high: tuple[Integer | Number | None, ...]
    """The highest value of each dimension, or None if it has none."""

    def get_bounds(self) -> tuple[list[float], list[float]]:
        return (
            [-math.inf if bound is None else bound for bound in self.low],
            [math.inf if bound is None else bound for bound in self.high],
        )

    def build_spec(
        self, idle_action: float | Sequence[float] | None = None, mask_offset: int | None = None
    ) -> ActionSpec:
        """Return the learner's action space. `idle_action` is in the environment's units."""
        low, high = self.get_bounds()
        noop = None if idle_action is None else self._expand_idle_action(idle_action)
        if self.kind == "box":
            return ActionSpec.box(low, high, noop)
        indices = [int(value - first) for value, first in zip(noop or low, low, strict=True)]
        sizes = [int(last - first) + 1 for first, last in zip(low, high, strict=True)]
        return ActionSpec(self.kind, tuple(indices), tuple(sizes), mask_offset=mask_offset)

    def _expand_idle_action(self, action: float | Sequence[float]) -> list[float]:
        low, high = self.get_bounds()
        values = list(action) if isinstance(action, Sequence) else [action] * len(low)
        if len(values) != len(low):
            raise SettingError(f"must be one number, or a list of {len(low)}, not {values}.", "idle_action")
        for index, (first, value, last) in enumerate(zip(low, values, high, strict=True)):
            is_in_range = np.float32(first) <= np.float32(value) <= np.float32(last)
            if not is_in_range or (self.kind != "box" and value != int(value)):
                subject = f"entry {index} " if len(low) > 1 else ""
                raise SettingError(f"{subject}must be an action, from {first:g} to {last:g}.", "idle_action")
        return [min(max(value, first), last) for first, value, last in zip(low, values, high, strict=True)]


def inspect_action_space(space: "Space[Any]", subject: str = "its actions") -> ActionSpaceInfo:
    """Raise `SettingError`, whose message starts with `subject`, if evo does not support `space`."""
    from gymnasium import spaces

    kind: Any = None
    if isinstance(space, spaces.Discrete):
        kind, low, high = "discrete", [int(space.start)], [int(space.start) + int(space.n) - 1]
    elif isinstance(space, spaces.MultiDiscrete):
        kind, low = "multi_discrete", space.start.ravel().tolist()
        high = (space.start + (space.nvec - 1)).ravel().tolist()
    elif isinstance(space, spaces.MultiBinary):
        kind, low, high = "multi_binary", [0] * math.prod(space.shape), [1] * math.prod(space.shape)
    elif isinstance(space, spaces.Box):
        kind, low, high = "box", _round_bounds(space.low, math.inf), _round_bounds(space.high, -math.inf)
    if kind and low:
        info = ActionSpaceInfo(
            kind=kind, shape=space.shape or (), dtype=str(space.dtype), low=tuple(low), high=tuple(high)
        )
        if info.build_spec().output_size <= MAX_ACTIONS:
            return info
    raise SettingError(
        f"{subject} are {space}, and evo needs Discrete, MultiDiscrete, MultiBinary or Box ones, with at "
        f"most {MAX_ACTIONS:,} choices or dimensions. Convert them with a wrapper in a plug-in."
    )


def _round_bounds(bounds: NDArray[Any], direction: float) -> list[Any]:
    """Round `bounds` to float32 in `direction`, so that a clipped float32 action is within the space."""
    exact = np.clip(bounds.astype(np.float64).ravel(), -MAX_BOUND, MAX_BOUND)
    rounded = exact.astype(np.float32)
    is_outside = rounded < exact if direction > 0 else rounded > exact
    rounded[is_outside] = np.nextafter(rounded, np.float32(direction))[is_outside]
    return [None if abs(bound) >= MAX_BOUND else bound for bound in rounded.tolist()]


class ActionConverter:
    """Converts a learner's batch of actions to the values that `num_envs` envs receive."""

    def __init__(self, space: ActionSpaceInfo, num_envs: int) -> None:
        self._kind, self._dtype = space.kind, np.dtype(space.dtype)
        self._batch_shape = (num_envs, *space.shape)
        # An ellipsis keeps an action of shape () an array.
        self._slot_indices = [slot if space.shape else (slot, ...) for slot in range(num_envs)]
        # NumPy is faster on operands of equal shape than on broadcast ones.
        self._low, self._high = (space.build_spec().allocate_batch(num_envs) for _ in range(2))
        self._low.T[...], self._high.T[...] = space.get_bounds()

    def to_env_units(self, actions: Actions) -> Actions:
        """Return a new batch, in which choices count from the space's `start` and a box is clipped."""
        if self._kind != "box":
            return actions + self._low
        clipped: Actions = np.fmin(np.fmax(actions, self._low), self._high)
        return clipped if self._dtype.kind == "f" else np.rint(clipped)

    def split_batch(self, env_actions: Actions) -> list[Any]:
        """Return one member of the action space per env slot. An env may modify its own."""
        if self._kind == "discrete":
            return env_actions.tolist()  # type: ignore[no-any-return]
        actions = env_actions.T.astype(self._dtype, order="C").reshape(self._batch_shape)
        # Indexing is faster than iterating over an array, which ends by raising an exception.
        return [actions[index] for index in self._slot_indices]
