"""Recognizes environments that were written for OpenAI Gym, the predecessor of Gymnasium."""

import inspect
import sys
from collections.abc import Mapping
from typing import Any, NoReturn

from workers.plugins import LEGACY_GYM_FIX
from workers.settings import SettingError


def reject_legacy_classes(env: Any) -> None:
    for value in (getattr(env, name, env) for name in ("unwrapped", "observation_space", "action_space")):
        if any(base.__module__.partition(".")[0] == "gym" for base in type(value).__mro__):
            raise_legacy_error(f"{type(value).__name__} comes from the old gym package")


def reject_legacy_id(env_id: str) -> None:
    """Call this if Gymnasium does not know `env_id`."""
    registry = getattr(sys.modules.get("gym.envs"), "registry", ())  # Before gym 0.24, it has `env_specs`.
    if env_id.rpartition(":")[2] in getattr(registry, "env_specs", registry):
        raise_legacy_error(f"{env_id} is registered with the old gym package")


def reject_legacy_reset(env: Any) -> None:
    try:
        inspect.signature(env.reset).bind_partial(seed=0)
    except TypeError:
        raise_legacy_error("reset() takes no seed, as in the old gym package")


def reject_legacy_reset_result(result: Any) -> None:
    if not (isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping | None)):
        raise_legacy_error("reset() returns no info, as in the old gym package")


def reject_legacy_step(result: Any) -> None:
    if len(result) == 4:
        raise_legacy_error("step() returns 4 values, as in the old gym package")


def raise_legacy_error(cause: str) -> NoReturn:
    raise SettingError(f"{cause}. {LEGACY_GYM_FIX}") from None
