"""Rewrites pydantic's validation errors as a key path and a message that says what to write instead."""

import re
import reprlib

from pydantic import ValidationError
from pydantic_core import ErrorDetails

KeyPath = tuple[str, ...]

_NUMBER_PATTERN = re.compile(r"-?[0-9][0-9_]*(\.[0-9]+)?(e-?[0-9]+)?")
_EXPECTED_TYPES = {
    "int_type": "a whole number, such as 500_000 or 1e6",
    "float_type": "a number, such as 0.5 or 1e-3",
    "bool_type": "true or false",
    "string_type": "text",
    "tuple_type": "a list in [brackets]",
    "dict_type": "keys and values",
    "model_type": "keys and values",
}


def format_validation_errors(error: ValidationError) -> list[tuple[KeyPath, str]]:
    errors = [_format_error_details(details) for details in error.errors()]
    # Pydantic also reports a list as too short after it has dropped its invalid items.
    parents = {path[:depth] for path, _ in errors for depth in range(len(path))}
    return [(path, message) for path, message in errors if path not in parents]


def _format_error_details(details: ErrorDetails) -> tuple[KeyPath, str]:
    cause = details.get("ctx", {}).get("error")
    path = tuple(str(step) for step in (*details["loc"], *getattr(cause, "path", ())) if step != "[key]")
    kind, value = details["type"], details["input"]
    if cause is not None:
        return path, str(cause)
    if kind == "missing":
        return path, "this key is required. `evo init pong` prints an example."
    rule = (
        f"must be {_EXPECTED_TYPES[kind]}"
        if kind in _EXPECTED_TYPES
        else details["msg"].replace("Input should", "must")
    )
    if kind == "string_type" and details["loc"][-1:] == ("[key]",):
        return path, "a name must be text. Put it in quotes."
    if kind in ("int_type", "float_type") and isinstance(value, str) and _NUMBER_PATTERN.fullmatch(value):
        return path, f"must be a number, not text. Write {value} without quotes."
    if kind == "string_too_short":
        return path, "must not be empty."
    if kind in ("too_short", "too_long", "string_too_long"):
        return path, f"must {rule.partition('should ')[2].replace(' after validation', '')}."
    return path, f"{rule}, not {'empty' if value is None else reprlib.repr(value)}."
