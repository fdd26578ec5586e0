"""The duration estimate of a study, from short timings of its environment, encoder and learners."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from evo.config.study import StudyConfig
from evo.config.study_jobs import list_stop_steps, list_trial_batches
from evo.execution.estimates.search import (
    JOB_SECONDS,
    RAY_START_SECONDS,
    SERIAL_START_SECONDS,
    DurationEstimate,
)
from evo.execution.estimates.study import estimate_study_resources
from evo.execution.estimates.throughput import ConstantVectorEnv, SlotCost, time_call, time_environment
from evo.execution.host import count_usable_cpus, get_usable_memory_bytes
from evo.execution.options import ExecutionOptions
from evo.execution.progress import ProgressDisplay
from workers.arrays import Floats
from workers.feedback.pretraining import Pretraining
from workers.feedback.teachers import RecordedTeacherConfig, TeacherConfig
from workers.jobs.pretraining import ENCODER_ARTIFACT, Pretrain, wrap_with_encoder
from workers.jobs.timing import start_cpu_timer
from workers.plugins import format_error

WARM_UP_STEPS = 100
"""Steps before a learner is timed, which fill its credit window and its replay buffer."""
TIMED_FRAMES = 100
TIMED_EXTRA_EPOCHS = 2


class _LearnerCost(NamedTuple):
    """CPU seconds per trial."""

    train_step_seconds: float = 0
    action_seconds: float = 0


def estimate_study_duration(config: StudyConfig, options: ExecutionOptions) -> DurationEstimate:
    estimate, batches = estimate_study_resources(config, options), list_trial_batches(config)
    batch_size, skip_reason = max(map(len, batches)), None
    encoder_seconds, learner_costs = 0.0, [_LearnerCost()] * len(config.learners)
    with ProgressDisplay().track(
        "Timing the environment and the learners. The first time, they are compiled."
    ):
        env_cost, observations = time_environment(config.environment, [config.study.opponent], batch_size)
        if estimate.worker_memory > get_usable_memory_bytes():
            skip_reason = "It does not fit this machine's memory."
        else:
            try:
                if config.encoder:
                    encoder_seconds, env_cost = _time_encoder(
                        config, config.encoder, env_cost, observations, batch_size
                    )
                learner_costs = _time_learners(config, batch_size)
            except (Exception, SystemExit) as error:
                # A plug-in may raise anything, and the GPU may be on another machine.
                skip_reason = format_error(error)
    chain_seconds = [
        _estimate_chain_seconds(config, len(trials), env_cost, cost)
        for cost in learner_costs
        for trials in batches
    ]
    cores = estimate.workers if options.address else min(estimate.workers, count_usable_cpus())
    # Every chain waits for the encoder, and a chain's jobs are sequential.
    seconds = encoder_seconds + max(sum(chain_seconds) / cores, *chain_seconds)
    start_seconds = SERIAL_START_SECONDS if options.serial else RAY_START_SECONDS
    return DurationEstimate(
        start_seconds + seconds, encoder_seconds + sum(chain_seconds), estimate.workers, skip_reason
    )


def _estimate_chain_seconds(config: StudyConfig, trials: int, env: SlotCost, learner: _LearnerCost) -> float:
    """Return the CPU seconds of one learner's batch of `trials`, if evaluation episodes reach their limit."""
    study, job_count = config.study, len(list_stop_steps(config))
    # The trials of a recording share one env.
    env_count = 1 if isinstance(config.trainer, RecordedTeacherConfig) else trials
    training_seconds = job_count * (JOB_SECONDS + env_count * env.start_seconds) + config.steps * (
        env_count * env.step_seconds + trials * learner.train_step_seconds
    )
    episode_steps = min(study.game_steps, config.environment.describe().time_limit or study.game_steps)
    episode_seconds = env.start_seconds + episode_steps * (env.step_seconds + learner.action_seconds)
    return training_seconds + trials * study.games * episode_seconds


def _time_encoder(
    config: StudyConfig, settings: Pretraining, env_cost: SlotCost, observations: Floats, num_envs: int
) -> tuple[float, SlotCost]:
    """Return the CPU seconds of pretraining, and `env_cost` plus the cost of encoding an observation."""
    timer = start_cpu_timer(settings)
    short_settings = settings.model_copy(update={"frames": TIMED_FRAMES, "epochs": 1})
    short_job = Pretrain(config.environment, config.study.opponent, short_settings, seed=0)
    long_job = replace(
        short_job, settings=short_settings.model_copy(update={"epochs": 1 + TIMED_EXTRA_EPOCHS})
    )
    frames = short_job.collect_random_frames()
    output = short_job.train_encoder(frames)
    if output.failure:
        raise RuntimeError(output.failure)
    short_seconds, long_seconds = (
        time_call(timer, partial(job.train_encoder, frames)) for job in (short_job, long_job)
    )
    frame_seconds = max(long_seconds - short_seconds, 0) / (TIMED_EXTRA_EPOCHS * TIMED_FRAMES)

    constant_envs = ConstantVectorEnv(observations, 1, num_envs)
    envs = wrap_with_encoder(constant_envs, config.environment, settings, output.files[ENCODER_ARTIFACT])
    actions, step_types = np.zeros((2, num_envs), np.int32)
    step_envs = partial(envs.step, actions, np.zeros((1, num_envs), np.float32), step_types)
    step_seconds = env_cost.step_seconds + time_call(timer, step_envs) / num_envs
    pretraining_seconds = settings.frames * (env_cost.step_seconds + settings.epochs * frame_seconds)
    return pretraining_seconds, env_cost._replace(step_seconds=step_seconds)


def _time_learners(config: StudyConfig, trials: int) -> list[_LearnerCost]:
    # Real-valued settings, such as a learning rate, do not change the work per step.
    keys = {
        label: str([value for _, value in learner if not isinstance(value, float)])
        for label, learner in config.learners.items()
    }
    labels_by_key = {key: label for label, key in keys.items()}
    costs = {key: _time_learner(config, label, trials) for key, label in labels_by_key.items()}
    return [costs[key] for key in keys.values()]


def _time_learner(config: StudyConfig, label: str, trials: int) -> _LearnerCost:
    algorithm, description = config.learners[label], config.get_observed_description()
    timer, teacher = start_cpu_timer(algorithm), config.get_teacher(label)
    if isinstance(teacher, RecordedTeacherConfig):
        rate = min(max(len(teacher.presses), 1) / len(teacher.actions), 1)
        teacher_config = TeacherConfig(rate=rate, delay=algorithm.HUMAN_DELAY)
    else:
        teacher_config = TeacherConfig(rate=teacher.rate, delay=teacher.delay)
    observations = np.zeros((trials, description.observation_size), np.float32)
    envs = ConstantVectorEnv(observations.T, len(description.features), trials)
    loop = algorithm.build_simulated_loop(
        description, envs, lambda features: features[:, 0], teacher_config, 0
    )
    loop.train(WARM_UP_STEPS)
    return _LearnerCost(
        time_call(timer, loop.step) / trials,
        time_call(timer, partial(loop.learner.act, observations)) / trials,
    )
