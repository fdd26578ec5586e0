"""`evo.export`: writes a reward, wrappers and a policy to a directory."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from safetensors.numpy import load, save

from evo import formatting
from evo.config.external import ExternalAlgorithm
from evo.errors import InputError
from evo.export.feedback import read_study_policy, render_taught_policy
from evo.export.policy_loader import POLICY_FILE, render_policy_loader
from evo.export.sources import Sources, render_reward_sources
from evo.export.writing import check_unused, write_export
from evo.feedback.session.policy import TaughtPolicy, read_session_policy
from evo.paths import RECORDING_FILE, WEIGHTS_FILE, PathName, expand_home, resolve_output_path
from evo.results.finals import FinalsResult
from evo.results.loader import RunPath, open_run
from evo.results.run import Run
from evo.results.study import Study
from evo.search.finals import STANDARD_BASELINE
from evo.spaces.candidate import CandidateSpec
from evo.spaces.hyperparameters import Hyperparameters
from workers.arrays import StateDict
from workers.environments.interface import Environment
from workers.jobs.training import POLICY_ARTIFACT
from workers.learners.function.settings import FunctionAlgorithm
from workers.learners.interface import Algorithm
from workers.suggestions import format_unknown_name

HYPERPARAMETERS_FILE = "hyperparameters.json"


@dataclass(frozen=True)
class ExportResult:
    path: Path
    id: str
    """The candidate's id, or the feedback learner's label."""
    reward: str
    """The candidate's reward, or "" for a feedback learner."""
    files: list[str]
    notes: list[str]
    """Which policy was exported, and what could not be."""
    hyperparameters: Hyperparameters
    """The searched settings with which the reward was scored."""


class _Target(NamedTuple):
    """A candidate, an evaluated reward or a baseline to export."""

    id: str
    spec: CandidateSpec
    goal: str
    """The goal whose finals supply the policy, or "" if none does."""
    scores: Sequence[float]
    """Its fitness on each finals seed. Empty if it has no result in finals."""


def export(
    run: RunPath, candidate: str | None = None, *, out: PathName, seed: int = 0, goal: str | None = None
) -> ExportResult:
    """Write a policy, and what it needs to run without evo, to the new directory `out`.

    - For a search, `candidate` is the id of a candidate or of an evaluated reward, a goal's name for its
      best candidate, or "standard" for a goal's standard reward. `seed` is a finals seed, and `goal` selects
      among the goals that have the candidate.
    - For a study, `candidate` is a learner's label, and `seed` is a trial.
    - A session of `evo teach` has one policy, and needs neither.

    A stored plug-in is executed only to replay a session that has no saved policy.
    """
    output_directory = resolve_output_path(out)
    check_unused(output_directory)
    if os.path.isfile(expand_home(run) / RECORDING_FILE):  # noqa: PTH113 (Path's own may raise)
        _reject_goal(goal)
        return _export_taught_policy(_read_session(expand_home(run), candidate, seed), output_directory)
    stored_run = open_run(run)
    if isinstance(stored_run, Study):
        _reject_goal(goal)
        return _export_taught_policy(read_study_policy(stored_run, candidate, seed), output_directory)
    if candidate is None:
        raise InputError(
            f"Name a candidate, or a goal for its best one: {', '.join(stored_run.config.goals)}."
        )
    return _export_candidate(stored_run, candidate, output_directory, seed, goal)


def _reject_goal(goal: str | None) -> None:
    if goal is not None:
        raise InputError(f"--goal {goal}: only a reward search has goals. Remove --goal.")


def _read_session(directory: Path, label: str | None, seed: int) -> TaughtPolicy:
    if seed != 0:
        raise InputError(f"--seed {seed}: a session has one policy. Remove --seed.")
    policy = read_session_policy(directory, Console(stderr=True, markup=False, highlight=False))
    if label not in (None, policy.label):
        raise InputError(
            f'This session taught "{policy.label}", not "{label}". For another learner, replay the session '
            "with `evo run` on its study.yaml, and export from that run."
        )
    return policy


def _export_taught_policy(policy: TaughtPolicy, output_directory: Path) -> ExportResult:
    sources, weights = render_taught_policy(policy)
    names = write_export(output_directory, policy.config, sources, {WEIGHTS_FILE: save(weights)})
    return ExportResult(output_directory, policy.label, "", names, sources.notes, {})


