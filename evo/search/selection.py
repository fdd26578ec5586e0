"""The promotion rule of asynchronous successive halving, applied per goal.

A new score is compared with every score recorded at its rung, and a fraction `search.keep` is promoted.
Part of that quota is reserved while more candidates may arrive. Otherwise the random initial population
would use up the promotions, and the training, that later and better mutations need.
"""

import bisect
import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.config.sizing import count_promotions
from evo.errors import SearchFailedError
from evo.search.decisions import Outcome, RungDecision
from evo.search.population import Population, RankedScore
from evo.search.trial import SeedResult, Trial, TrialResult, merge_seed_results
from workers.jobs.evaluation import get_term_metric
from workers.jobs.interface import Metrics

# Far beyond any real fitness, and small enough that sums of squares stay finite.
MAX_FITNESS = 1e100
RESERVED_QUOTA_FRACTION = 0.3
MAX_PAUSED = 500
CONVERGED_QUOTA = 3
"""More than one, because a reward that reaches the maximum early may score less with more training."""


def compute_fitness_by_seed(goal: Goal, results: Sequence[SeedResult]) -> tuple[float, ...] | str:
    """Return the fitness of each seed, or the reason why a seed has none."""
    return score_trial(goal, merge_seed_results(results))


def score_results(
    config: SearchConfig, population: Population, goal_name: str, results: Mapping[Trial, TrialResult]
) -> Iterator[RungDecision]:
    """Yield a failure, or a score whose outcome is still open, for each result that the goal awaits."""
    goal, active = config.goals[goal_name], population.active_candidates[goal_name]
    for trial, result in results.items():
        if (
            trial.training_opponents != goal.training_opponents
            or trial.candidate not in active
            or trial.is_extra_seed
        ):
            continue
        decision, by_seed = (
            RungDecision(trial.candidate, goal_name, trial.rung, "waiting", ""),
            score_trial(goal, result),
        )
        if isinstance(by_seed, str):
            yield replace(decision, outcome="failed", reason=by_seed)
        elif not isinstance(result, str):
            totals, steps = average_term_totals(goal, result, population.terms)
            fitness = goal.aggregate_seeds(by_seed)
            yield replace(decision, fitness=fitness, by_seed=by_seed, term_totals=totals, episode_steps=steps)


def decide_promotions(
    config: SearchConfig,
    population: Population,
    goal_name: str,
    rung: int,
    new_decisions: Sequence[RungDecision],
    sort_scores: Callable[[int, list[RankedScore]], list[RankedScore]],
    *,
    is_closed: bool,
    max_promotions: float,
) -> Iterator[RungDecision]:
    """Yield one goal's decisions at `rung`, given `new_decisions` from `score_results`.

    `is_closed` means that no more candidates will reach this rung.
    """
    scored: dict[RankedScore, RungDecision] = {}
    for decision in new_decisions:
        if decision.fitness is None:
            yield decision
        else:
            scored[population.make_ranked_score(goal_name, decision.candidate, decision.fitness)] = decision
    old_scores, new_scores = population.ranked_scores[goal_name][rung], sorted(scored)
    score_count, is_last_rung = len(old_scores) + len(new_scores), rung == len(config.search.rungs) - 1
    undecided = list(population.paused[goal_name][rung].values())
    if is_last_rung:
        undecided = [
            score for score in old_scores if score.candidate in population.active_candidates[goal_name]
        ]
    promoted_count, retained_count = _split_quota(config, population, goal_name, rung, score_count, is_closed)
    ranking = sorted([*undecided, *new_scores])
    best_scores = set(ranking[: promoted_count + retained_count])
    for index, score in enumerate(ranking if is_last_rung else sort_scores(rung, ranking)):
        outcome: Outcome = "promoted" if index + 1 <= min(promoted_count, max_promotions) else "eliminated"
        if promoted_count <= index < promoted_count + retained_count:
            outcome = "leading" if is_last_rung else "waiting"
        if score in scored or outcome in ("promoted", "eliminated"):
            rank = bisect.bisect(old_scores, score) + bisect.bisect(new_scores, score)
            decision = scored.get(score) or RungDecision(score.candidate, goal_name, rung, outcome, "")
            reason = f"ranked {rank} of {score_count}"
            if outcome == "eliminated" and score in best_scores:
                reason += ", but others were more promising or more diverse"
            yield replace(decision, outcome=outcome, reason=reason)


