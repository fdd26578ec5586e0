"""The resource estimate of a feedback study."""

from math import prod

from evo.config.study import StudyConfig
from evo.config.study_jobs import list_stop_steps, list_trial_batches
from evo.execution.estimates.resources import ResourceEstimate, count_workers
from evo.execution.options import ExecutionOptions
from workers.environments.interface import FRAME_SIZE
from workers.learners.interface import STATE_COPIES

# Measured on Linux, with torch imported.
WORKER_BYTES = 400e6
# Float copies of an image: unnormalized, normalized, and in a checkpoint.
_BYTES_PER_PIXEL = 16


def estimate_study_resources(config: StudyConfig, options: ExecutionOptions) -> ResourceEstimate:
    description, batches = config.environment.describe(), list_trial_batches(config)
    observed = config.get_observed_description()
    image_bytes = prod(description.picture or [0]) * _BYTES_PER_PIXEL
    trial_bytes = [
        image_bytes + learner.trial_bytes(observed, config.steps) for learner in config.learners.values()
    ]
    frame_bytes = (
        config.encoder.frames * FRAME_SIZE * FRAME_SIZE * description.picture[2]
        if config.encoder and description.picture
        else 0
    )
    return ResourceEstimate(
        options=options,
        resources=config.resources,
        job_count=len(trial_bytes) * len(batches) * len(list_stop_steps(config)) + bool(config.encoder),
        steps=len(trial_bytes) * config.study.trials * config.steps,
        workers=min(count_workers(options, config.resources), len(trial_bytes) * len(batches)),
        worker_memory=WORKER_BYTES
        + max(frame_bytes, STATE_COPIES * max(map(len, batches)) * max(trial_bytes)),
        peak_disk=config.study.trials * sum(trial_bytes),
        reduction_hint="Lower study.trials_per_job, encoder.frames or --workers.",
        disk_advice="lower study.trials or study.steps",
    )
