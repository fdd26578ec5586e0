"""Scores from finals, the retraining on fresh seeds. Only these are reported as results."""

import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.plans import JobResult
from evo.results.evaluations import EvaluatedReward, EvaluationRequests
from evo.results.score import CONFIDENCE_LEVEL, PairedDifference, Score
from evo.results.stored_run import Json
from evo.search.finals import EvaluationTarget, build_target, list_finalists, list_goal_baselines
from evo.search.population import Population
from evo.search.selection import compute_fitness_by_seed
from evo.search.sequential import SequentialTest
from evo.search.training_runs import TrainingRunKey
from evo.spaces.candidate import CandidateSpec
from workers.formulas.parsing import parse
from workers.jobs.interface import Metrics


class FinalsSeed(NamedTuple):
    """One learner in finals: `training_run.stage` names its seed set, which `seed_index` indexes."""

    training_run: TrainingRunKey
    seed_index: int

    def get_job_key(self, steps: int) -> str:
        return self.training_run.get_job_key(self.seed_index, steps)


@dataclass(frozen=True)
class FinalsResult:
    """The result of one survivor or baseline for one goal, pooled over its completed seed sets."""

    goal: Goal
    target: EvaluationTarget
    """On its newest completed seed set, if it has one."""
    policy_keys: Sequence[str]
    """The key of each seed's last job, in the order of `score.by_seed`. Pending jobs have keys too."""
    score: Score
    curve: Mapping[int, Score] = field(default_factory=dict)
    """The score at each evaluation point, by training steps."""
    metrics_by_seed: Sequence[Metrics] = ()
    look: int = 0
    """The number of seeds that it has completed in the seed set of `target`."""
    confidence_level: float = CONFIDENCE_LEVEL
    """The nominal level at which the sequential test compares on that many seeds."""

    def compute_difference(self, other: "FinalsResult") -> PairedDifference:
        """Return this score minus that of `other`, with the interval of the sequential test."""
        return self.score.compute_difference(other.score, self._get_shared_level(other))

    def compare_with(self, others: Mapping[str, "FinalsResult"]) -> Json:
        """Return the paired difference from each of `others` that has seeds in common, and its verdict."""
        comparisons = {}
        for name, other in others.items():
            if seed_count := self.score.count_shared_seeds(other.score):
                difference = self.compute_difference(other)
                comparisons[name] = {
                    **difference.to_json(),
                    "verdict": difference.get_verdict(self.goal.sign),
                    "seed_count": seed_count,
                    "confidence_level": self._get_shared_level(other),
                }
        return comparisons

    @property
    def mean_metrics(self) -> dict[str, float]:
        """Each metric's mean per episode, over the seeds and the goal's opponents."""
        return average_metrics(
            [metrics[name] for metrics in self.metrics_by_seed for name in self.goal.opponents]
        )

    def to_json(self) -> Json:
        spec = spec_to_json(self.target.training_run.spec)
        if not self.target.is_trained:
            spec["reward"] = None
        if not self.score.has_values:
            return {**spec, **self.score.to_json()}
        goal, curves_by_seed = self.goal, zip(*(point.by_seed for point in self.curve.values()), strict=True)
        means = self.mean_metrics
        return {
            **spec,
            **self.score.to_json(),
            "statistic": goal.aggregate_seeds(self.score.by_seed),
            "opponents": self._opponents_to_json(),
            "metrics": means,
            "capped": means["capped"],
            "truncated": means.get("truncated"),
            "curve": [{"steps": steps, **point.interval_to_json()} for steps, point in self.curve.items()],
            "stability": {
                "spread": statistics.stdev(self.score.by_seed),
                "setback": statistics.fmean(
                    compute_max_drawdown(curve, goal.sign) for curve in curves_by_seed
                ),
            },
        }

    def _get_shared_level(self, other: "FinalsResult") -> float:
        return min(self, other, key=lambda result: result.look).confidence_level

    def _opponents_to_json(self) -> Json:
        """Return the score and mean metrics against each opponent for which the fitness is defined."""
        entries = {}
        for opponent in (*self.goal.opponents, *self.goal.held_out):
            score = compute_opponent_score(self.goal, self.metrics_by_seed, [opponent])
            if score.has_values:
                means = average_metrics([metrics[opponent] for metrics in self.metrics_by_seed])
                entries[opponent] = {**score.interval_to_json(), "metrics": means}
        return entries


