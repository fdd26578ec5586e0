"""The expected amount of work in a search. The actual amount depends on which candidates are promoted."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from evo.config.models import SearchConfig
from evo.config.sizing import list_searches, plan_trial_counts
from evo.search.finals import compute_eval_steps, list_baselines
from workers.learners.function.settings import FunctionAlgorithm


@dataclass(frozen=True)
class Workload:
    job_count: float
    steps: float
    learner_count: float
    episodes: float
    """Evaluation episodes against each opponent."""
    episode_steps: float
    """The steps of those episodes, if each runs to its step limit."""


def estimate_search_workload(config: SearchConfig) -> Workload:
    """Return the work before finals, which includes refinement and the tuning of `standard` rewards."""
    search, searches = config.search, list_searches(config, config.search.mutations)
    trial_counts = zip(*(plan_trial_counts(*each) for each in searches), strict=True)
    learner_counts = [search.seeds * sum(counts) for counts in trial_counts]
    costs = _list_segment_costs(config, [rung.steps for rung in search.rungs])
    # A refinement trains from scratch to the last rung.
    learner_counts.append(search.refinements * sum(len(each.goals) for each, _ in searches))
    costs += _list_segment_costs(config, [search.total_timesteps])
    segments = list(zip(learner_counts, costs, [*search.rungs, search.rungs[-1]], strict=True))
    return Workload(
        job_count=sum(count * cost.job_count for count, cost, _ in segments),
        steps=sum(count * cost.steps for count, cost, _ in segments),
        learner_count=learner_counts[0] + learner_counts[-1],
        episodes=sum(count * rung.games for count, _, rung in segments),
        episode_steps=sum(count * rung.games * rung.game_steps for count, _, rung in segments),
    )


def estimate_survivor_steps(config: SearchConfig) -> int:
    """Return an upper bound on the training steps of an extension's finals, which reuse the baselines."""
    steps = sum(cost.steps for cost in _list_segment_costs(config, compute_eval_steps(config)))
    return len(config.goals) * config.search.top * config.finals.seeds * steps


def estimate_finals_workload(config: SearchConfig) -> Workload:
    """Return an upper bound: a survivor that equals a baseline or another survivor is trained only once."""
    is_trained = {
        target.training_run: target.is_trained
        for goal in config.goals
        for target in list_baselines(config, goal, "finals-1")
    }
    survivor_count = len(config.goals) * min(
        config.search.top, config.count_candidates(config.search.mutations)
    )
    learner_count = (sum(is_trained.values()) + survivor_count) * config.finals.seeds
    fixed_policy_jobs = (len(is_trained) - sum(is_trained.values())) * config.finals.seeds
    eval_steps = compute_eval_steps(config)
    costs = _list_segment_costs(config, eval_steps)
    episodes = (learner_count * len(eval_steps) + fixed_policy_jobs) * config.finals.games
    return Workload(
        job_count=learner_count * sum(cost.job_count for cost in costs) + fixed_policy_jobs,
        steps=learner_count * sum(cost.steps for cost in costs),
        learner_count=learner_count,
        episodes=episodes,
        episode_steps=episodes * config.finals.game_steps,
    )


class _SegmentCost(NamedTuple):
    job_count: int
    steps: int


def _list_segment_costs(config: SearchConfig, stops: Sequence[int]) -> list[_SegmentCost]:
    """Return what it costs one learner to reach each of `stops`, after the one before."""
    if isinstance(config.learner, FunctionAlgorithm):
        return [_SegmentCost(1, stop) for stop in stops]
    lengths = [stop - start for start, stop in pairwise([0, *stops])]
    return [_SegmentCost(math.ceil(steps / config.search.job_steps), steps) for steps in lengths]
