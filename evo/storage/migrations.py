"""Brings a stored config up to date before the current models validate it.

A run stores every key of its config, so that a later default cannot change its meaning. When a model
gains, loses or renames a key, append a migration that says what that means for earlier runs.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

Section = dict[str, Any]


class Migration(NamedTuple):
    last_format: int
    """It applies to configs stored in this format or an earlier one."""
    apply: Callable[[Section], None]
    """Changes a config in place. A format spans releases, so it must leave an up-to-date config as it is."""


def migrate_config(stored: Mapping[str, Any], run_format: int) -> Section:
    """Return a copy of `stored`, which was written in `run_format`, in the terms of the current models."""
    config = copy.deepcopy(dict(stored))
    for migration in MIGRATIONS:
        if run_format <= migration.last_format:
            migration.apply(config)
    return config


def _add_pixel_settings(config: Section) -> None:
    """Runs without these keys used flat observations, even in Atari environments."""
    for environment in _iterate_environments(config):
        if environment.get("name") == "pong":
            _add_missing_keys(environment, pixels=False)
        if environment.get("name") in _EXTERNAL_ENVIRONMENTS:
            _add_missing_keys(environment, pixels=False, frame_size=84, repeatable=True)


def _add_dqn_device(config: Section) -> None:
    if config.get("learner", {}).get("name") == "dqn":
        _add_missing_keys(config["learner"], device="cpu")


def _add_layout_version(config: Section) -> None:
    """A layout without a version has version 1's episode limit and encoding, and ignores action masks."""
    for environment in _iterate_environments(config):
        if environment.get("name") in _EXTERNAL_ENVIRONMENTS and environment.get("layout"):
            _add_missing_keys(environment["layout"], picture=None, one_hot={}, version=1)
            _add_missing_keys(
                environment["layout"],
                action_space=None,
                has_masks=False,
                reward_size=1,
                self_play_slots=2,
                repeatable=True,
            )


def _add_study_direction(config: Section) -> None:
    if "study" in config:
        _add_missing_keys(config["study"], direction=None)


def _add_dqn_normalization(config: Section) -> None:
    if config.get("learner", {}).get("name") == "dqn":
        _add_missing_keys(config["learner"], norm_obs=False, norm_reward=False)


def _add_finals_settings(config: Section) -> None:
    """Runs without these keys never added seeds in finals, and had every baseline."""
    if "finals" in config:
        _add_missing_keys(
            config["finals"], max_seeds=config["finals"]["seeds"], baselines=["zero", "random", "idle"]
        )


def _add_space_settings(config: Section) -> None:
    """Runs without these keys searched only rewards, and their ranges were linear."""
    space = config.get("space", {})
    if space.get("name") in ("fixed", "rules", "free"):
        _add_missing_keys(space, hyperparameters={}, initial=[])
        for values in (*space.get("weights", {}).values(), *space.get("variables", {}).values()):
            if isinstance(values, dict):
                _add_missing_keys(values, log=False, integer=False)


def _add_search_budget(config: Section) -> None:
    """Runs without these keys were sized by `mutations` alone, and ended at the last rung."""
    if "search" in config:
        _add_missing_keys(config["search"], max_train_steps=None, refinements=0, shared_seeds=True)


def _add_action_names(config: Section) -> None:
    if "study" in config:
        _add_missing_keys(config["study"], action_names=[])


def _add_feedback_learner_settings(config: Section) -> None:
    """Feedback learners without these keys normalized over a sliding window, and TAMER was greedy."""
    for learner in _iterate_learners(config):
        if {"normalise", "delay", "trainer"} <= learner.keys():
            _add_missing_keys(learner, normaliser="window")
        if learner.get("name") in ("tamer", "deep-tamer"):
            _add_missing_keys(learner, temperature=None)


def _add_study_extensions(config: Section) -> None:
    if "study" in config:
        _add_missing_keys(config["study"], earlier_trials=[])


def _add_deep_tamer_settings(config: Section) -> None:
    """Deep TAMER without these keys replayed whole credit windows, and had no exploration noise."""
    for learner in _iterate_learners(config):
        if learner.get("name") == "deep-tamer":
            _add_missing_keys(learner, replay="window", exploration=0)


MIGRATIONS = (
    Migration(1, _add_pixel_settings),
    Migration(1, _add_dqn_device),
    Migration(1, _add_layout_version),
    Migration(1, _add_study_direction),
    Migration(1, _add_dqn_normalization),
    Migration(1, _add_finals_settings),
    Migration(1, _add_space_settings),
    Migration(1, _add_search_budget),
    Migration(1, _add_action_names),
    Migration(1, _add_feedback_learner_settings),
    Migration(1, _add_study_extensions),
    Migration(1, _add_deep_tamer_settings),
)
"""Oldest first. Names and values are literals, so that they do not change with the models."""

_EXTERNAL_ENVIRONMENTS = ("gymnasium", "pettingzoo")


def _iterate_environments(config: Section) -> Iterator[Section]:
    """Yield the run's environment and, in a study that replays a recording, the recording's."""
    for section in (config, config.get("trainer") or {}):
        if "environment" in section:
            yield section["environment"]


def _iterate_learners(config: Section) -> Iterator[Section]:
    """Yield a search's learner, or each of a study's."""
    yield config.get("learner", {})
    yield from config.get("learners", {}).values()


def _add_missing_keys(section: Section, **values: Any) -> None:
    section.update({key: value for key, value in values.items() if key not in section})
