"""Defaults, episode limits and ROMs for the Atari environments of Gymnasium and PettingZoo."""

import math
from importlib import import_module
from importlib.resources import files
from typing import Any

NAMESPACE = "ALE/"
ENTRY_POINT = "ale_py.env:AtariEnv"
PETTINGZOO_PREFIXES = ("atari/", "pettingzoo.atari.")
ROM_ARGUMENT = "auto_rom_install_path"

# The limit of every registered id: 30 minutes of play.
DEFAULT_MAX_FRAMES = 108_000


def apply_atari_defaults(settings: object) -> object:
    """Default `pixels` to true for an Atari id, except in a stored config, which has a `layout`."""
    if not isinstance(settings, dict) or settings.get("layout") or "pixels" in settings:
        return settings
    kwargs = settings.get("kwargs")
    if (isinstance(kwargs, dict) and kwargs.get("obs_type") == "ram") or not is_atari(settings.get("id")):
        return settings
    return {"pixels": True, **settings}


def is_atari(env_id: object) -> bool:
    """Return whether ale-py registers `env_id`, as it does `ALE/Pong-v5` and `PongNoFrameskip-v4`."""
    if not isinstance(env_id, str) or ":" in env_id:
        return False
    if env_id.startswith(NAMESPACE):
        return True
    # Importing ale-py would overwrite a plug-in's own registration of an id such as Tennis-v0.
    if not _list_entry_points(env_id):
        register_atari()
    return ENTRY_POINT in _list_entry_points(env_id)


def register_atari() -> None:
    """Import ale-py, which registers its ids, and suppress the banner that it prints for every env."""
    ale = import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def compute_ale_limit(env: Any) -> int | None:
    """Convert ALE's frame limit to steps. A stochastic frameskip counts at its minimum."""
    if not (hasattr(env, "ale") and hasattr(env, "_frameskip")):
        return None
    max_frames: int = env.ale.getInt("max_num_frames_per_episode") or DEFAULT_MAX_FRAMES
    frameskip = env._frameskip[0] if isinstance(env._frameskip, tuple) else env._frameskip
    return math.ceil(max_frames / int(frameskip))


def needs_rom_directory(env_id: str | None, kwargs: dict[str, Any]) -> bool:
    """Return whether a PettingZoo env must load its ROM from ale-py, since PettingZoo ships none."""
    return str(env_id).startswith(PETTINGZOO_PREFIXES) and ROM_ARGUMENT not in kwargs


def get_rom_directory() -> str:
    return str(files("ale_py"))


def _list_entry_points(env_id: str) -> list[object]:
    """Return the registered entry points of `env_id`, for every version if it has none."""
    specs = import_module("gymnasium").registry.values()
    return [spec.entry_point for spec in specs if env_id in (spec.id, spec.id.rpartition("-v")[0])]
