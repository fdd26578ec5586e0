"""Sizes what a new config omits from `search` and `finals`, given the environment's speed."""

import math
from typing import Any

from evo.config.learner_defaults import estimate_learner_seconds
from evo.config.models import SearchConfig
from evo.config.search import MAX_EPISODE_STEPS, MAX_JOBS_PER_LEARNER, SearchSettings
from evo.config.sizing import choose_search_size
from evo.search.workload import estimate_finals_workload, estimate_search_workload
from workers.settings import Settings

TARGET_CPU_SECONDS = 20 * 60
TARGET_JOB_SECONDS = 5 * 60

# The training budgets to choose from, largest first. Below the last, PPO rarely learns a control task.
TOTAL_TIMESTEPS = (1_000_000, 700_000, 500_000, 400_000, 300_000)
MULTI_DIMENSIONAL_BOX_TIMESTEPS = (1_000_000, 700_000, 500_000)
PIXEL_TIMESTEPS = (3_000_000,)
RUNG_DIVISORS = (8, 2, 1)
MIN_RUNG_STEPS = 150_000
"""Earlier scores mostly rank candidates by how little they do, as none has learned the task yet."""
TRAINING_STEPS_PER_EVAL_STEP = 20

MIN_TRAININGS_PER_GOAL, MAX_TRAININGS_PER_GOAL = 20, 100
"""The bounds on the search's budget, in full trainings. Rungs are shortened to afford the lower one."""


def choose_search_settings(config: SearchConfig, steps_per_second: float) -> dict[str, Any]:
    """Return values for the keys that `config.search` omits. `rungs` also has those that its rungs omit."""
    for rungs in _list_rung_choices(config):
        search = SearchSettings.model_validate(
            config.search.model_dump(exclude_unset=True) | {"rungs": rungs, "job_steps": rungs[-1]["steps"]}
        )
        sized_config = config.model_copy(update={"search": search})
        max_train_steps = search.max_train_steps or _count_affordable_steps(sized_config, steps_per_second)
        steps_per_training = len(config.goals) * search.total_timesteps
        if max_train_steps >= MIN_TRAININGS_PER_GOAL * steps_per_training:
            break
    settings: dict[str, Any] = {
        "job_steps": _choose_job_steps(config, search.total_timesteps, steps_per_second)
    }
    if search.max_train_steps is None:
        training_count = max_train_steps / steps_per_training
        training_count = min(max(training_count, MIN_TRAININGS_PER_GOAL), MAX_TRAININGS_PER_GOAL)
        settings |= choose_search_size(sized_config, training_count * steps_per_training)
        if config.search.model_fields_set & {"population", "mutations", "seeds"}:
            # The given numbers are exact, and the given seeds are the same for all candidates.
            del settings["refinements"], settings["shared_seeds"]
    return _drop_given_keys(settings, config.search) | {"rungs": rungs}


def choose_finals_settings(config: SearchConfig, total_timesteps: int) -> dict[str, Any]:
    settings = _choose_evaluation(config, total_timesteps, min_episodes=20, max_episodes=100)
    return _drop_given_keys(settings, config.finals)


def estimate_training_seconds(config: SearchConfig, steps_per_second: float) -> float:
    """Return the CPU seconds of the search and finals, without evaluations."""
    steps = estimate_search_workload(config).steps + estimate_finals_workload(config).steps
    return steps * _estimate_step_seconds(config, steps_per_second)


def _count_affordable_steps(config: SearchConfig, steps_per_second: float) -> float:
    """Return the training steps that `TARGET_CPU_SECONDS` leaves for the search, after finals."""
    total_steps = TARGET_CPU_SECONDS / _estimate_step_seconds(config, steps_per_second)
    return total_steps - estimate_finals_workload(config).steps


def _list_rung_choices(config: SearchConfig) -> list[list[dict[str, int]]]:
    """Return the lists of rungs to choose from, longest first."""
    description = config.environment.describe()
    if "rungs" in config.search.model_fields_set:
        choices = [[rung.model_dump(exclude_unset=True) for rung in config.search.rungs]]
    else:
        spec, budgets = description.action_spec, list(TOTAL_TIMESTEPS)
        if description.stack:
            budgets = list(PIXEL_TIMESTEPS)
        elif spec.kind == "box" and spec.dimension_count > 1:
            budgets = list(MULTI_DIMENSIONAL_BOX_TIMESTEPS)
        choices = [
            [{"steps": total // divisor} for divisor in RUNG_DIVISORS if total // divisor >= MIN_RUNG_STEPS]
            for total in budgets
        ]
    return [
        [
            rung | _choose_evaluation(config, rung["steps"], min_episodes=8, max_episodes=32) | rung
            for rung in rungs
        ]
        for rungs in choices
    ]


def _choose_evaluation(
    config: SearchConfig, training_steps: int, *, min_episodes: int, max_episodes: int
) -> dict[str, int]:
    if (time_limit := config.environment.describe().time_limit) is None:
        return {}
    episode_count = training_steps // (TRAINING_STEPS_PER_EVAL_STEP * time_limit)
    return {
        "games": min(max(episode_count, min_episodes), max_episodes),
        "game_steps": min(time_limit, MAX_EPISODE_STEPS),
    }


def _choose_job_steps(config: SearchConfig, total_timesteps: int, steps_per_second: float) -> int:
    steps = 10 ** round(math.log10(TARGET_JOB_SECONDS / _estimate_step_seconds(config, steps_per_second)))
    return max(min(int(steps), SearchSettings().job_steps), math.ceil(total_timesteps / MAX_JOBS_PER_LEARNER))


def _estimate_step_seconds(config: SearchConfig, steps_per_second: float) -> float:
    description = config.environment.describe()
    learner_seconds = config.compute_max_cost(lambda learner: estimate_learner_seconds(learner, description))
    return 1 / steps_per_second + learner_seconds


def _drop_given_keys(settings: dict[str, Any], section: Settings) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in section.model_fields_set}
