"""A teacher's reaction time: feedback refers to steps that were on screen shortly before it."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field, model_validator

from workers.arrays import Floats
from workers.settings import Number, SettingError, Settings

Milliseconds = NDArray[np.int64]
"""Times are integers, so that sums of step durations are exact."""

Seconds = Annotated[Number, Field(ge=0, le=60)]


def to_milliseconds(seconds: float) -> int:
    return round(1000 * seconds)


class Delay(Settings):
    """A uniform distribution of reaction times."""

    low: Seconds
    high: Seconds

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.high < self.low:
            raise SettingError(f"must be at least low, which is {self.low:g}.", "high")
        return self

    def __str__(self) -> str:
        return f"{self.low:g} s" if self.low == self.high else f"{self.low:g}-{self.high:g} s"

    @property
    def mean(self) -> float:
        return (self.low + self.high) / 2

    @property
    def width(self) -> float:
        return self.high - self.low

    def compute_credit(
        self, event_times: Milliseconds, start_times: Milliseconds, end_times: Milliseconds
    ) -> Floats:
        """Return the probability that an event refers to the step shown in that interval (Warnell et al.)."""
        return (
            self._compute_cdf(event_times - start_times) - self._compute_cdf(event_times - end_times)
        ).astype(np.float32)

    def sample_milliseconds(self, shape: tuple[int, ...], rng: np.random.Generator) -> Milliseconds:
        return rng.integers(to_milliseconds(self.low), to_milliseconds(self.high), shape, endpoint=True)

    def _compute_cdf(self, elapsed: Milliseconds) -> NDArray[np.float64]:
        low, high = to_milliseconds(self.low), to_milliseconds(self.high)
        return (
            np.asarray(elapsed >= low, np.float64)
            if low == high
            else np.clip((elapsed - low) / (high - low), 0, 1)
        )


def _parse_delay(value: object) -> object:
    if isinstance(value, dict | Delay):
        return value
    bounds = value if isinstance(value, list | tuple) else (value, value)
    if len(bounds) != 2:
        raise ValueError("must be a number of seconds, or a range such as [0.2, 0.8].")
    return dict(zip(("low", "high"), bounds, strict=True))


AnyDelay = Annotated[Delay, BeforeValidator(_parse_delay)]
NO_DELAY = Delay(low=0, high=0)
