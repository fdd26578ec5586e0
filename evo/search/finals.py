"""Search scores have selection bias, so survivors are retrained on fresh seeds, beside the baselines."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from pydantic import JsonValue

from evo.config.models import SearchConfig
from evo.plans import Job
from evo.search.league import League
from evo.search.population import Population
from evo.search.training_runs import SAVE_CHECKPOINT, TrainingRunKey, TrainingSegment
from evo.spaces.candidate import CandidateSpec
from workers.jobs.baselines import BASELINES
from workers.jobs.policy_evaluation import BaselineAgent, Evaluate
from workers.jobs.recording import RECORDING_ARTIFACT, needs_recording
from workers.jobs.training import POLICY_ARTIFACT, TRACE_ARTIFACT

STANDARD_BASELINE, ZERO_BASELINE = "standard", "zero"
"""The baselines that are trained. Those in `BASELINES` are fixed policies."""


@dataclass(frozen=True)
class EvaluationTarget:
    name: str
    """The id of a survivor or of an evaluated reward, or a baseline's name."""
    training_run: TrainingRunKey
    eval_steps: tuple[int, ...]
    """The training steps at which it is evaluated: only 0 for a fixed policy."""

    @property
    def is_trained(self) -> bool:
        return self.name not in BASELINES

    def with_hyperparameters(self, hyperparameters: Mapping[str, JsonValue]) -> Self:
        spec = CandidateSpec(self.training_run.reward, hyperparameters)
        return replace(self, training_run=replace(self.training_run, spec=spec))


def compute_eval_steps(config: SearchConfig) -> tuple[int, ...]:
    count, total_timesteps = config.finals.checkpoints, config.search.total_timesteps
    return tuple(sorted({-(-total_timesteps * point // count) for point in range(1, count + 1)}))


def list_baselines(config: SearchConfig, goal: str, stage: str) -> list[EvaluationTarget]:
    """Return the baselines of `goal` on the seed set `stage`."""
    # A fixed policy's name stands in for a reward, to give its jobs their own keys.
    rewards = {STANDARD_BASELINE: config.goals[goal].standard} | {
        name: "0" if name == ZERO_BASELINE else name
        for name in (ZERO_BASELINE, *BASELINES)
        if name in config.finals.baselines
    }
    return [
        build_target(config, goal, stage, name, CandidateSpec(reward))
        for name, reward in rewards.items()
        if reward is not None
    ]


def list_goal_baselines(config: SearchConfig, population: Population, goal: str) -> list[EvaluationTarget]:
    """Return the baselines of `goal` in the latest finals, where `standard` has its tuned hyperparameters."""
    tuned = population.finals[-1].standard_hyperparameters.get(goal, {})
    return [
        target.with_hyperparameters(tuned) if target.name == STANDARD_BASELINE else target
        for target in list_baselines(config, goal, population.seed_sets[0])
    ]


def list_survivors(config: SearchConfig, population: Population, goal: str) -> list[EvaluationTarget]:
    """Return the survivors of `goal` in the latest finals."""
    return _build_candidate_targets(config, population, goal, population.finals[-1].survivors[goal])


def list_finalists(config: SearchConfig, population: Population, goal: str) -> list[EvaluationTarget]:
    """Return every candidate that has survived for `goal`, those of the latest finals first."""
    ids = dict.fromkeys(id for finals in reversed(population.finals) for id in finals.survivors[goal])
    return _build_candidate_targets(config, population, goal, ids)


def build_retraining_jobs(
    config: SearchConfig,
    training_run: TrainingRunKey,
    seed: int,
    league: League,
    *,
    artifacts: frozenset[str],
    eval_steps: Container[int],
) -> Iterator[Job]:
    """Yield jobs that train a learner from scratch, evaluate it at `eval_steps` and return `artifacts`."""
    evaluation = training_run.build_evaluation_config(
        config, seed, config.finals.games, config.finals.game_steps
    )
    segment = None
    for stop in compute_eval_steps(config):
        segment = TrainingSegment(training_run, stop, segment, league.get_pool(training_run))
        outputs = artifacts if stop == config.search.total_timesteps else SAVE_CHECKPOINT
        yield from segment.build_jobs(config, seed, evaluation if stop in eval_steps else None, outputs)


def _build_candidate_targets(
    config: SearchConfig, population: Population, goal: str, ids: Iterable[str]
) -> list[EvaluationTarget]:
    return [
        build_target(config, goal, population.seed_sets[0], id, population.candidates[id].spec) for id in ids
    ]


def build_target(
    config: SearchConfig, goal: str, stage: str, name: str, spec: CandidateSpec
) -> EvaluationTarget:
    training_run = TrainingRunKey(stage, spec, config.goals[goal].training_opponents)
    return EvaluationTarget(name, training_run, (0,) if name in BASELINES else compute_eval_steps(config))


def build_target_jobs(
    config: SearchConfig, target: EvaluationTarget, seed: int, league: League
) -> Iterator[Job]:
    """Yield the jobs of one seed of `target`."""
    run = target.training_run
    if target.is_trained:
        artifacts = frozenset([POLICY_ARTIFACT, TRACE_ARTIFACT] if seed == 0 else [POLICY_ARTIFACT])
        if seed == 0 and needs_recording(config.environment, run.reward):
            artifacts |= {RECORDING_ARTIFACT}
        yield from build_retraining_jobs(
            config, run, seed, league, artifacts=artifacts, eval_steps=target.eval_steps
        )
    else:
        evaluation = run.build_evaluation_config(config, seed, config.finals.games, config.finals.game_steps)
        yield Job(
            run.get_job_key(seed, 0), Evaluate(config.environment, (BaselineAgent(target.name),), evaluation)
        )
