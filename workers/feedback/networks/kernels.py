"""Kernels that loop over trials, so that one Python call serves a whole batch of networks."""

import numpy as np
from numpy.typing import NDArray

from workers.arrays import Floats
from workers.compilation import inline_kernel, kernel
from workers.networks.compiled.adam import AdamState, apply_adam
from workers.networks.compiled.dense import (
    BackwardArrays,
    ForwardArrays,
    Packed,
    backward_dense,
    forward_dense,
)
from workers.networks.interface import ADAM_BETAS

Indices = NDArray[np.uint32]
"""The index of each of a trial's parameters in the padded layout of the compiled network."""

SGD, RMSPROP, ADAM = range(3)
RMSPROP_DECAY = 0.99
EPSILON = 1e-8
# The mean squared gradient of a dead unit decays indefinitely, and denormal floats are slow.
_MIN_SQUARE = np.float32(1e-30)


@kernel
def forward_trials(
    packed: Packed, indices: Indices, parameters: Floats, inputs: Floats, outputs: Floats
) -> None:
    for trial in range(len(parameters)):
        _load_parameters(packed, indices, parameters[trial])
        forward_dense(packed, inputs[trial], outputs[trial])


@kernel
def backward_trials(
    packed: Packed,
    packed_backward: Packed,
    indices: Indices,
    parameters: Floats,
    inputs: Floats,
    output_gradients: Floats,
    gradients: Floats,
) -> None:
    padded_gradient = BackwardArrays(*packed_backward).gradient
    for trial in range(len(parameters)):
        _load_parameters(packed, indices, parameters[trial])
        backward_dense(packed, packed_backward, inputs[trial], output_gradients[trial])
        for index in range(len(indices)):
            gradients[trial, index] = padded_gradient[indices[index]]


@kernel
def ascend_trials(
    algorithm: int,
    state: Packed,
    gradients: Floats,
    update_mask: Floats,
    learning_rate: float,
    max_norm: float,
) -> None:
    """Take one step of gradient ascent in each trial whose `update_mask` is nonzero."""
    parameters, exp_avg, exp_avg_sq, step_counts = state
    for trial in range(len(parameters)):
        if not update_mask[trial]:
            continue
        gradient = gradients[trial]
        scale = _compute_clip_scale(gradient, max_norm)
        if algorithm == SGD:
            _apply_sgd(parameters[trial], gradient, learning_rate * scale)
        elif algorithm == RMSPROP:
            _apply_rmsprop(parameters[trial], gradient, exp_avg_sq[trial], learning_rate, scale)
        else:
            moments = exp_avg[trial], exp_avg_sq[trial], step_counts[trial]
            adam_state = AdamState(parameters[trial], gradient, *moments, ADAM_BETAS, EPSILON, 0.0)
            # `apply_adam` descends, so a negative learning rate ascends.
            apply_adam(adam_state, -learning_rate, scale)


@inline_kernel
def _load_parameters(packed: Packed, indices: Indices, parameters: Floats) -> None:
    padded_parameters = ForwardArrays(*packed).parameters
    for index in range(len(indices)):
        padded_parameters[indices[index]] = parameters[index]


@inline_kernel
def _compute_clip_scale(gradient: Floats, max_norm: float) -> float:
    if max_norm == np.inf:
        return 1.0
    squared_norm = 0.0
    for index in range(len(gradient)):
        squared_norm += float(gradient[index]) ** 2
    return float(min(1.0, max_norm / np.sqrt(squared_norm)))


@inline_kernel
def _apply_sgd(parameters: Floats, gradient: Floats, step_size: float) -> None:
    for index in range(len(parameters)):
        parameters[index] += np.float32(step_size) * gradient[index]


@inline_kernel
def _apply_rmsprop(
    parameters: Floats, gradient: Floats, exp_avg_sq: Floats, learning_rate: float, gradient_scale: float
) -> None:
    for index in range(len(parameters)):
        value = np.float32(gradient_scale) * gradient[index]
        square = exp_avg_sq[index] + np.float32(1 - RMSPROP_DECAY) * (value * value - exp_avg_sq[index])
        exp_avg_sq[index] = square = max(square, _MIN_SQUARE)
        parameters[index] += np.float32(learning_rate) * value / (np.sqrt(square) + np.float32(EPSILON))
