"""Fills in what a new config omits, for an environment other than Pong, and describes the choice.

The run stores every value, so the measured speed affects only which config a new run starts with.
"""

import json
import math
from contextlib import suppress
from typing import Any, NamedTuple, cast

from evo.config.learner_defaults import choose_learner_settings
from evo.config.loading import AnyConfig, ConfigSource, Overrides, load_new_config
from evo.config.models import SearchConfig
from evo.config.sizing import apply_train_step_budget
from evo.errors import InputError
from evo.execution.estimates.budget import (
    TARGET_CPU_SECONDS,
    choose_finals_settings,
    choose_search_settings,
    estimate_training_seconds,
)
from evo.execution.estimates.throughput import measure_env_speed
from evo.formatting import format_count
from workers.learners.function.settings import FunctionAlgorithm
from workers.plugins import format_error
from workers.settings import Settings

RUNGS_KEY = "search.rungs"
SPEED_UNIT = 1_000
"""A measured speed is rounded to this many steps per second, times a power of two."""


class CompletedConfig(NamedTuple):
    config: AnyConfig
    rows: dict[str, str]
    """The chosen values and how to change them, as labeled rows."""


def load_completed_config(source: ConfigSource, overrides: Overrides | None = None) -> CompletedConfig:
    """Load the config of a new run, time its environment, and choose the values that it omits."""
    config = load_new_config(source, _insert_default_rungs(source, overrides or {}))
    if not isinstance(config, SearchConfig) or config.environment.USES_CLASS_DEFAULTS:
        return CompletedConfig(
            apply_train_step_budget(config) if isinstance(config, SearchConfig) else config, {}
        )
    try:
        steps_per_second = measure_env_speed(config)
    except (Exception, SystemExit) as error:
        raise InputError(f"environment: failed in random play: {format_error(error)}") from error
    return choose_defaults(config, steps_per_second)


def choose_defaults(config: SearchConfig, measured_steps_per_second: float) -> CompletedConfig:
    steps_per_second = _quantize_speed(measured_steps_per_second)
    search = choose_search_settings(config, steps_per_second)
    total_timesteps = search["rungs"][-1]["steps"]
    learner = choose_learner_settings(config.learner, config.environment.describe(), total_timesteps)
    chosen = {"learner": learner, "search": search, "finals": choose_finals_settings(config, total_timesteps)}
    completed = config.model_copy(
        update={name: _update_section(getattr(config, name), values) for name, values in chosen.items()}
    )
    completed = apply_train_step_budget(completed)
    rows = _format_rows(completed, steps_per_second)
    seconds = estimate_training_seconds(completed, steps_per_second)
    if seconds > TARGET_CPU_SECONDS and "rungs" not in config.search.model_fields_set:
        rows["  long run"] = (
            f"training needs roughly {math.ceil(seconds / 60):,} CPU minutes at this speed. "
            "Fewer steps in search.rungs are faster, but may not learn."
        )
    return CompletedConfig(completed, rows)


def _insert_default_rungs(source: ConfigSource, overrides: Overrides) -> Overrides:
    """Make an override such as `search.rungs.0.games` apply to the chosen rungs, rather than to Pong's."""
    rung_overrides = {key: value for key, value in overrides.items() if key.startswith(f"{RUNGS_KEY}.")}
    if not rung_overrides:
        return overrides
    other_overrides = {key: value for key, value in overrides.items() if key not in rung_overrides}
    with suppress(InputError):  # The config may be valid only with all of its overrides.
        config = load_new_config(source, other_overrides)
        if isinstance(config, SearchConfig) and "rungs" not in config.search.model_fields_set:
            completed = cast("SearchConfig", load_completed_config(source, other_overrides).config)
            steps = [rung.steps for rung in completed.search.rungs]
            return other_overrides | {RUNGS_KEY: steps} | rung_overrides
    return overrides


def _quantize_speed(steps_per_second: float) -> float:
    # The midpoint of two consecutive powers of two is 3/4 of the larger.
    return math.ldexp(SPEED_UNIT, math.floor(math.log2(steps_per_second / SPEED_UNIT / 0.75)))


def _update_section(section: Settings, values: dict[str, Any]) -> Settings:
    return section.model_validate(section.model_dump(exclude_unset=True) | values) if values else section


def _format_rows(config: SearchConfig, steps_per_second: float) -> dict[str, str]:
    """Return the keys that were given or chosen, in YAML's flow style."""
    learner, search, finals = (
        section.model_dump(mode="json", exclude_unset=True)
        for section in (config.learner, config.search, config.finals)
    )
    name, rungs = config.learner.model_dump()["name"], search.pop("rungs")
    sections = {"learner": {"name": name} | learner, "search": search, RUNGS_KEY: rungs, "finals": finals}
    example = f"--set learner.name={name} --set learner.KEY=VALUE"
    if isinstance(config.learner, FunctionAlgorithm):
        example = "--set learner.hyperparameters.KEY=VALUE"
    return {
        "settings": f"given, or chosen for this environment (about {format_count(steps_per_second)} steps/s)",
        **{f"  {key}": json.dumps(values).replace('"', "") for key, values in sections.items() if values},
        "  to change": f"write keys in the config, or use {example}",
    }
