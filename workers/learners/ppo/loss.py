"""The gradient of PPO's loss with respect to the outputs of the actor and the critic.

The loss is a minibatch's mean of `-min(ratio * advantage, clip(ratio) * advantage) - ent_coef * entropy
+ vf_coef * (value - return)^2`, as in Stable-Baselines3.
"""

from typing import Any, NamedTuple

import numpy as np

from workers.arrays import Floats
from workers.compilation import inline_kernel, kernel
from workers.learners.distributions import Distribution, Evaluation, evaluate_actions
from workers.learners.gaussian_noise import add_log_std_gradient
from workers.learners.vector_math import exp

# Keeps the ratio, and the squared norm of the gradient, finite in float32.
_MAX_LOG_RATIO = np.float32(20)
_NORM_EPSILON = 1e-6


class Batch(NamedTuple):
    """Training samples. Every field is [rows, samples], and the last three have one row."""

    observations: Floats
    masks: Floats
    actions: Floats
    old_log_probs: Floats
    advantages: Floats
    returns: Floats


class Loss(NamedTuple):
    distribution: Distribution
    evaluation: Evaluation
    log_prob_weights: Floats
    """Scratch space: the gradient of the loss with respect to each log-probability."""
    variance_gradients: Floats
    """Scratch space: the same with respect to each variance of one Box dimension."""
    clip_range: float
    ent_coef: float
    vf_coef: float
    max_grad_norm: float


@kernel
def compute_log_probs(
    distribution: tuple[Any, ...],
    evaluation: tuple[Any, ...],
    outputs: Floats,
    latents: Floats,
    masks: Floats,
    actions: Floats,
    log_probs: Floats,
) -> None:
    """Fill `log_probs` [steps, 1, num_envs] for a rollout, whose arrays are [steps, rows, num_envs]."""
    result, num_envs = Evaluation(*evaluation), outputs.shape[2]
    for step in range(len(outputs)):
        evaluate_actions(
            Distribution(*distribution),
            outputs[step],
            latents[step],
            masks[step],
            actions[step],
            num_envs,
            result,
        )
        for slot in range(num_envs):
            log_probs[step, 0, slot] = result.log_probs[slot]


@kernel
def compute_actor_gradients(
    loss: Loss,
    batch: Batch,
    outputs: Floats,
    latents: Floats,
    sample_count: int,
    minibatch_size: int,
    output_gradients: Floats,
    log_std_gradient: Floats,
) -> None:
    """Fill `output_gradients`, and add to `log_std_gradient`, for `sample_count` samples of a minibatch."""
    evaluation, weights = loss.evaluation, loss.log_prob_weights
    evaluate_actions(
        loss.distribution, outputs, latents, batch.masks, batch.actions, sample_count, evaluation
    )
    sample_weight, entropy_weight = (
        np.float32(-1 / minibatch_size),
        np.float32(-loss.ent_coef / minibatch_size),
    )
    min_ratio, max_ratio = np.float32(1 - loss.clip_range), np.float32(1 + loss.clip_range)
    for sample in range(sample_count):
        ratio = exp(min(evaluation.log_probs[sample] - batch.old_log_probs[0, sample], _MAX_LOG_RATIO))
        advantage = batch.advantages[0, sample]
        is_clipped = ((advantage > 0) & (ratio > max_ratio)) | ((advantage < 0) & (ratio < min_ratio))
        weights[sample] = np.float32(0) if is_clipped else sample_weight * advantage * ratio
    for row in range(len(outputs)):
        for sample in range(sample_count):
            output_gradients[row, sample] = _combine_gradients(
                evaluation, weights, entropy_weight, row, sample
            )
    log_std, variance_gradients = loss.distribution.log_std, loss.variance_gradients
    for dimension in range(len(log_std)):
        row = len(outputs) + dimension
        for sample in range(sample_count):
            variance_gradients[sample] = _combine_gradients(evaluation, weights, entropy_weight, row, sample)
        gradient = log_std_gradient[dimension * len(latents) :]
        add_log_std_gradient(log_std[dimension], latents, sample_count, variance_gradients, gradient)


@inline_kernel
def _combine_gradients(
    evaluation: Evaluation, log_prob_weights: Floats, entropy_weight: np.float32, row: int, sample: int
) -> np.float32:
    surrogate_gradient = log_prob_weights[sample] * evaluation.log_prob_gradients[row, sample]
    return np.float32(surrogate_gradient + entropy_weight * evaluation.entropy_gradients[row, sample])


@kernel
def compute_critic_gradients(
    loss: Loss, batch: Batch, values: Floats, sample_count: int, minibatch_size: int, value_gradients: Floats
) -> None:
    weight = np.float32(2 * loss.vf_coef / minibatch_size)
    for sample in range(sample_count):
        value_gradients[0, sample] = weight * (values[0, sample] - batch.returns[0, sample])


@inline_kernel
def compute_gradient_scale(squared_norm: float, max_grad_norm: float) -> float:
    """Return the factor that clips the gradient's norm, as `torch.nn.utils.clip_grad_norm_` does."""
    return min(1.0, max_grad_norm / (float(squared_norm) ** 0.5 + _NORM_EPSILON))
