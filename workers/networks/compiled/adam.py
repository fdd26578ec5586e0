"""Kernels on flat parameter vectors: Adam, gradient norms and Polyak averaging."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.compilation import inline_kernel, kernel
from workers.networks.compiled.dense_tiles import square_sum_tile
from workers.networks.compiled.emitter import get_pointer
from workers.networks.compiled.layout import REDUCTION_WIDTH


class AdamState(NamedTuple):
    parameters: Floats
    gradient: Floats
    exp_avg: Floats
    exp_avg_sq: Floats
    step_count: NDArray[np.int64]
    """[1]"""
    betas: tuple[float, float]
    epsilon: float
    weight_decay: float


# The weights and moments of a dead unit decay indefinitely. Denormal floats are slow, so flush them first.
_FLUSH_THRESHOLD = np.float32(1e-30)


@kernel
def apply_adam(state: AdamState, learning_rate: float, gradient_scale: float) -> None:
    """Take one step (Kingma and Ba, algorithm 1), rearranged to need one division per weight."""
    parameters, gradient, exp_avg, exp_avg_sq, step_count, (beta1, beta2), epsilon, weight_decay = state
    step_count[0] += 1
    correction = np.sqrt(1 - beta2 ** step_count[0])
    step_size = np.float32(learning_rate * correction / (1 - beta1 ** step_count[0]))
    corrected_epsilon = np.float32(epsilon * correction)
    decay_factor, scale = np.float32(1 - learning_rate * weight_decay), np.float32(gradient_scale)
    mean_rate, square_rate = np.float32(1 - beta1), np.float32(1 - beta2)
    for index in range(len(parameters)):
        value = scale * gradient[index]
        mean = _flush_to_zero(exp_avg[index] + mean_rate * (value - exp_avg[index]))
        square = _flush_to_zero(exp_avg_sq[index] + square_rate * (value * value - exp_avg_sq[index]))
        exp_avg[index], exp_avg_sq[index] = mean, square
        step = step_size * mean / (np.sqrt(square) + corrected_epsilon)
        parameters[index] = _flush_to_zero(decay_factor * parameters[index] - step)


@kernel
def compute_squared_norm(values: Floats) -> float:
    """Return the sum of squares of `values`, whose length is a multiple of REDUCTION_WIDTH."""
    return square_sum_tile((get_pointer(values, 0), len(values) // REDUCTION_WIDTH))


@kernel
def polyak_update(parameters: Floats, source: Floats, tau: float) -> None:
    for index in range(len(parameters)):
        parameters[index] += np.float32(tau) * (source[index] - parameters[index])


@kernel
def are_all_finite(values: Floats) -> bool:
    are_finite = True
    for index in range(len(values)):
        are_finite &= abs(values[index]) < np.float32(np.inf)
    return are_finite


@inline_kernel
def _flush_to_zero(value: np.float32) -> np.float32:
    return np.float32(0) if abs(value) < _FLUSH_THRESHOLD else value
