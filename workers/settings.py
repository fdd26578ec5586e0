"""The base classes and field types of config models."""

import reprlib
from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, Strict, model_validator

from workers.devices import Device
from workers.suggestions import format_unknown_name


class Settings(BaseModel):
    """An immutable config section that rejects unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        # A command uses few of the models, and building all would slow its start.
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, value: object) -> object:
        for key in value if isinstance(value, dict) else ():
            if isinstance(key, int) and not isinstance(key, bool):
                raise SettingError("a comma ends a value in {braces}. Write numbers like 500_000.", str(key))
            if key not in cls.model_fields and cls.model_config["extra"] == "forbid":
                raise SettingError(format_unknown_name("key", key, cls.model_fields), str(key))
        # YAML reads a section whose keys are all commented out as null.
        return {} if value is None else value


class Component(Settings):
    """The settings of something that runs on workers. Importing its class imports nothing slow."""

    def preload(self) -> None:
        """Do the slow imports now, so that they do not count towards a job's time."""

    def get_requested_device(self) -> Device:
        return "cpu"


def _coerce_integer(value: object) -> object:
    """Convert a float with an integer value, because YAML parses `1e6` as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


# Strict, so that `true` is not read as 1.
Integer = Annotated[int, Strict(), BeforeValidator(_coerce_integer)]
Number = Annotated[float, Strict()]
Flag = Annotated[bool, Strict()]
Count = Annotated[Integer, Field(ge=1)]
Share = Annotated[Number, Field(ge=0, le=1)]


class SettingError(ValueError):
    """A validation error at `path`, which is relative to the setting being validated."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


def select_component(kind: str, choices: Sequence[type[Settings]], value: object) -> Settings:
    """Validate `value`, a name or a mapping, as the class of that name. The first choice is the default."""
    if isinstance(value, Settings) and isinstance(value, tuple(choices)):
        return value
    by_name = {choice.model_fields["name"].default: choice for choice in choices}
    fields = value if isinstance(value, dict) else {} if value is None else {"name": value}
    name = fields.get("name", next(iter(by_name)))
    if name is None:
        raise SettingError(f"must not be empty. Choose from: {', '.join(by_name)}.", "name")
    if not isinstance(name, str) or name not in by_name:
        raise SettingError(format_unknown_name(kind, reprlib.repr(name).strip("'"), by_name), "name")
    if "name" not in fields and (unknown_keys := fields.keys() - by_name[name].model_fields.keys()):
        matching_names = [
            other for other, choice in by_name.items() if unknown_keys <= choice.model_fields.keys()
        ]
        if matching_names:
            raise SettingError(
                f"these are not settings of {name}, the default. Add name: {matching_names[0]}."
            )
    return by_name[name].model_validate(fields)
