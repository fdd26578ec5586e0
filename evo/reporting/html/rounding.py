"""Rounding the numbers that the page embeds, to keep it small."""

import math
from collections.abc import Iterable


def round_for_json(value: float | None, digits: int = 4) -> float | None:
    """Round to `digits` significant digits. Infinity and NaN become None, since JSON has neither."""
    if value is None or not math.isfinite(value):
        return None
    rounded = float(f"{value:.{digits}g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 10**digits else rounded


def round_series(values: Iterable[float]) -> list[float | None]:
    return [round_for_json(value) for value in values]