def _export_candidate(
    run: Run, candidate: str, output_directory: Path, seed: int, goal: str | None
) -> ExportResult:
    target = _find_target(run, candidate, goal)
    seed_count = len(target.scores) or run.config.finals.seeds
    if not 0 <= seed < seed_count:
        raise InputError(f"--seed must be one of the finals seeds, from 0 to {seed_count - 1}, not {seed}.")
    reward, hyperparameters = target.spec.reward, dict(target.spec.hyperparameters)
    sources = render_reward_sources(run.config, reward)
    if hyperparameters:
        sources.files[HYPERPARAMETERS_FILE] = json.dumps(hyperparameters, indent=2) + "\n"
        sources.notes.append(f"It was trained with {formatting.format_hyperparameters(hyperparameters)}.")
    names = write_export(output_directory, run.config, sources, _add_policy(run, target, seed, sources))
    return ExportResult(output_directory, target.id, reward, names, sources.notes, hyperparameters)


def _find_target(run: Run, candidate: str, goal: str | None) -> _Target:
    goals = run.config.goals
    if goal is not None and goal not in goals:
        raise InputError(f"--goal: {format_unknown_name('goal', goal, goals)}")
    if candidate == STANDARD_BASELINE and (goal is not None or candidate not in goals):
        return _find_standard(run, goal)
    if candidate not in goals and (evaluated := run.find_evaluated_results(candidate)):
        return _find_evaluated(evaluated, candidate, goal)
    record = run.candidate(candidate)
    scores = {name: score["by_seed"] for name, score in record["finals"].items() if score["mean"] is not None}
    goal = goal or (candidate if candidate in goals else next(iter(scores), ""))
    return _Target(record["id"], run.population.candidates[record["id"]].spec, goal, scores.get(goal, ()))


def _find_evaluated(results_by_goal: Mapping[str, FinalsResult], id: str, goal: str | None) -> _Target:
    goal = goal or next(iter(results_by_goal))
    if goal not in results_by_goal:
        raise InputError(f"--goal {goal}: {id} was evaluated only for {', '.join(results_by_goal)}.")
    result = results_by_goal[goal]
    return _Target(id, result.target.training_run.spec, goal, result.score.by_seed)


def _find_standard(run: Run, goal: str | None) -> _Target:
    rewards = {
        name: settings.standard
        for name, settings in run.config.goals.items()
        if settings.standard is not None and goal in (None, name)
    }
    if not rewards:
        subject = f'The goal "{goal}" has no' if goal else "No goal of this run has a"
        raise InputError(f"{subject} standard reward. Name a candidate or a goal instead.")
    if len(rewards) > 1:
        raise InputError(
            f"Several goals have a standard reward. Add --goal with one of: {', '.join(rewards)}."
        )
    ((goal, reward),) = rewards.items()
    result = run.goal_results[goal].baselines.get(STANDARD_BASELINE)
    if result is None:
        return _Target(STANDARD_BASELINE, CandidateSpec(reward), goal, ())
    return _Target(STANDARD_BASELINE, result.target.training_run.spec, goal, result.score.by_seed)


def _load_weights(run: Run, target: _Target, seed: int) -> StateDict:
    if target.id != STANDARD_BASELINE:
        return run.weights(target.goal, candidate=target.id, seed=seed)
    job_key = run.goal_results[target.goal].baselines[target.id].policy_keys[seed]
    return load(run.read_artifact(job_key, POLICY_ARTIFACT))


def _add_policy(run: Run, target: _Target, seed: int, sources: Sources) -> dict[str, bytes]:
    """Add the policy's loader and notes to `sources`, and return its weights file by name."""
    if isinstance(run.config.learner, FunctionAlgorithm | ExternalAlgorithm):
        sources.notes.append(f"No policy: {run.config.learner.explain_missing_weights()}")
        return {}
    if not target.scores:
        sources.notes.append(f"No policy: only finals store one, and {target.id} has no result in finals.")
        return {}
    weights, score = _load_weights(run, target, seed), formatting.format_fitness(target.scores[seed])
    sources.notes.append(f"The policy is that of finals seed {seed}, which scored {score} for {target.goal}.")
    # In a read-only config, a plug-in's learner is unresolved.
    if not isinstance(run.config.learner, Algorithm):
        sources.notes.append("No loader: the plug-in's own learner defines the layout of the weights.")
    else:
        config = run.config.with_hyperparameters(target.spec.hyperparameters)
        sources.files[POLICY_FILE] = render_policy_loader(weights, config, target.spec.reward)
        if not isinstance(run.config.environment, Environment):
            sources.notes.append(
                f"{POLICY_FILE} assumes unmasked discrete actions, since only the plug-in describes them. "
                "For other actions, set its constants ACTION_KIND to MASK_OFFSET."
            )
    return {WEIGHTS_FILE: save(weights)}
