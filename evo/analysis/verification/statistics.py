"""Scores on the simulator and on the reference environment, computed from stored job results."""

import itertools
import statistics
from collections.abc import Mapping, Sequence

from evo.analysis.verification.jobs import (
    ANALYSIS_NAME,
    VerificationTarget,
    get_max_episode_steps,
    list_verification_targets,
)
from evo.config.goals import Goal
from evo.plans import JobResult
from evo.results.finals import compute_opponent_score, spec_to_json
from evo.results.loader import RunPath, ensure_search_run
from evo.results.run import Run
from evo.results.stored_run import Json
from workers.jobs.interface import Metrics

JobResults = Mapping[str, JobResult]


def stored_verification(run: RunPath) -> Json | None:
    """Return the results of `evo verify` over all episodes that each goal has completed. No job is run."""
    run = ensure_search_run(run)
    results = run.read_analysis_results(ANALYSIS_NAME)
    episode_counts = {}
    for goal in run.config.goals if results else ():
        counts = [
            _count_completed_episodes(targets, results) for targets in list_verification_targets(run, goal)
        ]
        if any(counts):
            episode_counts[goal] = min(filter(None, counts))
    return compute_verification_statistics(run, results, episode_counts) if episode_counts else None


def compute_verification_statistics(run: Run, results: JobResults, episode_counts: Mapping[str, int]) -> Json:
    """Summarize `results`. `episode_counts[goal]` is the number of episodes per policy and opponent."""
    seed_count, goals = run.config.finals.seeds, {}
    for name, episode_count in episode_counts.items():
        finalists = [
            _summarize_finalist(run.config.goals[name], targets, results, episode_count)
            for targets in list_verification_targets(run, name)
            if _count_completed_episodes(targets, results)
        ]
        survivor_ids = {survivor.target.name for survivor in run.goal_results[name].survivors}
        survivors = [finalist for finalist in finalists if finalist["id"] in survivor_ids]
        goals[name] = {
            **{key: survivors[0][key]["mean"] if survivors else None for key in ("twin", "atari")},
            "agree": survivors[0]["agree"] if survivors else None,
            "games": episode_count * seed_count,
            "survivors": survivors,
            "earlier_survivors": [finalist for finalist in finalists if finalist["id"] not in survivor_ids],
        }
    budget = {
        "seeds": seed_count,
        "twin_games": run.config.finals.games * seed_count,
        "game_steps": get_max_episode_steps(run.config),
    }
    return {"goals": goals, "budget": budget}


def _count_completed_episodes(targets: Sequence[VerificationTarget], results: JobResults) -> int:
    """Return the number of reference episodes that all `targets` have completed against every opponent."""
    if not all(target.simulator_key in results for target in targets):
        return 0
    return next(
        index
        for index in itertools.count()
        if not all(
            target.get_reference_key(name, index) in results
            for target in targets
            for name in target.opponents
        )
    )


def _summarize_finalist(
    goal: Goal, targets: Sequence[VerificationTarget], results: JobResults, episode_count: int
) -> Json:
    simulator = [results[target.simulator_key].metrics for target in targets]
    reference = [_average_reference_metrics(target, results, episode_count) for target in targets]
    return {
        "id": targets[0].target.name,
        **spec_to_json(targets[0].target.training_run.spec),
        **_compare_environments(goal, simulator, reference, goal.opponents),
        "opponents": {
            name: _compare_environments(goal, simulator, reference, [name]) for name in targets[0].opponents
        },
    }


def _average_reference_metrics(
    target: VerificationTarget, results: JobResults, episode_count: int
) -> Metrics:
    means = Metrics()
    for opponent in target.opponents:
        keys = [target.get_reference_key(opponent, index) for index in range(episode_count)]
        episodes = [results[key].metrics[opponent] for key in keys]
        means[opponent] = {
            name: statistics.fmean(episode[name] for episode in episodes) for name in episodes[0]
        }
        # The simulator does not count the reset step of an episode that ends, so subtract it here.
        means[opponent]["steps"] -= 1 - means[opponent]["capped"]
    return means


def _compare_environments(
    goal: Goal, simulator_metrics: list[Metrics], reference_metrics: list[Metrics], opponents: Sequence[str]
) -> Json:
    """Compare the fitness against `opponents`, given each environment's metrics by seed."""
    simulator = compute_opponent_score(goal, simulator_metrics, opponents)
    reference = compute_opponent_score(goal, reference_metrics, opponents)
    is_defined = simulator.has_values and reference.has_values
    return {
        "twin": {**simulator.to_json(), "capped": _compute_capped_fraction(simulator_metrics, opponents)},
        "atari": {**reference.to_json(), "capped": _compute_capped_fraction(reference_metrics, opponents)},
        "difference": reference.compute_difference(simulator).to_json() if is_defined else None,
        "agree": simulator.interval.overlaps(reference.interval) if is_defined else None,
    }


def _compute_capped_fraction(metrics_by_seed: list[Metrics], opponents: Sequence[str]) -> float:
    return statistics.fmean(metrics[name]["capped"] for metrics in metrics_by_seed for name in opponents)
