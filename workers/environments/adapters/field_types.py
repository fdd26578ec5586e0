"""The types of the settings that name features, metrics and plug-in functions."""

import keyword
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WrapValidator

from workers.environments.adapters.interface import MAX_NAMES
from workers.formulas.text import FormulaText
from workers.settings import Integer, Number, SettingError


def _validate_identifier(name: str) -> str:
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise ValueError(f'formulas cannot use "{name}" as a name. Write one like ball_speed or x2.')
    return name


def _convert_name_list(names: object) -> object:
    """Convert a list of names to a mapping, whose indices are None until `with_space_info` resolves them."""
    if not isinstance(names, list | tuple):
        return names
    for index, name in enumerate(names):
        if not isinstance(name, str) or name in names[:index]:
            raise SettingError("each entry needs a name of its own.", index)
    return dict.fromkeys(names)


def _validate_info(value: object, _handler: object) -> object:
    """Validate by the type of `value`, since the errors of a union would list both of its members."""
    return TypeAdapter(_NamedPaths if isinstance(value, dict) else Names).validate_python(value)


def _validate_action(value: object, _handler: object) -> object:
    is_list = isinstance(value, list | tuple)
    return TypeAdapter(tuple[_ActionValue, ...] if is_list else _ActionValue).validate_python(value)


def _keep_integer(value: float) -> float:
    return int(value) if value.is_integer() else value


_ActionValue = Annotated[Number, Field(allow_inf_nan=False), AfterValidator(_keep_integer)]
Action = Annotated[int | float | tuple[int | float, ...], WrapValidator(_validate_action)]
Name = Annotated[str, AfterValidator(_validate_identifier)]
Names = Annotated[tuple[Name, ...], Field(max_length=MAX_NAMES)]
_NamedPaths = Annotated[dict[Name, Annotated[str, Field(min_length=1)]], Field(max_length=MAX_NAMES)]
InfoKeys = Annotated[Names | _NamedPaths, WrapValidator(_validate_info)]
NamedFormulas = Annotated[dict[Name, FormulaText], Field(max_length=MAX_NAMES)]
NamedIndices = Annotated[
    dict[Name, Annotated[Integer, Field(ge=0)] | None],
    Field(max_length=MAX_NAMES),
    BeforeValidator(_convert_name_list),
]
