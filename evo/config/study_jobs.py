"""How a study's config divides into jobs, for the code that plans, estimates and reads them."""

from itertools import pairwise

from evo.config.study import StudyConfig


def list_trial_batches(config: StudyConfig) -> list[range]:
    """Return the trial indices of each batch. One job trains one batch."""
    study = config.study
    return [
        range(start, min(start + study.trials_per_job, stop))
        for first, stop in pairwise([0, *study.earlier_trials, study.trials])
        for start in range(first, stop, study.trials_per_job)
    ]


def list_stop_steps(config: StudyConfig) -> list[int]:
    """Return the timestep at which each of a batch's consecutive jobs ends."""
    return [*range(config.study.job_steps, config.steps, config.study.job_steps), config.steps]


def get_job_key(label: str, trials: range, stop_step: int) -> str:
    return f"study/{label}/{trials.start}/{stop_step}"
