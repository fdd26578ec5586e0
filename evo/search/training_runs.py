"""A training run is one candidate against one set of opponents: per seed, a learner and a chain of jobs."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from evo.config.models import SearchConfig
from evo.plans import ArtifactRef, Job
from evo.search.trial import SEARCH_STAGE, TrainingOpponents
from evo.spaces.candidate import CandidateSpec
from workers.jobs.evaluation import EvaluationConfig
from workers.jobs.function_training import TrainWithFunction
from workers.jobs.interface import CHECKPOINT
from workers.jobs.training import POLICY_ARTIFACT, Train
from workers.learners.function.settings import FunctionAlgorithm
from workers.seeds import derive_seed

SAVE_CHECKPOINT = frozenset([CHECKPOINT])


@dataclass(frozen=True)
class TrainingRunKey:
    stage: str
    """`search`, `search-standard-N` or `finals-N`. The runs of a stage share seeds, and stages share none."""
    spec: CandidateSpec
    training_opponents: TrainingOpponents

    @property
    def reward(self) -> str:
        return self.spec.reward

    @property
    def is_search(self) -> bool:
        return self.stage.startswith(SEARCH_STAGE)

    def with_reward(self, reward: str) -> TrainingRunKey:
        """Return the key of the same training under another `reward`, with the same hyperparameters."""
        return replace(self, spec=replace(self.spec, reward=reward))

    def get_job_key(self, seed: int, steps: int) -> str:
        return f"{self._job_key_prefix}/{seed}/{steps}"

    def build_evaluation_config(
        self, config: SearchConfig, seed: int, episode_count: int, max_episode_steps: int
    ) -> EvaluationConfig:
        """Return the evaluation that all learners with this stage, training opponents and `seed` share."""
        goals = [goal for goal in config.goals.values() if goal.training_opponents == self.training_opponents]
        opponents = {opponent for goal in goals for opponent in goal.opponents}
        if not self.is_search:
            opponents |= {opponent for goal in goals for opponent in goal.held_out}
        evaluation_seed = derive_seed(config.seed, self.stage, "match", seed)
        return EvaluationConfig(tuple(sorted(opponents)), episode_count, max_episode_steps, evaluation_seed)

    @cached_property
    def _job_key_prefix(self) -> str:
        spec_digest = hashlib.sha256(self.spec.key.encode()).hexdigest()[:16]
        return f"{self.stage}/{spec_digest}/{'+'.join(self.training_opponents)}"


@dataclass(frozen=True, eq=False, slots=True)
class TrainingSegment:
    """Training from the end of `previous`, which may be the parent candidate's, to `stop` steps."""

    training_run: TrainingRunKey
    stop: int
    previous: TrainingSegment | None = None
    pool: tuple[TrainingSegment, ...] = ()
    """The segments of the search whose policies play as the opponent `league`."""

    def get_job_key(self, seed: int) -> str:
        """Return the key of the segment's last job."""
        return self.training_run.get_job_key(seed, self.stop)

    def build_jobs(
        self,
        config: SearchConfig,
        seed: int,
        evaluation: EvaluationConfig | None,
        artifacts: frozenset[str],
        *,
        retain_checkpoint: bool = False,
    ) -> Iterator[Job]:
        """Yield the jobs that train one learner. The last one runs `evaluation` and returns `artifacts`."""
        run = self.training_run
        start, after = (self.previous.stop, self.previous.get_job_key(seed)) if self.previous else (0, None)
        algorithm = config.resolve_learner(run.spec)
        training_seed = derive_seed(config.seed, run.stage, "training", seed)
        if run.is_search and not config.search.shared_seeds:
            training_seed = derive_seed(training_seed, run.spec.key)
        if isinstance(algorithm, FunctionAlgorithm):
            # It has no checkpoints, so a segment is one job from scratch, which only an evaluation needs.
            if evaluation and config.plugin:
                function_spec = TrainWithFunction(
                    environment=config.environment,
                    plugin=config.plugin,
                    algorithm=algorithm,
                    reward=run.reward,
                    opponents=run.training_opponents,
                    seed=training_seed,
                    total_timesteps=self.stop,
                    evaluation=evaluation,
                    files=artifacts,
                )
                yield Job(self.get_job_key(seed), function_spec, self.stop)
            return
        if run.is_search and config.search.inherit:
            algorithm = algorithm.heritable()
        pool = tuple(member.get_job_key(seed % config.search.seeds) for member in self.pool)
        inputs = {key: ArtifactRef(key, POLICY_ARTIFACT) for key in pool}
        for begin, end in pairwise([*range(start, self.stop, config.search.job_steps), self.stop]):
            job_spec = Train(
                environment=config.environment,
                algorithm=algorithm,
                reward=run.reward,
                opponents=run.training_opponents,
                seed=training_seed,
                target_timesteps=end,
                total_timesteps=config.search.total_timesteps,
                evaluation=evaluation if end == self.stop else None,
                files=artifacts if end == self.stop else SAVE_CHECKPOINT,
                pool=pool,
            )
            key = run.get_job_key(seed, end)
            yield Job(key, job_spec, end - begin, after, retain_checkpoint, inputs)
            after, retain_checkpoint = key, False
