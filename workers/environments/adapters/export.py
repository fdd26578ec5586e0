"""Fills in the export templates for an external environment."""

from collections.abc import Mapping
from typing import Any

from workers.environments.adapters.atari import ROM_ARGUMENT, is_atari, needs_rom_directory
from workers.environments.adapters.feature_spec import FeatureSpec
from workers.environments.capabilities import SourceTemplate
from workers.environments.templates import PIXEL_VIEW_TEMPLATE, REWARD_TEMPLATE
from workers.formulas.parsing import parse
from workers.formulas.python import to_python_expression

_ALE_REGISTRATION = """if {!r} not in gymnasium.registry:
    import ale_py

    gymnasium.register_envs(ale_py)"""

_TIME_LIMIT_REPLACEMENT = """if isinstance(env, gymnasium.wrappers.TimeLimit):  # The run's limit replaces it.
    env = env.env
return gymnasium.wrappers.TimeLimit(env, MAX_EPISODE_STEPS)"""


def build_reward_template(
    spec: FeatureSpec, factory_statements: list[str], constants: Mapping[str, object]
) -> SourceTemplate:
    """Return the template of reward.py, with `factory_statements` as the body of `make_game`."""
    assignments = [
        f'f["{name}"] = np.float32({to_python_expression(parse(formula))})'
        for name, formula in spec.formulas.items()
    ]
    functions = ", ".join(f"{name!r}: plugin.{name}" for name in spec.function_names)
    return SourceTemplate(
        REWARD_TEMPLATE,
        constants={
            "OBSERVATION_INDICES": spec.observation_indices,
            "ONE_HOT": {name: tuple(encoding) for name, encoding in spec.one_hot.items()},
            "INFO_PATHS": {name: entry.path for name, entry in spec.info_paths.items()},
            "ACTION_COMPONENT_COUNT": spec.action_component_count,
            "REWARD_COMPONENT_COUNT": spec.reward_component_count,
            **constants,
        },
        definitions={
            "make_game": _format_function(
                "make_game() -> Any", "Build the environment as the search did.", factory_statements
            ),
            "add_formula_features": _format_function(
                "add_formula_features(f: dict[str, np.float32]) -> None",
                "Add the features that are formulas over other features to `f`.",
                assignments,
            ),
            "FEATURE_FUNCTIONS": f"FEATURE_FUNCTIONS = {{{functions}}}",
        },
    )


def build_pixel_view_template(frame_size: int) -> SourceTemplate:
    constants = {"FRAME_SIZE": frame_size, "IS_PONG": False, "TIMESTEP_FEATURE": "timestep"}
    return SourceTemplate(PIXEL_VIEW_TEMPLATE, constants, {"ActionView": "from reward import ActionView"})


def format_gymnasium_factory(
    env_id: str | None, make: str | None, kwargs: dict[str, Any], max_episode_steps: int
) -> list[str]:
    if make:
        return [f"env = {_format_call(f'plugin.{make}', kwargs)}", _TIME_LIMIT_REPLACEMENT]
    call = _format_call("gymnasium.make", kwargs | {"max_episode_steps": max_episode_steps}, repr(env_id))
    return [*([_ALE_REGISTRATION.format(env_id)] if is_atari(env_id) else []), f"return {call}"]


def format_pettingzoo_factory(env_id: str | None, make: str | None, kwargs: dict[str, Any]) -> list[str]:
    if make:
        return [f"return {_format_call(f'plugin.{make}', kwargs)}"]
    if "." in str(env_id):
        modules, function, arguments = ["importlib"], f"importlib.import_module({env_id!r}).parallel_env", []
    else:
        modules, function, arguments = ["pettingzoo"], "pettingzoo.make", ['"parallel"', repr(env_id)]
    if needs_rom_directory(env_id, kwargs):
        modules.append("ale_py")
        arguments.append(f"{ROM_ARGUMENT}=ale_py.__path__[0]")
    imports = [f"import {module}" for module in sorted(modules)]
    return [*imports, "", f"return {_format_call(function, kwargs, *arguments)}"]


def _format_call(function: str, kwargs: dict[str, Any], *arguments: str) -> str:
    return f"{function}({', '.join([*arguments, *([f'**{kwargs!r}'] if kwargs else [])])})"


def _format_function(signature: str, docstring: str, statements: list[str]) -> str:
    lines = "\n".join([f'"""{docstring}"""', *statements]).split("\n")
    return "\n".join([f"def {signature}:", *(f"    {line}" if line else "" for line in lines)])
