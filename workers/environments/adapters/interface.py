"""The interface of one external env, whichever library it was written for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from workers.environments.adapters.space_info import SpaceInfo

if TYPE_CHECKING:
    from gymnasium import Space

BUILT_IN_FEATURES = {
    "reward": "the environment's own reward",
    "terminated": "1 when the episode reaches a terminal state",
    "truncated": "1 when the episode is truncated, such as by the time limit",
    "action": "the action taken, as a value of the environment's action space",
    "timestep": "the number of steps since the episode began, from 1",
}

ACTION_SQUARED = "action_squared"
"""The feature that replaces `action` if an action is an array."""

PREVIOUS_PREFIX = "previous_"
"""Marks a feature that is read from the observation before the step."""

RANDOM = "random"
"""The opponent that takes uniformly random actions."""

MAX_NAMES = 200
"""The maximum number of names in one setting, such as `observations` or `info`."""

StepResult = tuple[Any, Any, bool, bool, Mapping[str, Any]]
"""What Gymnasium's `step` returns: observation, reward, terminated, truncated, info."""


class Step(NamedTuple):
    """The argument of a plug-in's feature function. The values are the environment's own, unprocessed."""

    observation: Any
    action: Any
    next_observation: Any
    reward: Any
    terminated: bool
    truncated: bool
    info: Mapping[str, Any]


class EnvAdapter(Protocol):
    """One env. `actions` and `results` cover every env slot, and an adapter uses only its own slots."""

    env: Any
    action_space: "Space[Any]"
    observation_space: "Space[Any]"

    def get_space_info(self, kwargs: Mapping[str, Any]) -> SpaceInfo:
        """Inspect the env, which was built with `kwargs`. Raise `SettingError` if evo does not support it."""

    def reset(self, seed: int, results: list[StepResult]) -> None: ...

    def step(self, actions: list[Any], results: list[StepResult]) -> None:
        """Step the env. The episodes of all its slots end in the same step."""

    def read_masks(self, results: list[StepResult], masks: list[Any]) -> None:
        """Write each slot's current action mask as the env gives it, or None if there is none."""

    def render(self) -> Any: ...

    def close(self) -> None: ...
