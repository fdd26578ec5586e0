"""The training steps that a search plans, and the largest search that `search.max_train_steps` allows."""

import bisect
import math
from itertools import pairwise
from typing import Any

from evo.config.models import SearchConfig
from evo.config.search import MAX_CANDIDATES, MAX_SEEDS, SearchSettings
from evo.errors import InputError
from evo.spaces.fixed import FixedSpace
from workers.learners.function.settings import FunctionAlgorithm

CROSS_GOAL_FRACTION = 0.3
"""The assumed fraction of children, sampled for one set of training opponents, that train on another too."""

MAX_KEEP, MIN_KEEP, KEEP_EXPONENT = 0.5, 0.25, -0.15
"""`keep` falls from its maximum at 10 full trainings per goal: a small search cannot rely on early scores."""
MIN_POPULATION, POPULATION_FRACTION = 6, 0.15
"""The first population is the minimum plus this fraction of all candidates."""
GENERATION_COUNT = 10
"""Children arrive over this many times `lag` rounds, so a larger search runs more trials in parallel."""
LARGE_SEARCH_CANDIDATES, LARGE_SEARCH_LAG = 1_000, 4
"""With many workers, more pending rounds cover the wait for a round's longest trial."""
TRAININGS_PER_SEED = 3_000
"""Each multiple of this many full trainings per goal adds a seed, rather than further candidates."""
MIN_CHILDREN = 2
TOTAL_PROPOSALS, MIN_PROPOSALS, MAX_PROPOSALS = 6_000, 3, 48
"""The proposals per child fall as a search grows, which bounds the driver's time."""
REFINEMENT_FRACTION, MAX_REFINEMENTS = 0.2, 32
ROBUST_STATISTIC_SEEDS = 3
"""The seeds per candidate if a goal's `statistic` is not the mean: it then needs several to differ."""


def count_promotions(search: SearchSettings, score_count: float) -> int:
    """Return the total promotions from a rung with `score_count` scores, before `search.top` applies."""
    return math.ceil(round(search.keep * score_count, 9))


def list_trial_steps(config: SearchConfig) -> list[int]:
    """Return the training steps, over all seeds, of a trial at each rung."""
    stops = [rung.steps for rung in config.search.rungs]
    if isinstance(config.learner, FunctionAlgorithm):  # It has no checkpoints to continue.
        return [config.search.seeds * stop for stop in stops]
    return [config.search.seeds * (stop - start) for start, stop in pairwise([0, *stops])]


def plan_trial_counts(config: SearchConfig, mutations: int) -> list[float]:
    """Return the expected number of trials at each rung. Goals may promote the same candidates."""
    search, groups = config.search, config.group_goals_by_opponents().values()
    candidate_count = config.count_candidates(mutations)
    uses_surrogate = search.proposals > 1 and not config.is_exhaustive(mutations)
    child_count = min(candidate_count, mutations) if uses_surrogate else 0
    trial_counts = [0.0] * len(search.rungs)
    for goals in groups:
        skipped_fraction = (1 - len(goals) / len(config.goals)) * (1 - CROSS_GOAL_FRACTION)
        group_count = score_count = candidate_count - child_count * skipped_fraction
        for rung in range(len(search.rungs)):
            trial_counts[rung] += min(len(goals) * score_count, group_count)
            score_count = min(score_count, max(count_promotions(search, score_count), search.top))
    return trial_counts


def plan_train_steps(config: SearchConfig, mutations: int) -> float:
    """Return the expected steps of the rungs and refinements, without the tuning of `standard` rewards."""
    trials = zip(plan_trial_counts(config, mutations), list_trial_steps(config), strict=True)
    return sum(count * steps for count, steps in trials) + count_refinement_steps(config)


def count_refinement_steps(config: SearchConfig) -> int:
    return len(config.goals) * config.search.refinements * config.search.total_timesteps


def build_tuning_configs(config: SearchConfig) -> dict[str, SearchConfig]:
    """Return, by goal, the search for the hyperparameters of its `standard` reward, if any are searched."""
    return {
        name: config.model_copy(
            update={
                "goals": {name: goal},
                "space": FixedSpace(signals=(goal.standard,)).model_copy(
                    update={"hyperparameters": config.space.hyperparameters}
                ),
            }
        )
        for name, goal in config.goals.items()
        if goal.standard is not None and config.space.hyperparameters
    }


def count_tuning_mutations(config: SearchConfig, mutations: int) -> int:
    """Return the mutations of a `standard` reward: as many as each goal samples for itself."""
    return math.ceil(mutations / len(config.goals))


