"""Resolves the ids of packages whose environments are not in a registry until they are imported."""

import pkgutil
import re
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from workers.settings import SettingError
from workers.suggestions import format_unknown_name

_GYMNASIUM_PACKAGES = {"MiniGrid-": "minigrid", "BabyAI-": "minigrid"}
_MPE_ID = re.compile(r"(?:mpe2?/)?(simple\w*|collect_treasure)[-_]v(\d+)")


def resolve_gymnasium_id(env_id: str) -> str:
    """Add the `module:` prefix that makes Gymnasium import the id's package, unless a plug-in owns it."""
    import gymnasium

    spec = gymnasium.registry.get(env_id)
    for prefix, package in _GYMNASIUM_PACKAGES.items():
        if env_id.startswith(prefix) and (spec is None or str(spec.entry_point).startswith(f"{package}.")):
            return f"{package}:{env_id}"
    return env_id


def resolve_pettingzoo_id(env_id: str) -> str:
    """Return the module of an MPE id, such as `simple_spread_v4`, and any other id as it is."""
    match = _MPE_ID.fullmatch(env_id)
    return "mpe2.{}_v{}".format(*match.groups()) if match else env_id


def import_pettingzoo_module(name: str) -> ModuleType:
    """Import the module of an id. mpe2 keeps only the latest version of each, so suggest that one."""
    package, _, module = name.partition(".")
    if package == "mpe2" and find_spec(name) is None:
        modules = (info.name for info in pkgutil.iter_modules(import_module(package).__path__))
        raise SettingError(format_unknown_name("mpe2 id", module, list(filter(_MPE_ID.match, modules))), "id")
    return import_module(name)
