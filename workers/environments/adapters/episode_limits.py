"""Finds the episode limit that an environment declares, in steps."""

import math
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from workers.environments.adapters.atari import compute_ale_limit

DEFAULT_TIME_LIMIT = 1_000
_WRAPPED_ATTRIBUTES = ("env", "aec_env", "_env")


def find_gymnasium_limit(env: Any, kwargs: Mapping[str, Any]) -> int | None:
    """A `TimeLimit` wrapper takes precedence over limits that the environment enforces itself."""
    return (
        _find_attribute(env, "_max_episode_steps")
        or _find_attribute(env, "max_episode_steps")
        or _select_limit([kwargs.get("max_episode_steps"), getattr(env.spec, "max_episode_steps", None)])
        or compute_ale_limit(env.unwrapped)
        or _find_max_steps(env, kwargs)
    )


def find_pettingzoo_limit(env: Any, kwargs: Mapping[str, Any]) -> int | None:
    return (
        _find_attribute(env, "max_cycles")
        or _select_limit([kwargs.get("max_cycles")])
        or _find_max_steps(env, kwargs)
    )


def _find_max_steps(env: Any, kwargs: Mapping[str, Any]) -> int | None:
    """`max_steps` (MiniGrid) is only a convention, so it may raise the default limit but never lower it."""
    limit = _find_attribute(env, "max_steps") or _select_limit([kwargs.get("max_steps")])
    return limit if limit and limit > DEFAULT_TIME_LIMIT else None


def _find_attribute(env: Any, name: str) -> int | None:
    return _select_limit(getattr(layer, name, None) for layer in iterate_layers(env))


def iterate_layers(env: Any) -> Iterator[Any]:
    """Yield wrappers from the outside in, then any simulator that the unwrapped environment holds."""
    layers = [env]
    for layer in layers:
        yield layer
        attributes = getattr(layer, "__dict__", {})
        for inner in [*map(attributes.get, _WRAPPED_ATTRIBUTES), getattr(layer, "unwrapped", None)]:
            if inner is not None and not any(inner is visited for visited in layers):
                layers.append(inner)


def _select_limit(values: Iterable[Any]) -> int | None:
    """Return the first finite positive number: None, -1 and infinity all mean no limit."""
    numbers = (float(value) for value in values if isinstance(value, Real))
    return next((int(number) for number in numbers if 1 <= number < math.inf), None)