def list_searches(config: SearchConfig, mutations: int) -> list[tuple[SearchConfig, int]]:
    """Return the config and mutations of the search for rewards, then of each tuning of `standard`."""
    tuning_mutations = count_tuning_mutations(config, mutations)
    return [
        (config, mutations),
        *((tuning, tuning_mutations) for tuning in build_tuning_configs(config).values()),
    ]


def plan_total_train_steps(config: SearchConfig, mutations: int) -> int:
    """Return the expected training steps before finals."""
    return math.ceil(sum(plan_train_steps(*search) for search in list_searches(config, mutations)))


def choose_search_size(config: SearchConfig, max_train_steps: float) -> dict[str, Any]:
    """Return the size keys of `search` for the largest search within `max_train_steps`, or the smallest.

    Keys that the config gives are kept, except that `population` and `mutations` may be reduced.
    """
    search = config.search
    given = search.model_dump(include=search.model_fields_set)
    trainings_per_goal = max_train_steps / search.total_timesteps
    trainings_per_goal /= len(config.goals) + len(build_tuning_configs(config))
    min_seeds = (
        1 if all(goal.statistic == "mean" for goal in config.goals.values()) else ROBUST_STATISTIC_SEEDS
    )
    constants = {
        "seeds": max(min_seeds, min(math.ceil(trainings_per_goal / TRAININGS_PER_SEED), MAX_SEEDS)),
        "keep": round(min(max(MAX_KEEP * (trainings_per_goal / 10) ** KEEP_EXPONENT, MIN_KEEP), MAX_KEEP), 2),
        "shared_seeds": False,
        "refinements": min(int(REFINEMENT_FRACTION * trainings_per_goal + 0.25), MAX_REFINEMENTS),
    }

    def build_size(candidate_count: int) -> dict[str, Any]:
        population = MIN_POPULATION + round(POPULATION_FRACTION * candidate_count)
        if "mutations" in given:
            population = max(population, candidate_count - search.mutations)
        population = min(given.get("population", population), candidate_count)
        lag = LARGE_SEARCH_LAG if candidate_count >= LARGE_SEARCH_CANDIDATES else search.lag
        size = constants | {
            "lag": lag,
            "children": max(math.ceil((candidate_count - population) / GENERATION_COUNT / lag), MIN_CHILDREN),
            "proposals": min(max(TOTAL_PROPOSALS // candidate_count, MIN_PROPOSALS), MAX_PROPOSALS),
        }
        mutations = min(candidate_count - population, given.get("mutations", MAX_CANDIDATES))
        return {key: given.get(key, value) for key, value in size.items()} | {
            "population": population,
            "mutations": mutations,
        }

    def plan_steps(candidate_count: int) -> int:
        sized = update_search(config, build_size(candidate_count))
        return plan_total_train_steps(sized, sized.search.mutations)

    counts = range(1, _count_max_candidates(config) + 1)
    return build_size(max(bisect.bisect(counts, max_train_steps, key=plan_steps), 1))


def apply_train_step_budget(config: SearchConfig) -> SearchConfig:
    """Return `config`, with its search sized by `search.max_train_steps` if that is set."""
    if (max_train_steps := config.search.max_train_steps) is None:
        return config
    sized = update_search(config, choose_search_size(config, max_train_steps))
    if (min_steps := plan_total_train_steps(sized, sized.search.mutations)) > max_train_steps:
        raise InputError(
            f"search.max_train_steps: {max_train_steps:,} is less than the {min_steps:,} steps of the "
            f"smallest search with these goals, space and rungs. Raise it, or shorten search.rungs."
        )
    return sized


def count_affordable_mutations(config: SearchConfig, max_train_steps: int) -> int:
    """Return the largest `search.mutations` within `max_train_steps`, or -1 if there is none."""
    counts = range(MAX_CANDIDATES + 1)
    return bisect.bisect(counts, max_train_steps, key=lambda count: plan_total_train_steps(config, count)) - 1


def _count_max_candidates(config: SearchConfig) -> int:
    """Return the size of the space, if it is smaller than the limit on candidates."""
    unlimited = update_search(config, {"population": MAX_CANDIDATES})
    return min(unlimited.count_candidates(0), MAX_CANDIDATES)


def update_search(config: SearchConfig, values: dict[str, Any]) -> SearchConfig:
    return config.model_copy(update={"search": config.search.model_copy(update=values)})
