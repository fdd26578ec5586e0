"""Training of one learner in this process, without a run directory."""

from dataclasses import dataclass

from evo.config.goals import Goal
from evo.config.models import SearchConfig
from evo.config.search import Rung
from evo.search.trial import SEARCH_STAGE
from evo.spaces.candidate import CandidateSpec
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import Train
from workers.seeds import derive_seed


@dataclass(frozen=True)
class Trainer:
    """Trains for `goal`, on the seeds that a run of `config` uses in `stage`. Stages share no seeds."""

    config: SearchConfig
    goal: Goal
    stage: str = SEARCH_STAGE

    def build_job(self, spec: CandidateSpec, seed_index: int, rung: Rung) -> Train:
        """Return the job that trains up to `rung`, evaluates and, below the last rung, saves a checkpoint."""
        config, total_timesteps = self.config, self.config.search.total_timesteps
        opponents = tuple(sorted(self.goal.opponents))
        evaluation_seed = derive_seed(config.seed, self.stage, "match", seed_index)
        return Train(
            environment=config.environment,
            algorithm=config.resolve_learner(spec),
            reward=spec.reward,
            opponents=self.goal.training_opponents,
            seed=derive_seed(config.seed, self.stage, "training", seed_index),
            target_timesteps=rung.steps,
            total_timesteps=total_timesteps,
            evaluation=EvaluationConfig(opponents, rung.games, rung.game_steps, evaluation_seed),
            files=frozenset([CHECKPOINT] if rung.steps < total_timesteps else []),
        )

    def measure_fitness(self, spec: CandidateSpec, seed_index: int) -> float:
        """Train from scratch up to the last rung, and return the fitness there."""
        output = self.build_job(spec, seed_index, self.config.search.rungs[-1]).run({})
        if output.failure:
            raise RuntimeError(
                f"Training on {spec.key} failed with seed_index={seed_index}: {output.failure}"
            )
        return self.goal.compute_fitness(output.metrics)