@dataclass(frozen=True)
class GoalResults:
    """One goal's results in all finals so far."""

    survivors: Sequence[FinalsResult] = ()
    earlier_survivors: Sequence[FinalsResult] = ()
    """Survivors from before an extension of the search."""
    baselines: Mapping[str, FinalsResult] = field(default_factory=dict)
    evaluated: Sequence[tuple[EvaluatedReward, FinalsResult]] = ()
    """The rewards that `evo evaluate` has trained."""

    @property
    def finalists(self) -> list[FinalsResult]:
        return [*self.survivors, *self.earlier_survivors]

    def to_json(self) -> Json:
        return {
            "survivors": list(map(self._finalist_to_json, self.survivors)),
            "earlier_survivors": list(map(self._finalist_to_json, self.earlier_survivors)),
            "controls": {name: baseline.to_json() for name, baseline in self.baselines.items()},
            "evaluated": list(starmap(self._evaluated_to_json, self.evaluated)),
        }

    def _evaluated_to_json(self, request: EvaluatedReward, result: FinalsResult) -> Json:
        references = {survivor.target.name: survivor for survivor in self.survivors} | dict(self.baselines)
        return {
            "id": request.id,
            **result.to_json(),
            "hyperparameters_from": request.hyperparameters_from,
            "versus": result.compare_with(references),
        }

    def _finalist_to_json(self, finalist: FinalsResult) -> Json:
        versus = finalist.compare_with(self.baselines)
        return {"id": finalist.target.name, **finalist.to_json(), "versus": versus}


def compute_goal_results(
    config: SearchConfig,
    population: Population,
    results: Mapping[str, JobResult],
    goal_name: str,
    requests: EvaluationRequests,
    *,
    is_searching: bool,
) -> GoalResults:
    """Score one goal's finals. While an extension `is_searching`, all survivors count as earlier ones."""
    if not population.finals:
        return GoalResults()
    test = SequentialTest(config.finals.seeds, config.finals.seed_limit, requests.seed_counts)

    def compute_result(target: EvaluationTarget) -> FinalsResult:
        return _compute_finals_result(
            config, config.goals[goal_name], target, population.seed_sets, results, test
        )

    finalists = list(map(compute_result, list_finalists(config, population, goal_name)))
    baselines = list_goal_baselines(config, population, goal_name)
    survivor_count = 0 if is_searching else len(population.finals[-1].survivors[goal_name])
    return GoalResults(
        finalists[:survivor_count],
        # An extension by 0.3.0 abandoned unfinished finals, whose survivors stay pending forever.
        [result for result in finalists[survivor_count:] if not result.score.is_pending],
        {target.name: compute_result(target) for target in baselines},
        [
            (
                entry,
                compute_result(
                    build_target(config, goal_name, population.seed_sets[0], entry.id, entry.spec)
                ),
            )
            for entry in requests.rewards
            if entry.goal == goal_name
        ],
    )


def spec_to_json(spec: CandidateSpec) -> Json:
    return {"reward": spec.reward, "hyperparameters": dict(spec.hyperparameters)}


def compute_score(goal: Goal, results_by_seed: Sequence[JobResult]) -> Score:
    """Return the goal's fitness over one job result per seed. If any seed failed, the score has failed."""
    by_seed = compute_fitness_by_seed(goal, results_by_seed)
    return Score(failure=by_seed) if isinstance(by_seed, str) else Score(by_seed)