def average_term_totals(
    goal: Goal, metrics_by_seed: Sequence[Metrics], terms: Sequence[str]
) -> tuple[tuple[float, ...], float]:
    """Return the mean total of each term and the mean episode length, or no totals if any is missing."""
    rows = [metrics[opponent] for metrics in metrics_by_seed for opponent in goal.opponents]
    names = [*map(get_term_metric, range(len(terms))), "steps"]
    if not terms or not all(abs(row.get(name, math.nan)) <= MAX_FITNESS for row in rows for name in names):
        return (), 0.0
    *totals, steps = (float(f"{statistics.fmean(row[name] for row in rows):.5g}") for name in names)
    return tuple(totals), max(steps, 1.0)


def compute_promotion_quota(config: SearchConfig, population: Population, goal: str, score_count: int) -> int:
    """Return the total number of promotions from a rung at which `score_count` candidates were scored."""
    if config.search.keep < 1 and population.is_converged(goal):
        return CONVERGED_QUOTA
    return count_promotions(config.search, score_count)


def propagate_shared_promotions(
    config: SearchConfig, population: Population, decisions: list[RungDecision]
) -> list[RungDecision]:
    """Promote a paused candidate for every goal that shares its training run.

    Goals with equal `training_opponents` share one learner per seed. If one of them promotes a
    candidate, each "waiting" decision for that candidate at the same rung becomes "promoted".
    """
    latest = {(decision.candidate, decision.goal): decision for decision in decisions}
    for promotion in [decision for decision in decisions if decision.outcome == "promoted"]:
        candidate, rung = promotion.candidate, promotion.rung
        for goal in config.group_goals_by_opponents()[config.goals[promotion.goal].training_opponents]:
            decision = latest.get((candidate, goal))
            if decision is None and candidate in population.paused[goal][rung]:
                decision = RungDecision(candidate, goal, rung, "waiting", "")
            if decision and decision.outcome == "waiting":
                reason = f"shares its training with {promotion.goal}"
                latest[candidate, goal] = replace(decision, outcome="promoted", reason=reason)
    return list(latest.values())


def stop_if_all_failed(population: Population, decisions: list[RungDecision]) -> None:
    """Raise `SearchFailedError` if all `decisions` are failures and no candidate has ever been scored."""
    has_scores = any(rungs[0] for rungs in population.ranked_scores.values())
    if decisions and not has_scores and all(decision.outcome == "failed" for decision in decisions):
        first = population.candidates[decisions[0].candidate]
        cause, newline, traceback = decisions[0].reason.partition("\n")
        raise SearchFailedError(
            f"Every candidate failed. For {first.id} ({first.spec.key}), {cause.rstrip('.')}. "
            f"Correct the config and start a new run.{newline}{traceback}"
        )


def score_trial(goal: Goal, result: TrialResult) -> tuple[float, ...] | str:
    """Return the fitness of each seed of `result`, or the reason why a seed has none."""
    if isinstance(result, str):
        return result
    fitnesses = tuple(map(goal.compute_fitness, result))
    if not all(abs(fitness) <= MAX_FITNESS for fitness in fitnesses):
        return f"the fitness {goal.fitness} is undefined or infinite for its episodes"
    return fitnesses


def _split_quota(
    config: SearchConfig, population: Population, goal: str, rung: int, score_count: int, is_closed: bool
) -> tuple[int, int]:
    """Return how many undecided candidates are promoted now, and how many more stay at `rung`."""
    search = config.search
    if rung == len(search.rungs) - 1:
        return 0, search.top
    quota = compute_promotion_quota(config, population, goal, score_count)
    available = max(quota - len(population.promoted[goal][rung]), search.top)
    # A paused candidate keeps its checkpoints, so their number is bounded.
    max_reserved = min(math.ceil(RESERVED_QUOTA_FRACTION * quota), search.population, MAX_PAUSED)
    reserved = 0 if is_closed else min(available, max(max_reserved, search.top))
    return available - reserved, reserved
