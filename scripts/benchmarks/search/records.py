"""The results file: one JSON line for each measurement, appended as it completes."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple


class MeasurementKey(NamedTuple):
    task: str
    method: str
    run: int
    """The seed of the search."""
    scale: int
    """The factor on the steps of every rung."""
    budget: int
    """The rivals' budget, in full trainings."""


@dataclass(frozen=True)
class Measurement:
    key: MeasurementKey
    candidate: str
    """The reward that the method picked, followed by any hyperparameters."""
    train_steps: int
    cpu_seconds: float
    """That of the search, including the optimizer and evaluations."""
    fitnesses: list[float]
    """The candidate's fitness on each judging seed."""


def read_measurements(path: Path) -> dict[MeasurementKey, Measurement]:
    measurements = {}
    for fields in map(json.loads, path.read_text().splitlines() if path.exists() else []):
        key = MeasurementKey(*(fields.pop(name) for name in MeasurementKey._fields))
        measurements[key] = Measurement(key, **fields)
    return measurements


def append_measurement(path: Path, measurement: Measurement) -> None:
    fields = asdict(measurement)
    with path.open("a") as file:
        file.write(json.dumps(fields.pop("key")._asdict() | fields) + "\n")
