"""Applies `--set key=value` to unvalidated settings, expanding the defaults and shorthands on its path.

It follows type annotations rather than a validated config, as settings may be invalid until overridden.
"""

from contextlib import suppress
from dataclasses import dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, TypeAdapter

from evo.config.registry import ENVIRONMENTS, LEARNERS, SPACES
from evo.errors import InputError
from evo.spaces.interface import Space
from workers.environments.interface import Environment
from workers.feedback.settings import FEEDBACK_LEARNERS, FeedbackAlgorithm
from workers.learners.interface import Algorithm
from workers.plugins import Plugin, PluginError
from workers.settings import Settings

_BUILT_IN_CLASSES: dict[Any, Any] = {
    Environment: ENVIRONMENTS,
    Algorithm: LEARNERS,
    FeedbackAlgorithm: FEEDBACK_LEARNERS,
    Space: SPACES,
}
"""For each kind of component, the classes that `name` selects. The first is the default."""


def apply_override(settings: dict[str, Any], model: type[Settings], key: str, value: Any) -> dict[str, Any]:
    """Return a copy of the `settings` of `model`, with the dotted `key` set to `value`."""
    plugin = settings.get("plugin")
    override = _Override(key, value, plugin if isinstance(plugin, Plugin) else None)
    try:
        return dict(override.replace_value(settings, model, key.split(".")))
    except PluginError as error:
        raise InputError(str(error)) from error


@dataclass(frozen=True)
class _Override:
    key: str
    value: Any
    plugin: Plugin | None

    def replace_value(self, section: Any, annotation: Any, path: list[str]) -> Any:
        """Return a changed copy, since YAML anchors let two keys share one section."""
        if not path:
            return self.value
        section_type, validators = _unwrap_annotation(annotation)
        step, *rest = path
        if isinstance(section, list | tuple) and step.isdecimal() and int(step) < len(section):
            items, index = list(section), int(step)
            item_type = get_args(section_type)[0] if get_origin(section_type) in (list, tuple) else Any
            items[index] = self.replace_value(items[index], item_type, rest)
            return items
        section = {} if section is None else _expand_shorthand(section, section_type, validators)
        if not isinstance(section, dict):
            raise InputError(
                f'--set {self.key}: there is no "{step}" inside that setting. Set the whole of it instead.'
            )
        # A name may have dots of its own, as a rule with a threshold does.
        length = max((n for n in range(1, len(path) + 1) if ".".join(path[:n]) in section), default=1)
        step, rest = ".".join(path[:length]), path[length:]
        child, child_type = self._get_child(section, section_type, step) if rest else (None, Any)
        return {**section, step: self.replace_value(child, child_type, rest)}

    def _get_child(self, section: dict[str, Any], section_type: Any, name: str) -> tuple[Any, Any]:
        """Return the value of `name`, or else its default, and its annotation."""
        if get_origin(section_type) is dict:
            return section.get(name), get_args(section_type)[1]
        model = self._select_class(section, section_type)
        if name not in getattr(model, "model_fields", ()):
            return section.get(name), Any
        child = section[name] if name in section else _get_default(model, section, name)
        return child, model.model_fields[name].rebuild_annotation()

    def _select_class(self, section: dict[str, Any], section_type: Any) -> Any:
        if section_type not in _BUILT_IN_CLASSES:
            return section_type
        classes = [
            *_BUILT_IN_CLASSES[section_type],
            *(self.plugin.list_subclasses(section_type) if self.plugin else ()),
        ]
        if "name" not in section:
            return classes[0]
        return next(
            (model for model in classes if model.model_fields["name"].default == section["name"]), Any
        )


def _unwrap_annotation(annotation: Any) -> tuple[Any, list[Any]]:
    """Return the bare type (of a union, its first member) and the functions of its `BeforeValidator`s."""
    validators = []
    while get_origin(annotation) in (Annotated, Union, UnionType):
        annotation, *metadata = get_args(annotation)
        validators += [item.func for item in reversed(metadata) if isinstance(item, BeforeValidator)]
    return annotation, validators


def _expand_shorthand(section: Any, section_type: Any, validators: list[Any]) -> Any:
    if section_type in _BUILT_IN_CLASSES and isinstance(section, str):
        return {"name": section}
    return _apply_validators(section, validators)


def _get_default(model: type[BaseModel], section: dict[str, Any], name: str) -> Any:
    """Return the default as plain data. It may depend on other keys, as `hidden` does on `network`."""
    decorators = model.__pydantic_decorators__.model_validators.values()
    validators = [decorator.func for decorator in decorators if decorator.info.mode == "before"]
    field = model.model_fields[name]
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    default = _apply_validators(dict(section), validators).get(name, default)
    return TypeAdapter(Any).dump_python(default, exclude_unset=True)


def _apply_validators(value: Any, validators: list[Any]) -> Any:
    for validate in validators:
        # Validation reports an invalid value later, with its file and line.
        with suppress(TypeError, ValueError):
            value = validate(value)
    return value
