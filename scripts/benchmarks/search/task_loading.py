"""The benchmark's tasks: ordinary configs with one goal, a `rules` space and rungs a factor of 3 apart."""

from pathlib import Path

from evo.config.loading import Overrides, load_search_config
from evo.config.models import SearchConfig
from evo.config.yaml_parsing import parse_yaml

TASK_DIRECTORY = Path(__file__).with_name("tasks")
TUNING_TASKS = ("pong-win", "pong-cooperate", "pendulum", "mountain-car")
HELD_OUT_TASKS = ("cart-pole", "tracking")
"""evo's search must not be tuned on these."""
TASKS = TUNING_TASKS + HELD_OUT_TASKS


def load_task(name: str, scale: int = 1, overrides: Overrides | None = None) -> SearchConfig:
    """Return the config of task `name`, with the steps of each rung multiplied by `scale`."""
    path = TASK_DIRECTORY / f"{name}.yaml"
    rungs = _read_yaml(path)["search"]["rungs"]
    scaled_rungs = [rung | {"steps": rung["steps"] * scale} for rung in rungs]
    return load_search_config(path, {"search.rungs": scaled_rungs, **(overrides or {})})


def read_scaled_ranges(name: str) -> Overrides:
    """Return the override that gives task `name` the ranges that were scaled with knowledge of its terms."""
    return {"space.weights": _read_yaml(TASK_DIRECTORY / "scaled" / f"{name}.yaml")}


def _read_yaml(path: Path) -> dict:
    return parse_yaml(path.read_bytes(), str(path))
