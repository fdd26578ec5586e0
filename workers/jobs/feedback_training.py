"""The job that trains a batch of trials of one feedback learner."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from workers.arrays import Floats, Ints, StateDict, flatten_state, get_substate
from workers.environments.interface import Description, Environment, VectorEnv, has_failed_replay
from workers.feedback.broadcast_env import BroadcastVectorEnv
from workers.feedback.episode_statistics import EVALUATION, FEEDBACK_COUNT_KEY, TRAINING, EpisodeStatistics
from workers.feedback.interface import FeedbackLearner
from workers.feedback.pretraining import Pretraining
from workers.feedback.settings import FeedbackAlgorithm
from workers.feedback.teachers import RecordedTeacher, RecordedTeacherConfig, SimulatedTeacherConfig
from workers.feedback.training_loop import FeedbackLoop
from workers.formulas.evaluator import FormulaEvaluator
from workers.jobs.env_lifetime import open_envs
from workers.jobs.interface import CHECKPOINT, Inputs, Output
from workers.jobs.pretraining import ENCODER_ARTIFACT, wrap_with_encoder
from workers.jobs.timing import start_cpu_timer
from workers.jobs.training import POLICY_ARTIFACT
from workers.learners.evaluation import evaluate_policy
from workers.learners.interface import DivergedError
from workers.seeds import derive_seed

EPISODES_ARTIFACT = "record"
"""The artifact with the `training` and `fresh` episode tables, and each trial's `feedbacks` count."""

_REPLAY_FAILURE = (
    "The same seed and actions gave another episode, so the checkpoint cannot be restored. "
    "Set environment.repeatable to false, and study.job_steps to at least study.steps."
)


@dataclass(frozen=True)
class FeedbackEvaluationConfig:
    """Evaluation episodes, with no feedback and no learning. Each trial runs its episodes sequentially."""

    episode_count: int
    max_episode_steps: int


