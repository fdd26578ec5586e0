"""Pydantic field types and validators for formulas in configs."""

from collections.abc import Collection
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from workers.formulas.formula import FormulaError
from workers.formulas.parsing import check_names, parse
from workers.settings import SettingError


def _convert_number_to_text(value: object) -> object:
    return str(value) if type(value) in (int, float) else value


def _validate_formula(text: str) -> str:
    parse(text)
    return " ".join(text.split())


def canonicalize_formula(text: str) -> str:
    return str(parse(text))


FormulaText = Annotated[str, BeforeValidator(_convert_number_to_text), AfterValidator(_validate_formula)]
RewardExpression = Annotated[
    FormulaText, AfterValidator(canonicalize_formula), AfterValidator(_validate_formula)
]
"""A reward signal in canonical form, so that equal signals have equal text."""


def check_setting(text: str, known: Collection[str], kind: str, *path: str | int) -> None:
    """Raise `SettingError` at `path` if the formula `text` uses a feature or metric outside `known`."""
    try:
        check_names(parse(text), known, kind)
    except FormulaError as error:
        raise SettingError(str(error), *path) from None
