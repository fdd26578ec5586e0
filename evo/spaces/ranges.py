"""The domain of one parameter: a range of numbers, or a list of choices. Both have the same methods."""

import bisect
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, TypeAdapter, model_validator

from workers.formulas.formula import WEIGHT_FORMAT
from workers.settings import Flag, Number, SettingError, Settings

Weight = Annotated[Number, Field(ge=-1e9, le=1e9)]

SIGNIFICANT_DIGITS = 2
WIDTH_DIGITS = 3
"""A value keeps this many digits of its range's width, where that is finer than `SIGNIFICANT_DIGITS`."""
LINEAR_DECADES = 9
"""In a linear range, the smallest nonzero magnitude is this many powers of ten below the width."""
MIN_LINEAR_WIDTH = 1e-9
MIN_LOG_MAGNITUDE = 1e-30


class Range(Settings):
    """`low`, `high` and the numbers between them, rounded so that formulas stay readable."""

    low: Weight
    high: Weight

    log: Flag = False
    """Whether to sample and mutate the logarithm of the magnitude."""

    integer: Flag = False
    """Whether only integers are allowed."""

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        bounds = f"low={self.low} and high={self.high}"
        if self.low >= self.high:
            raise ValueError(f"low must be less than high, but {bounds}.")
        if self.log and self.low < MIN_LOG_MAGNITUDE and self.high > -MIN_LOG_MAGNITUDE:
            raise ValueError(
                f"a log range must have one sign and magnitudes of at least {MIN_LOG_MAGNITUDE}, "
                f"but {bounds}. Use a small nonzero bound such as 1e-4 or -1e-4, or remove log: true."
            )
        if not self.log and self.high - self.low < MIN_LINEAR_WIDTH:
            raise ValueError(f"low must be less than high by at least 1e-9, but {bounds}.")
        for key, bound in (("low", self.low), ("high", self.high)):
            if self.integer and bound % 1:
                raise SettingError(f"must be a whole number in an integer range, not {bound}.", key)
        return self

    @property
    def values(self) -> tuple[float, ...]:
        """All allowed values, ascending. They are denser near zero, so sample with `sample_value`."""
        return _build_grid(self.low, self.high, self.integer)

    @property
    def contains_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def snap_value(self, number: float) -> float:
        """Return the allowed value that is nearest to `number`."""
        values = self.values
        index = bisect.bisect(values, number)
        return min(values[max(index - 1, 0) : index + 1], key=lambda value: abs(value - number))

    def to_unit(self, number: float) -> float:
        """Return the position of `number` from 0 (`low`) to 1 (`high`), after clipping it to the range."""
        start, stop = self._get_scaled_bounds()
        return (self._scale_value(min(max(number, self.low), self.high)) - start) / (stop - start)

    def from_unit(self, position: float) -> float:
        """Invert `to_unit`, and return an allowed value. `position` is clipped to [0, 1]."""
        start, stop = self._get_scaled_bounds()
        scaled = start + min(max(position, 0), 1) * (stop - start)
        return self.snap_value(math.copysign(math.exp(scaled), self.low) if self.log else scaled)

    def sample_value(self, random: Random) -> float:
        return self.from_unit(random.random())

    def perturb_value(self, number: float, step: float, random: Random) -> float:
        """Add Gaussian noise with standard deviation `step` to the position of `number`."""
        return self.from_unit(random.gauss(self.to_unit(number), step))

    def _get_scaled_bounds(self) -> tuple[float, float]:
        # Without the margin, rounding would halve the probability of the first and last integer.
        margin = 0.5 if self.integer else 0
        return self._scale_value(self.low - margin), self._scale_value(self.high + margin)

    def _scale_value(self, number: float) -> float:
        return math.log(abs(number)) if self.log else number


@dataclass(frozen=True)
class Choices:
    """A list of allowed values. Numbers are ascending; other values are unordered JSON."""

    values: tuple[Any, ...]

    @property
    def contains_zero(self) -> bool:
        return 0 in self.values

    def snap_value(self, value: Any) -> Any:
        """Return the choice nearest to a number. Any other `value` that is no choice gives the first."""
        if is_number(value) and all(map(is_number, self.values)):
            return min(self.values, key=lambda choice: abs(choice - value))
        return value if value in self.values else self.values[0]

    def to_unit(self, value: Any) -> float:
        """Return the center of the interval of `value`, when the choices divide [0, 1] equally."""
        return (self.values.index(self.snap_value(value)) + 0.5) / len(self.values)

    def from_unit(self, position: float) -> Any:
        return self.values[min(max(int(position * len(self.values)), 0), len(self.values) - 1)]

    def sample_value(self, random: Random) -> Any:
        return random.choice(self.values)

    def perturb_value(self, value: Any, step: float, random: Random) -> Any:
        """Return another choice, uniformly, if there is one. `step` has no effect."""
        current = self.snap_value(value)
        return random.choice([choice for choice in self.values if choice != current] or self.values)


Domain = Range | Choices


def make_domain(allowed: Range | tuple[Any, ...]) -> Domain:
    return allowed if isinstance(allowed, Range) else Choices(allowed)


def make_domain_validator(list_type: Any) -> PlainValidator:
    """Return a validator of a mapping as a `Range`, and of anything else as `list_type`."""
    list_adapter = TypeAdapter(list_type)

    def validate_domain(value: object) -> object:
        is_range = isinstance(value, dict | Range)
        return Range.model_validate(value) if is_range else list_adapter.validate_python(value)

    return PlainValidator(validate_domain)


def is_number(value: object) -> bool:
    return type(value) in (int, float)


@functools.lru_cache
def _build_grid(low: float, high: float, is_integer: bool) -> tuple[float, ...]:
    width_exponent = math.floor(math.log10(high - low))
    positive = _iterate_magnitudes(low, high, width_exponent, is_integer)
    negative = (-value for value in _iterate_magnitudes(-high, -low, width_exponent, is_integer))
    values = [low, high, *(value for value in (0.0, *positive, *negative) if low < value < high)]
    # Rounded as in a formula, so that distinct values give distinct rewards.
    rounded = sorted({float(format(value, WEIGHT_FORMAT)) for value in values})
    return tuple(map(int, rounded) if is_integer else rounded)


def _iterate_magnitudes(low: float, high: float, width_exponent: int, is_integer: bool) -> Iterator[float]:
    """Yield the positive grid values from `low` to `high`, and possibly a few just outside."""
    if high <= 0:
        return
    first_decade = math.floor(math.log10(low)) if low > 0 else width_exponent - LINEAR_DECADES
    for decade in range(first_decade, math.floor(math.log10(high)) + 1):
        exponent = min(decade - SIGNIFICANT_DIGITS, width_exponent - WIDTH_DIGITS) + 1
        exponent = max(exponent, 0) if is_integer else exponent
        start, stop = (
            round(bound / 10.0**exponent)
            for bound in (max(low, 10.0**decade), min(high, 10.0 ** (decade + 1)))
        )
        yield from (float(f"{index}e{exponent}") for index in range(start, stop + 1))