@dataclass(frozen=True)
class TrainFromFeedback:
    environment: Environment
    opponent: str
    pretraining: Pretraining | None
    """If set, the input ENCODER_ARTIFACT holds the trained encoder."""
    algorithm: FeedbackAlgorithm
    teacher: SimulatedTeacherConfig | RecordedTeacherConfig
    trials: int
    seed: int
    target_timesteps: int
    evaluation: FeedbackEvaluationConfig | None
    """Set for the last job of a chain, which stores the policies instead of a checkpoint."""

    def run(self, inputs: Inputs) -> Output:
        get_cpu_seconds = start_cpu_timer(self.environment, self.algorithm, *filter(None, [self.pretraining]))
        with self._open_training_envs(inputs) as envs:
            run = self._build_run(envs)
            if CHECKPOINT in inputs:
                run.restore(load(inputs[CHECKPOINT]))
                # The episode statistics and the feedback in transit would span the restart.
                if has_failed_replay(envs):
                    return Output(failure=_REPLAY_FAILURE, cpu_seconds=get_cpu_seconds())
            loop, start_step = run.loop, run.loop.steps
            try:
                run.train(self.target_timesteps)
            except DivergedError as error:
                return Output(failure=str(error), cpu_seconds=get_cpu_seconds())
            files = {EPISODES_ARTIFACT: run.get_episode_arrays()}
            if self.evaluation is None:
                files[CHECKPOINT] = run.state()
        if self.evaluation is not None:
            files[POLICY_ARTIFACT] = flatten_state(
                **{str(trial): loop.learner.weights(trial) for trial in range(self.trials)}
            )
            files[EPISODES_ARTIFACT] |= self._evaluate_trials(loop.learner, self.evaluation, inputs)
        serialized = {name: save(arrays) for name, arrays in files.items()}
        return Output(
            files=serialized,
            train_steps=(loop.steps - start_step) * self.trials,
            cpu_seconds=get_cpu_seconds(),
        )

    @cached_property
    def _observed_description(self) -> Description:
        description = self.environment.describe()
        return self.pretraining.describe(description) if self.pretraining else description

    @contextmanager
    def _open_training_envs(self, inputs: Inputs) -> Iterator[VectorEnv]:
        if isinstance(self.teacher, SimulatedTeacherConfig):
            with self._open_envs(self.trials, derive_seed(self.seed, "games"), inputs) as envs:
                yield envs
        else:
            with self._open_envs(1, self.teacher.seed, inputs) as env:
                yield BroadcastVectorEnv(env, self.trials)

    def _build_run(self, envs: VectorEnv) -> "_TrainingRun":
        teacher, seed = self.teacher, derive_seed(self.seed, "learner")
        if isinstance(teacher, SimulatedTeacherConfig):
            feedback_function = FormulaEvaluator(teacher.feedback, self._observed_description.features)
            loop = self.algorithm.build_simulated_loop(
                self._observed_description, envs, feedback_function, teacher, seed
            )
        else:
            learner = self.algorithm.open(
                self._observed_description, trials=self.trials, seed=seed, delay=None
            )
            loop = FeedbackLoop(learner, RecordedTeacher(teacher), envs, self._observed_description)
        return _TrainingRun(
            envs,
            loop,
            EpisodeStatistics(self._observed_description, self.trials),
            np.zeros(self.trials, np.int64),
        )

    def _evaluate_trials(
        self, learner: FeedbackLearner, evaluation: FeedbackEvaluationConfig, inputs: Inputs
    ) -> StateDict:
        def select_actions(observations: Floats, actions: Ints) -> None:
            actions[:] = learner.act(observations.T)[0]

        self.algorithm.stop_exploration(learner)
        statistics = EpisodeStatistics(self._observed_description, self.trials)
        for index in range(evaluation.episode_count):
            with self._open_envs(self.trials, derive_seed(self.seed, "exam", index), inputs) as envs:
                # Each `act` call advances the learner's random stream, so none may follow the episodes' end.
                result = evaluate_policy(
                    select_actions,
                    envs,
                    self._observed_description,
                    episode_count=self.trials,
                    max_episode_steps=evaluation.max_episode_steps,
                    rollout_length=1,
                )
            statistics.add_evaluation(result)
        return flatten_state(**{EVALUATION: statistics.to_columns()})

    @contextmanager
    def _open_envs(self, num_envs: int, seed: int, inputs: Inputs) -> Iterator[VectorEnv]:
        with open_envs(self.environment, [self.opponent] * num_envs, seed) as envs:
            if self.pretraining is None:
                yield envs
            else:
                yield wrap_with_encoder(envs, self.environment, self.pretraining, inputs[ENCODER_ARTIFACT])


@dataclass
class _TrainingRun:
    """A training loop, its environments and its statistics: everything that a checkpoint holds."""

    envs: VectorEnv
    loop: FeedbackLoop
    statistics: EpisodeStatistics
    feedback_counts: NDArray[np.int64]
    """The number of feedback events that each trial has received."""

    def train(self, target_timesteps: int) -> None:
        while self.loop.steps < target_timesteps:
            features, step_types, events = self.loop.step()
            self.statistics.add_step(self.loop.steps, features, step_types)
            self.feedback_counts += sum(event.feedback != 0 for event in events)
        self.loop.check_finite()

    def get_episode_arrays(self) -> StateDict:
        return {
            FEEDBACK_COUNT_KEY: self.feedback_counts,
            **flatten_state(**{TRAINING: self.statistics.to_columns()}),
        }

    def state(self) -> StateDict:
        # These prefixes are part of the stored checkpoint format.
        parts = flatten_state(
            games=self.envs.state(), lesson=self.loop.state(), scoreboard=self.statistics.state()
        )
        return {FEEDBACK_COUNT_KEY: self.feedback_counts, **parts}

    def restore(self, state: StateDict) -> None:
        self.feedback_counts[...] = state[FEEDBACK_COUNT_KEY]
        self.envs.restore(get_substate(state, "games"))
        self.loop.restore(get_substate(state, "lesson"))
        self.statistics.restore(get_substate(state, "scoreboard"))
