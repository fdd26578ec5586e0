"""What a search with the learner `function` defaults to, and what it cannot do."""

import inspect
from typing import Any

from evo.config.models import SearchConfig
from workers.environments.interface import LEAGUE, SELF
from workers.learners.function.settings import FunctionAlgorithm
from workers.plugins import Plugin, locate_function
from workers.settings import SettingError

PARAMETERS = "make_env, *, hyperparameters, total_timesteps, seed"


def apply_function_defaults(settings: dict[str, Any]) -> dict[str, Any]:
    """Default to one point per learning curve, because a training function retrains for each."""
    learner, finals = settings.get("learner"), settings.get("finals") or {}
    if isinstance(learner, dict) and learner.get("name") == "function" and isinstance(finals, dict):
        return settings | {"finals": {"checkpoints": 1} | finals}
    return settings


def validate_function_learner(config: SearchConfig) -> None:
    if not isinstance(learner := config.learner, FunctionAlgorithm):
        return
    _validate_signature(config.plugin, learner.train)
    if config.search.inherit:
        message = f"must be 0, because {learner.train} always trains from scratch."
        raise SettingError(message, "search", "inherit")
    for name, goal in config.goals.items():
        if unsupported := {SELF, LEAGUE}.intersection(goal.training_opponents):
            opponents = [other for other in config.environment.describe().opponents if other != SELF]
            message = (
                f"{learner.train} controls one agent and stores no policies, so it cannot train against "
                f"{min(unsupported)}. Choose training opponents from: {', '.join(opponents)}."
            )
            raise SettingError(message, "goals", name, "training")


def _validate_signature(plugin: Plugin | None, name: str) -> None:
    path = "learner", "train"
    if plugin is None:
        raise SettingError(f'"{name}" must come from a plug-in. Add `plugin: FILE.py` at the top.', *path)
    train = plugin.get_function(name, *path)
    try:
        inspect.signature(train).bind(None, hyperparameters={}, total_timesteps=1, seed=0)
    except TypeError as error:
        location = locate_function(train) or plugin.file
        raise SettingError(f"{location}: {name} must accept ({PARAMETERS}): {error}.", *path) from None
