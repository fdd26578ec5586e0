"""Validates the measurements that a user tells, and converts them to a job's metrics."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from evo.config.models import SearchConfig
from evo.errors import InputError
from evo.execution.ask_tell.trials import Trial
from workers.formulas.parsing import parse
from workers.jobs.evaluation import get_term_metric
from workers.jobs.interface import Metrics

DEFAULT_METRICS = {"capped": 0.0}
"""Results show the fraction of episodes that the evaluation truncated."""


def convert_metrics(config: SearchConfig, trial: Trial, metrics: object, term_totals: object) -> Metrics:
    """Return `metrics`, and `term_totals` unless it is None, as a `Train` job would report them."""
    fitness_names = {
        name
        for goal in config.goals.values()
        if trial.fixed_policy or goal.training_opponents == trial.training_opponents
        if set(goal.opponents) <= set(trial.opponents)
        for name in parse(goal.fitness).names
    }
    converted = {}
    for opponent, label, values in _split_by_opponent(trial, metrics, "metrics"):
        _require_names(values, fitness_names, label, "a goal's fitness reads")
        if term_totals is not None:
            _require_names(values, ["steps"], label, "term_totals needs as the mean episode length")
        converted[opponent] = DEFAULT_METRICS | {
            name: _convert_number(values, name, label) for name in sorted(values)
        }
        if not 0 <= (capped := converted[opponent]["capped"]) <= 1:
            raise InputError(
                f"{label}['capped'] must be a fraction of the episodes, from 0 to 1, not {capped}."
            )
    if term_totals is not None:
        for opponent, label, values in _split_by_opponent(trial, term_totals, "term_totals"):
            _require_names(values, trial.terms, label, "trial.terms lists")
            for index, term in enumerate(trial.terms):
                converted[opponent][get_term_metric(index)] = _convert_number(values, term, label)
    return converted


def _split_by_opponent(
    trial: Trial, values: object, label: str
) -> Iterator[tuple[str, str, Mapping[str, Any]]]:
    """Yield (opponent, label, values). With a single opponent, `values` need not be nested under its name."""
    mapping = _require_mapping(values, label)
    if len(trial.opponents) == 1 and not isinstance(mapping.get(trial.opponents[0]), Mapping):
        yield trial.opponents[0], label, mapping
        return
    if set(mapping) != set(trial.opponents):
        raise InputError(
            f"{label} must have one mapping for each of the opponents {', '.join(trial.opponents)}, "
            f"but its keys are {reprlib.repr(list(mapping))}."
        )
    for opponent in trial.opponents:
        nested_label = f"{label}[{opponent!r}]"
        yield opponent, nested_label, _require_mapping(mapping[opponent], nested_label)


def _require_mapping(value: object, label: str) -> Mapping[str, Any]:
    if not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise InputError(f"{label} must be a mapping from names to numbers, not {reprlib.repr(value)}.")
    return value


def _require_names(values: Mapping[str, Any], names: Iterable[str], label: str, purpose: str) -> None:
    if missing_names := sorted(set(names) - values.keys()):
        raise InputError(
            f"{label} lacks {', '.join(missing_names)}, which {purpose}. "
            f"Its keys are {reprlib.repr(list(values))}."
        )


def _convert_number(values: Mapping[str, Any], name: str, label: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(values[name]):
            return float(values[name])
    raise InputError(
        f"{label}[{name!r}] must be a finite number, not {reprlib.repr(values[name])}. "
        'If training diverged, call tell(trial, failure="...").'
    )