def compute_opponent_score(goal: Goal, metrics_by_seed: Sequence[Metrics], opponents: Sequence[str]) -> Score:
    """Return the goal's fitness averaged over `opponents`. It has no values if undefined on any seed."""
    return Score.from_values(
        sum(goal.compute_opponent_fitness(metrics, name) for name in opponents) / len(opponents)
        for metrics in metrics_by_seed
    )


def compute_max_drawdown(curve: Sequence[float], sign: int) -> float:
    """Return the largest drop of a learning curve from its running best. `sign` is -1 if lower is better."""
    values = [sign * fitness for fitness in curve]
    return max(best - value for best, value in zip(accumulate(values, max), values, strict=True))


def average_metrics(samples: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Return the mean of each metric that all `samples` have: older results may lack `truncated`."""
    names = [name for name in samples[0] if all(name in sample for sample in samples)]
    return {name: statistics.fmean(sample[name] for sample in samples) for name in names}


def list_fitness_metrics(goal: Goal) -> list[str]:
    """Return the metrics that the fitness formula reads, in the order of its text."""
    metric_names = parse(goal.fitness).names
    return [word for word in dict.fromkeys(re.findall(r"\w+", goal.fitness)) if word in metric_names]


def list_finalist_scores(goal: Json) -> list[Json]:
    """Return the survivors of one entry of `Run.goals`, then its earlier survivors."""
    return [*goal["survivors"], *goal["earlier_survivors"]]


def label_finalists(goal: Json) -> dict[str, Json]:
    """Return the same scores by display label: the id, marked if it is that of an earlier survivor."""
    survivors = {score["id"]: score for score in goal["survivors"]}
    return survivors | {f"{score['id']} (earlier)": score for score in goal["earlier_survivors"]}


def _compute_finals_result(
    config: SearchConfig,
    goal: Goal,
    target: EvaluationTarget,
    seed_sets: Sequence[str],
    results: Mapping[str, JobResult],
    test: SequentialTest,
) -> FinalsResult:
    seed_count, final_steps = config.finals.seeds, target.eval_steps[-1]
    seeds = _map_completed_seeds(target, seed_sets, test.looks, results)
    if not seeds:
        pending_keys = [target.training_run.get_job_key(index, final_steps) for index in range(seed_count)]
        return FinalsResult(goal, target, pending_keys, Score())
    keys = {steps: [seed.get_job_key(steps) for seed in seeds.values()] for steps in target.eval_steps}
    points = {steps: compute_score(goal, [results[key] for key in keys[steps]]) for steps in keys}
    score, look = points[final_steps], 1 + max(seed.seed_index for seed in seeds.values())
    return FinalsResult(
        goal,
        replace(target, training_run=seeds[min(seeds)].training_run),
        keys[final_steps],
        replace(score, seeds=tuple(seeds)) if score.has_values else score,
        {steps: point for steps, point in points.items() if point.has_values},
        [results[key].metrics for key in keys[final_steps]],
        look,
        test.get_confidence_level(look),
    )


def _map_completed_seeds(
    target: EvaluationTarget, seed_sets: Sequence[str], looks: Sequence[int], results: Mapping[str, JobResult]
) -> dict[int, FinalsSeed]:
    """Return, by run-wide number, the seeds of each seed set up to the last look that `target` completed.

    Equal numbers mean equal seeds, and so pair two scores. The seeds of the first look have the lowest
    numbers, newest seed set first. Only the newest seed set can have more seeds, which follow.
    """
    completed: dict[int, FinalsSeed] = {}
    for set_index, stage in enumerate(seed_sets):
        run = replace(target.training_run, stage=stage)
        for start, stop in pairwise([0, *looks]):
            seeds = [FinalsSeed(run, index) for index in range(start, stop)]
            if not all(seed.get_job_key(steps) in results for seed in seeds for steps in target.eval_steps):
                break
            offset = looks[0] * (len(seed_sets) - 1 if start else set_index)
            completed.update(enumerate(seeds, offset + start))
    return dict(sorted(completed.items()))
