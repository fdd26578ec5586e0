"""Human-readable formatting of numbers and rewards."""

import json
from collections.abc import Mapping
from typing import Any


def format_count(number: float) -> str:
    for scale, suffix in [(1e9, "B"), (1e6, "M"), (1e3, "k")]:
        if number >= scale * 0.9995:
            return f"{number / scale:.3g}{suffix}"
    return f"{number:.0f}"


def format_quantity(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def format_bytes(byte_count: float) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{max(byte_count / 1e6, 1):.0f} MB"


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours} h {minutes} min" if hours else f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
    )


def format_labeled_rows(rows: Mapping[str, str]) -> list[str]:
    return [f"{label:16}{text}" for label, text in rows.items()]


def format_hyperparameters(values: Mapping[str, Any]) -> str:
    """Return text such as `learning_rate=0.001, hidden=[64, 64]`."""
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def format_reward(entry: Mapping[str, Any]) -> str:
    """Return the `reward` of a JSON entry, followed by its `hyperparameters` if it has any."""
    values = entry.get("hyperparameters")
    return f"{entry['reward']}  with {format_hyperparameters(values)}" if values else str(entry["reward"])


def format_fitness(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 1 else f"{value + 0:.2g}"


def format_bounds(score: Mapping[str, float]) -> str:
    return f"[{format_fitness(score['low'])}, {format_fitness(score['high'])}]"


def format_interval(score: Mapping[str, float]) -> str:
    return f"{format_fitness(score['mean'])} {format_bounds(score)}"


def format_distinct_pair(first: float, second: float) -> tuple[str, str]:
    """Format two fitness values with enough digits to distinguish them."""
    texts, digits = (format_fitness(first), format_fitness(second)), 3
    while first != second and texts[0] == texts[1]:
        texts, digits = (f"{first:.{digits}g}", f"{second:.{digits}g}"), digits + 1
    return texts
