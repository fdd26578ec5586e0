"""The header that stores a run's config, and the changes to that config that a resume accepts."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from evo.config.loading import PLUGIN_KEY, AnyConfig, Overrides, is_study_config, load_config
from evo.config.models import SearchConfig
from evo.config.sizing import count_affordable_mutations, plan_total_train_steps, update_search
from evo.config.study import StudyConfig
from evo.errors import InputError
from evo.storage.records import FORMAT, RunHeader

MUTATIONS_KEY, STEPS_KEY = BUDGET_KEYS = "search.mutations", "search.max_train_steps"
TRIALS_KEY = "study.trials"


def build_header(config: AnyConfig, earlier_budgets: Iterable[int] = ()) -> RunHeader:
    budgets = sorted({*earlier_budgets, *config.get_budgets()})
    return RunHeader(FORMAT, config.model_dump(mode="json"), budgets)


def extend_header(header: RunHeader, overrides: Overrides) -> tuple[AnyConfig, RunHeader]:
    """Return the config with which a stored run continues, and the header that records it."""
    config = apply_resume_overrides(header.config, overrides)
    return config, build_header(config, header.budgets)


def apply_resume_overrides(stored: Mapping[str, Any], overrides: Overrides) -> AnyConfig:
    for key in BUDGET_KEYS:
        if is_study_config(stored) and key in overrides:
            raise InputError(f"--set {key}: this run is a study. Extend it with --set {TRIALS_KEY}=N.")
    requested = load_config(stored, overrides)
    if overrides:
        # Both sides use a corrected plug-in: the stored one may not load, and may lack new settings.
        is_correction = stored.get(PLUGIN_KEY) and requested.plugin and PLUGIN_KEY in overrides
        current = load_config(stored, {PLUGIN_KEY: requested.plugin} if is_correction else {})
        _check_changes(current, requested)
        if isinstance(current, SearchConfig) and isinstance(requested, SearchConfig):
            return _extend_budget(current, requested)
        if isinstance(current, StudyConfig) and isinstance(requested, StudyConfig):
            _check_growth(TRIALS_KEY, current.study.trials, requested.study.trials)
            return requested.as_extension_of(current)
    return requested


def _check_changes(stored: AnyConfig, requested: AnyConfig) -> None:
    before, after = (config.model_dump(mode="json", exclude={"resources"}) for config in (stored, requested))
    budget_keys = BUDGET_KEYS if isinstance(stored, SearchConfig) else (TRIALS_KEY,)
    if rejected_keys := [key for key in _iterate_changed_keys(before, after) if key not in budget_keys]:
        changeable = f"{', '.join(reversed(budget_keys))} and resources"
        changeable += ", or the whole plugin file," if stored.plugin else ""
        raise InputError(
            f"{', '.join(rejected_keys)}: cannot change in a run that has started, as its results "
            f"depend on it. Only {changeable} can. Start a new run for anything else."
        )


def _extend_budget(stored: SearchConfig, requested: SearchConfig) -> SearchConfig:
    """Return `requested`, in which raising one of the two budget keys has raised the other to match."""
    old, new = stored.search, requested.search
    _check_growth(MUTATIONS_KEY, old.mutations, new.mutations)
    _check_growth(STEPS_KEY, old.max_train_steps or 0, new.max_train_steps or 0)
    key, mutations, max_train_steps = MUTATIONS_KEY, new.mutations, new.max_train_steps
    if max_train_steps and max_train_steps != old.max_train_steps:
        affordable = count_affordable_mutations(stored, max_train_steps)
        key, mutations = STEPS_KEY, min(affordable, mutations) if mutations > old.mutations else affordable
        if mutations <= old.mutations:
            min_steps = plan_total_train_steps(stored, old.mutations + 1)
            raise InputError(
                f"{key}: {max_train_steps:,} adds no candidate. Set it to at least {min_steps:,}."
            )
    elif max_train_steps:
        max_train_steps = max(max_train_steps, plan_total_train_steps(stored, mutations))
    if mutations > old.mutations and stored.is_exhaustive(old.mutations):
        count = stored.count_candidates(old.mutations)
        raise InputError(f"{key}: this run already tries all {count} rewards of its space.")
    return update_search(requested, {"mutations": mutations, "max_train_steps": max_train_steps})


def _check_growth(key: str, old: int, new: int) -> None:
    if new < old:
        raise InputError(f"{key}: can only grow, and this run already has {old}. Set it to at least {old}.")


def _iterate_changed_keys(before: Any, after: Any, key: str = "") -> Iterator[str]:
    if isinstance(before, dict) and isinstance(after, dict) and before.keys() != after.keys():
        yield from (f"{key}.{name}".lstrip(".") for name in sorted(before.keys() ^ after.keys()))
    elif isinstance(before, dict) and isinstance(after, dict) and list(before) == list(after):
        for name in before:
            yield from _iterate_changed_keys(before[name], after[name], f"{key}.{name}".lstrip("."))
    # The order of goals and rules matters too: it decides which random numbers each one gets.
    elif before != after or isinstance(before, dict):
        yield key
