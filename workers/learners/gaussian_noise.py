"""The exploration noise of Box actions.

A dimension's noise is the sum over `j` of `latents[j] * exp(log_std[j]) * normal[j]`. With state-dependent
exploration (gSDE, Raffin et al. 2021), `latents` are the actor's last hidden activations. Otherwise they are
one row of ones. In the kernels, `latents` is [latent_count, samples] and `log_std` is [latent_count].

Each standard normal number is a scaled sum of *octaves*, of which octave k is resampled every 2^k steps. One
octave is white noise, and several are pink noise (the Voss algorithm).
"""

import math

import numpy as np

from workers.arrays import Floats
from workers.compilation import inline_kernel
from workers.rng import generate_bits, sample_normal


@inline_kernel
def sample_noise(
    log_std: Floats, latents: Floats, sample: int, key: np.uint64, step: int, octave_count: int
) -> float:
    """Return the noise at `step` of the sequence that `key` identifies."""
    noise = 0.0
    for row in range(len(log_std)):
        row_key, total = generate_bits(key, row), 0.0
        for octave in range(octave_count):
            total += sample_normal(generate_bits(generate_bits(row_key, octave), step >> octave))
        noise += latents[row, sample] * math.exp(log_std[row]) * total
    return noise / math.sqrt(octave_count)


@inline_kernel
def compute_variances(
    log_std: Floats, min_variance: float, latents: Floats, sample_count: int, variances: Floats
) -> None:
    for sample in range(sample_count):
        variances[sample] = min_variance
    for row in range(len(log_std)):
        weight = np.float32(math.exp(2 * log_std[row]))
        for sample in range(sample_count):
            variances[sample] += weight * latents[row, sample] * latents[row, sample]


@inline_kernel
def add_log_std_gradient(
    log_std: Floats, latents: Floats, sample_count: int, variance_gradients: Floats, gradient: Floats
) -> None:
    """Backpropagate through `compute_variances`. As in Stable-Baselines3, `latents` receive no gradient."""
    for row in range(len(log_std)):
        total = np.float32(0)
        for sample in range(sample_count):
            total += variance_gradients[sample] * latents[row, sample] * latents[row, sample]
        gradient[row] += 2 * math.exp(2 * log_std[row]) * total
