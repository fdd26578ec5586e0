"""Validation of the environment, learner and space, whose classes are built in or come from a plug-in."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from pydantic import BaseModel, ConfigDict, Field, JsonValue, PlainValidator, ValidationInfo

from evo.spaces.interface import Space
from workers.environments.interface import Description, Environment
from workers.formulas.formula import Formula
from workers.formulas.parsing import parse
from workers.formulas.text import check_setting
from workers.plugins import Plugin, PluginError, format_error
from workers.settings import SettingError, Settings, select_component

READ_ONLY = "read-only"
"""The validation context of a run that is opened for reading, which must execute no stored code."""

VALIDATION_SAMPLE_COUNT = 20


class UnresolvedPluginConfig(BaseModel):
    """The stored settings of a plug-in's class, in a run that is opened for reading. It has no methods."""

    model_config = ConfigDict(extra="allow", frozen=True)

    name: str
    """The name that the plug-in gives the class."""


class UnresolvedSpace(UnresolvedPluginConfig):
    hyperparameters: dict[str, JsonValue] = Field(default_factory=dict)
    """As stored: a list of choices, or the keys of a range."""


def make_component_validator(
    kind: str,
    base: type[Settings],
    *built_in: type[Settings],
    unopened: type[UnresolvedPluginConfig] = UnresolvedPluginConfig,
) -> PlainValidator:
    """Return a validator that selects by `name` among `built_in` and the plug-in's subclasses of `base`."""
    names = [choice.model_fields["name"].default for choice in built_in]

    def validate_component(value: object, info: ValidationInfo) -> BaseModel:
        plugin: Plugin | None = info.data.get("plugin")
        is_read_only = info.context == READ_ONLY
        if is_read_only and isinstance(value, dict) and value.get("name", names[0]) not in names:
            return unopened.model_validate(value)
        plugin_classes = _list_plugin_classes(plugin, base, names) if plugin and not is_read_only else []
        component = select_component(kind, [*built_in, *plugin_classes], value)
        if isinstance(component, Environment):
            component = component.with_plugin(plugin)
            return component if is_read_only else _inspect_environment(component)
        return component

    return PlainValidator(validate_component)


def validate_space(space: Space, description: Description) -> None:
    """Raise `SettingError` if one of the first few samples or mutations of `space` is not a valid reward."""
    random = Random(0)
    with _convert_errors("cannot sample a reward"):
        for _ in range(VALIDATION_SAMPLE_COUNT):
            sample = _validate_reward(space.sample(random), "sample", description)
            if (mutant := space.mutate(sample, random)) is not None:
                _validate_reward(mutant, "mutate", description)
    for reward in space.get_initial_rewards():
        with _convert_errors(f'cannot mutate the initial reward "{reward}"'):
            if (mutant := space.mutate(parse(reward), random)) is not None:
                _validate_reward(mutant, "mutate", description)


def _validate_reward(reward: object, method: str, description: Description) -> Formula:
    if not isinstance(reward, Formula):
        raise SettingError(f"{method} must return a Formula, as parse(text) does, not {reward!r}.")
    check_setting(str(reward), description.features, "feature")
    return reward


def _list_plugin_classes(plugin: Plugin, base: type[Settings], built_in: list[str]) -> list[type[Settings]]:
    plugin_classes, used_names = plugin.list_subclasses(base), set(built_in)
    for choice in plugin_classes:
        name, location = choice.model_fields["name"].default, f"{plugin.file}: class {choice.__name__}"
        if name in used_names:
            raise PluginError(f'{location}: the name "{name}" is taken. Add name: Literal["mine"] = "mine".')
        if inspect.isabstract(choice):
            raise PluginError(f"{location} must define {', '.join(sorted(choice.__abstractmethods__))}.")
        used_names.add(name)
    return plugin_classes


def _inspect_environment(environment: Environment) -> Environment:
    with _convert_errors("cannot be started"):
        environment = environment.with_space_info()
    with _convert_errors("failed in random play"):
        return environment.check_random_play()


@contextmanager
def _convert_errors(prefix: str) -> Iterator[None]:
    """Convert any exception from third-party code into a `SettingError` that starts with `prefix`."""
    try:
        yield
    except SettingError:
        raise
    except (Exception, SystemExit) as error:
        raise SettingError(f"{prefix}: {format_error(error)}") from error
