"""The fraction of a GPU that a job reserves."""

import math

from evo.config.resources import Resources

# Each job creates a CUDA context of several hundred MB, so one for every core could fill a GPU's memory.
JOBS_PER_GPU = 4
# Ray stores resource amounts as multiples of 1 / 10,000.
_RESOURCE_UNITS = 10_000


def assign_gpu_fraction(resources: Resources, gpus: int, workers: int | None) -> Resources:
    """Return `resources` with a GPU fraction that fits `workers` concurrent jobs on `gpus` GPUs."""
    return _set_gpu_fraction(resources, max(JOBS_PER_GPU, math.ceil((workers or 0) / gpus)))


def round_gpu_fraction(resources: Resources) -> Resources:
    """Round `resources.gpus` up to 1 / n, since a fraction cannot span two GPUs: 0.4 becomes 0.5."""
    if not 0 < resources.gpus < 1:
        return resources
    return _set_gpu_fraction(resources, math.floor(round(1 / resources.gpus, 6)))


def _set_gpu_fraction(resources: Resources, jobs_per_gpu: int) -> Resources:
    return resources.model_copy(update={"gpus": max(_RESOURCE_UNITS // jobs_per_gpu, 1) / _RESOURCE_UNITS})
