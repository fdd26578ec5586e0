"""The jobs of a study: encoder pretraining, then a chain of jobs for each learner and batch of trials."""

from collections.abc import Iterator

from evo import formatting
from evo.config.study import StudyConfig
from evo.config.study_jobs import get_job_key, list_stop_steps, list_trial_batches
from evo.feedback.recorded_encoder import find_recorded_encoder
from evo.plans import ArtifactRef, Job, StaticPlan
from workers.jobs.feedback_training import FeedbackEvaluationConfig, TrainFromFeedback
from workers.jobs.pretraining import ENCODER_ARTIFACT, Pretrain
from workers.seeds import derive_seed


def build_study_plan(config: StudyConfig) -> StaticPlan:
    learners = formatting.format_quantity(len(config.learners), "learner")
    return StaticPlan(build_study_jobs(config), f"{learners}, {config.study.trials} trials each")


def build_study_jobs(config: StudyConfig) -> list[Job]:
    """Return the jobs ordered by stop step, so that no worker is left with a whole chain at the end."""
    chains = [
        list(_build_job_chain(config, label, trials))
        for label in config.learners
        for trials in list_trial_batches(config)
    ]
    return [
        *filter(None, [build_encoder_job(config)]),
        *(job for parallel_jobs in zip(*chains, strict=True) for job in parallel_jobs),
    ]


def build_encoder_job(config: StudyConfig) -> Job | None:
    if config.encoder is None:
        return None
    seed = derive_seed(config.seed, ENCODER_ARTIFACT)
    pretrain = Pretrain(config.environment, config.study.opponent, config.encoder, seed)
    return Job(ENCODER_ARTIFACT, find_recorded_encoder(config) or pretrain)


def _build_job_chain(config: StudyConfig, label: str, trials: range) -> Iterator[Job]:
    study, start_step = config.study, 0
    evaluation = FeedbackEvaluationConfig(study.games, study.game_steps)
    for stop_step in list_stop_steps(config):
        spec = TrainFromFeedback(
            environment=config.environment,
            opponent=study.opponent,
            pretraining=config.encoder,
            algorithm=config.learners[label],
            teacher=config.get_teacher(label),
            trials=len(trials),
            # Every learner gets the same seed, so that trials can be compared in pairs.
            seed=derive_seed(config.seed, "study", trials.start),
            target_timesteps=stop_step,
            evaluation=evaluation if stop_step == config.steps else None,
        )
        yield Job(
            get_job_key(label, trials, stop_step),
            spec,
            steps=(stop_step - start_step) * len(trials),
            after=get_job_key(label, trials, start_step) if start_step else None,
            inputs={ENCODER_ARTIFACT: ArtifactRef(ENCODER_ARTIFACT, ENCODER_ARTIFACT)}
            if config.encoder
            else {},
        )
        start_step = stop_step
