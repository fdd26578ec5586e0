"""Applies the values of `space.hyperparameters` to a learner's settings, and checks that it accepts them."""

from collections.abc import Callable

from pydantic import TypeAdapter, ValidationError

from evo.config.validation_errors import KeyPath, format_validation_errors
from evo.formatting import format_hyperparameters
from evo.spaces.hyperparameters import Hyperparameters, HyperparameterSpace
from workers.learners.dqn.settings import DQN
from workers.learners.function.settings import FunctionAlgorithm
from workers.learners.interface import Algorithm
from workers.learners.ppo.settings import PPO
from workers.settings import SettingError
from workers.suggestions import format_unknown_name

LearnerCheck = Callable[[Hyperparameters], None]
"""Raises `ValueError` if the learner cannot train with these values."""


def get_learner_values(learner: Algorithm) -> Hyperparameters:
    """Return the JSON values that a candidate's hyperparameters replace."""
    return (
        learner.hyperparameters if isinstance(learner, FunctionAlgorithm) else learner.model_dump(mode="json")
    )


def apply_hyperparameters(learner: Algorithm, values: Hyperparameters) -> Algorithm:
    if not values:
        return learner
    if isinstance(learner, FunctionAlgorithm):
        values = {"hyperparameters": {**learner.hyperparameters, **values}}
    return learner.model_validate({**learner.model_dump(), **values})


def mark_integer_ranges(space: object, learner: Algorithm) -> object:
    """Return the unvalidated `space` section, with `integer` set in each hyperparameter's range."""
    if not isinstance(space, dict) or not isinstance(section := space.get("hyperparameters"), dict):
        return space
    ranges = {
        name: {"integer": _is_integer_range(learner, name, allowed)} | allowed
        for name, allowed in section.items()
        if isinstance(allowed, dict) and "integer" not in allowed
    }
    return space | {"hyperparameters": section | ranges}


def _is_integer_range(learner: Algorithm, name: str, allowed: dict[str, object]) -> bool:
    """Follow the type of the learner's field. Without one, follow how the bounds are written."""
    if not isinstance(learner, FunctionAlgorithm) and (field := type(learner).model_fields.get(name)):
        schema = TypeAdapter(field.rebuild_annotation()).json_schema()
        types = {member.get("type") for member in schema.get("anyOf", [schema])}
        return "integer" in types and "number" not in types
    bounds = [bound for bound in (allowed.get("low"), allowed.get("high")) if type(bound) is int]
    # `{low: 0, high: 1}` is a fraction, not two choices.
    is_fraction = all(abs(bound) <= 1 for bound in bounds)
    return (
        len(bounds) == 2 and not is_fraction and not isinstance(get_learner_values(learner).get(name), float)
    )


def validate_hyperparameters(space: HyperparameterSpace, learner: Algorithm, check: LearnerCheck) -> None:
    """Raise `SettingError` for a name that cannot be searched, or a bound or choice that fails `check`."""
    if not isinstance(learner, FunctionAlgorithm):
        for name in space.domains:
            _validate_name(name, learner)
    for values in space.iterate_corners():
        if error := _find_error(values, check):
            raise _explain_error(error, values, check)


def _validate_name(name: str, learner: Algorithm) -> None:
    fixed_names = {"name", "device", "network"} if isinstance(learner, DQN | PPO) else {"name", "device"}
    fields = type(learner).model_fields
    if name in fields and name in fixed_names:
        raise SettingError(f"cannot be searched, as all candidates share it. Set learner.{name}.", name)
    if name not in fields and learner.model_config.get("extra") != "allow":
        kind = f"{get_learner_values(learner)['name']} hyperparameter"
        raise SettingError(
            format_unknown_name(kind, name, [key for key in fields if key not in fixed_names]), name
        )


def _find_error(values: Hyperparameters, check: LearnerCheck) -> tuple[KeyPath, str] | None:
    try:
        check(values)
    except ValidationError as error:
        return format_validation_errors(error)[0]
    except ValueError as error:
        return tuple(map(str, getattr(error, "path", ()))), str(error)
    return None


def _explain_error(error: tuple[KeyPath, str], values: Hyperparameters, check: LearnerCheck) -> SettingError:
    """Name only the values that cause `error`."""
    causes = dict(values)
    for name in values:
        others = {other: value for other, value in causes.items() if other != name}
        if others and _find_error(others, check) == error:
            causes = others
    path, message = error
    key = next((step for step in path if step != "learner"), None)
    name = key if key in causes else next(iter(causes))
    subject = f"{key}: " if key and list(causes) != [key] else ""
    return SettingError(f"the learner rejects {format_hyperparameters(causes)}: {subject}{message}", name)
