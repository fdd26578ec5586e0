"""Action distributions over an `ActionSpec`, parameterised by a network's outputs.

- discrete, multi_discrete: one categorical distribution per dimension, with one logit per choice.
- multi_binary: the same, with the logit of choice 0 fixed at zero, which is a Bernoulli distribution.
- box: a diagonal Gaussian, in units where finite bounds are -1 and 1. `gaussian_noise` defines `latents`.

In the kernels, `outputs` is [output_size, samples], `masks` is [sum(sizes), samples] or has no rows, and
`actions` is float32 [dimension_count, samples] for every kind.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from workers.arrays import Floats, Ints
from workers.compilation import inline_kernel, kernel
from workers.environments.actions import ActionSpec
from workers.learners.gaussian_noise import compute_variances, sample_noise
from workers.learners.vector_math import exp, log
from workers.rng import generate_bits, sample_bernoulli, sample_uniform

_FIXED_LOGIT = -1
# Finite, so that a sample with no allowed choice, such as a terminal observation, does not produce NaN.
_MASKED_LOGIT = np.float32(-1e9)
# Environments often declare an unbounded dimension with the largest finite float.
_MAX_FINITE_BOUND = 1e30
# All of a ReLU network's latents can be zero.
_MIN_SDE_VARIANCE = 1e-6
_LOG_2PI = np.float32(math.log(2 * math.pi))
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_LOW, _HIGH, _CENTER, _SCALE = range(4)


class Distribution(NamedTuple):
    """The arrays of a categorical distribution are empty for a Gaussian, and vice versa."""

    choice_offsets: Ints
    """[dimension_count + 1]: the index of each dimension's first choice, then the number of choices."""
    logit_rows: Ints
    """For each choice, the row of `outputs` that holds its logit, or _FIXED_LOGIT."""
    log_std: Floats
    """[dimension_count, latent_count]. Trainable."""
    min_variance: float
    box: Floats
    """[4, dimension_count], with the rows _LOW, _HIGH, _CENTER and _SCALE."""


class Evaluation(NamedTuple):
    """The results of `evaluate_actions`, followed by its scratch space. Samples are the last axis."""

    log_probs: Floats
    log_prob_gradients: Floats
    """One row per row of `outputs`, then one for the variance of each Box dimension."""
    entropy_gradients: Floats
    """Likewise."""
    logits: Floats
    exponentials: Floats
    max_logits: Floats
    totals: Floats
    weighted_totals: Floats


def build_distribution(
    spec: ActionSpec, log_std_init: float = 0, *, sde_latent_count: int = 0
) -> Distribution:
    """With `sde_latent_count=0`, the noise of a box does not depend on the state."""
    logit_rows = np.arange(sum(spec.sizes), dtype=np.int32)
    if spec.kind == "multi_binary":
        logit_rows = np.where(logit_rows % 2, logit_rows // 2, _FIXED_LOGIT).astype(np.int32)
    return Distribution(
        choice_offsets=np.cumsum([0, *spec.sizes], dtype=np.int32),
        logit_rows=logit_rows,
        log_std=np.full((len(spec.low), sde_latent_count or 1), log_std_init, np.float32),
        min_variance=_MIN_SDE_VARIANCE if sde_latent_count else 0.0,
        box=np.array([spec.low, spec.high, *compute_box_transform(spec)], np.float32),
    )


def allocate_evaluation(spec: ActionSpec, capacity: int) -> Evaluation:
    """Allocate the arrays for up to `capacity` samples."""
    log_probs, *per_sample = np.zeros((4, capacity), np.float32)
    gradients = np.zeros((2, spec.output_size + len(spec.low), capacity), np.float32)
    per_choice = np.zeros((2, sum(spec.sizes), capacity), np.float32)
    return Evaluation(log_probs, *gradients, *per_choice, *per_sample)


def compute_box_transform(spec: ActionSpec) -> tuple[Floats, Floats]:
    """Return `center` and `scale`, where `center + scale * action` is in the environment's units.

    A dimension with an infinite bound keeps its scale, and is centered on the no-op action.
    """
    transforms = [
        ((low + high) / 2, (high - low) / 2) if high - low < _MAX_FINITE_BOUND else (noop, 1)
        for low, high, noop in zip(spec.low, spec.high, spec.noop, strict=False)
    ]
    center, scale = np.array(transforms, np.float32).reshape(-1, 2).T
    return center, scale


def get_mask_rows(spec: ActionSpec) -> slice:
    """Return the rows of an observation that are `masks`."""
    return (
        slice(0) if spec.mask_offset is None else slice(spec.mask_offset, spec.mask_offset + sum(spec.sizes))
    )


@kernel
def sample_actions(
    packed: tuple[Any, ...],
    outputs: Floats,
    latents: Floats,
    masks: Floats,
    seed: int,
    step: int,
    octave_count: int,
    actions: Floats,
    env_actions: Floats,
) -> None:
    """Sample `actions` from `Distribution(*packed)`. For a box, `env_actions` are rescaled and clipped."""
    distribution, step_key = Distribution(*packed), generate_bits(seed, step)
    for sample in range(actions.shape[1]):
        for dimension in range(len(actions)):
            if len(distribution.log_std):
                key = generate_bits(generate_bits(seed, sample), dimension)
                noise = sample_noise(
                    distribution.log_std[dimension], latents, sample, key, step, octave_count
                )
                actions[dimension, sample] = action = outputs[dimension, sample] + noise
                env_actions[dimension, sample] = _rescale_and_clip(distribution.box, dimension, action)
            else:
                key = generate_bits(step_key, sample)
                choice = _select_choice(distribution, outputs, masks, dimension, sample, key, 1.0, 1.0)
                actions[dimension, sample] = env_actions[dimension, sample] = choice


@kernel
def select_modes(
    packed: tuple[Any, ...],
    outputs: Floats,
    masks: Floats,
    epsilon: float,
    seed: int,
    step: int,
    env_actions: Floats,
) -> None:
    """Select each sample's mode or, with probability `epsilon`, a uniformly random allowed action.

    For a box, `outputs` must already be in the environment's units.
    """
    distribution, step_key = Distribution(*packed), generate_bits(seed, step)
    for sample in range(env_actions.shape[1]):
        key = generate_bits(step_key, sample)
        is_random = sample_bernoulli(key, epsilon)
        for dimension in range(len(env_actions)):
            if not len(distribution.log_std):
                weights = (0.0, 1.0) if is_random else (1.0, 0.0)
                choice = _select_choice(distribution, outputs, masks, dimension, sample, key, *weights)
                env_actions[dimension, sample] = choice
            elif is_random:
                action = 2 * sample_uniform(generate_bits(key, dimension)) - 1
                env_actions[dimension, sample] = _rescale_and_clip(distribution.box, dimension, action)
            else:
                env_actions[dimension, sample] = _clip_to_bounds(
                    distribution.box, dimension, outputs[dimension, sample]
                )


@kernel
def evaluate_actions(
    distribution: Distribution,
    outputs: Floats,
    latents: Floats,
    masks: Floats,
    actions: Floats,
    count: int,
    result: Evaluation,
) -> None:
    """Compute the log-probabilities of the first `count` samples, their gradients, and the entropy's."""
    for sample in range(count):
        result.log_probs[sample] = 0
    for dimension in range(len(actions)):
        if len(distribution.log_std):
            log_std, variances = distribution.log_std[dimension], result.totals
            compute_variances(log_std, distribution.min_variance, latents, count, variances)
            _evaluate_gaussian(dimension, outputs, variances, actions[dimension], count, result)
        else:
            _compute_masked_logits(distribution, dimension, outputs, masks, count, result)
            _evaluate_categorical(distribution, dimension, actions[dimension], count, result)


@inline_kernel
def _evaluate_gaussian(
    dimension: int, means: Floats, variances: Floats, actions: Floats, count: int, result: Evaluation
) -> None:
    variance_row = len(means) + dimension
    for sample in range(count):
        difference, precision = actions[sample] - means[dimension, sample], _ONE / variances[sample]
        squared_z_score = difference * difference * precision
        result.log_probs[sample] -= _HALF * (squared_z_score + log(variances[sample]) + _LOG_2PI)
        result.log_prob_gradients[dimension, sample] = difference * precision
        result.log_prob_gradients[variance_row, sample] = _HALF * precision * (squared_z_score - _ONE)
        result.entropy_gradients[variance_row, sample] = _HALF * precision


@inline_kernel
def _compute_masked_logits(
    distribution: Distribution, dimension: int, outputs: Floats, masks: Floats, count: int, result: Evaluation
) -> None:
    logits, max_logits = result.logits, result.max_logits
    for sample in range(count):
        max_logits[sample] = _MASKED_LOGIT
    for choice in range(distribution.choice_offsets[dimension], distribution.choice_offsets[dimension + 1]):
        row = distribution.logit_rows[choice]
        for sample in range(count):
            logits[choice, sample] = _ZERO if row == _FIXED_LOGIT else outputs[row, sample]
        for sample in range(count if len(masks) else 0):
            logits[choice, sample] = logits[choice, sample] if masks[choice, sample] > 0 else _MASKED_LOGIT
        for sample in range(count):
            max_logits[sample] = max(max_logits[sample], logits[choice, sample])


@inline_kernel
def _evaluate_categorical(
    distribution: Distribution, dimension: int, actions: Floats, count: int, result: Evaluation
) -> None:
    (
        log_probs,
        log_prob_gradients,
        entropy_gradients,
        logits,
        exponentials,
        max_logits,
        totals,
        weighted_totals,
    ) = result
    start, stop = distribution.choice_offsets[dimension], distribution.choice_offsets[dimension + 1]
    for sample in range(count):
        totals[sample] = weighted_totals[sample] = 0
    for choice in range(start, stop):
        index = np.float32(choice - start)
        for sample in range(count):
            logits[choice, sample] = logit = logits[choice, sample] - max_logits[sample]
            exponentials[choice, sample] = exponential = exp(logit)
            totals[sample] += exponential
            weighted_totals[sample] += exponential * logit
            log_probs[sample] += logit if actions[sample] == index else _ZERO
    for sample in range(count):
        log_probs[sample] -= log(totals[sample])
    for choice in range(start, stop):
        row, index = distribution.logit_rows[choice], np.float32(choice - start)
        for sample in range(0 if row == _FIXED_LOGIT else count):
            inverse_total = _ONE / totals[sample]
            probability, mean_logit = (
                exponentials[choice, sample] * inverse_total,
                weighted_totals[sample] * inverse_total,
            )
            log_prob_gradients[row, sample] = (_ONE if actions[sample] == index else _ZERO) - probability
            entropy_gradients[row, sample] = probability * (mean_logit - logits[choice, sample])


@inline_kernel
def _select_choice(
    distribution: Distribution,
    outputs: Floats,
    masks: Floats,
    dimension: int,
    sample: int,
    key: np.uint64,
    logit_weight: float,
    noise_weight: float,
) -> int:
    """Return the allowed choice that maximises `logit_weight * logit + noise_weight * Gumbel noise`.

    The weights (1, 1) sample the distribution, (1, 0) select its mode, and (0, 1) sample uniformly.
    """
    start = distribution.choice_offsets[dimension]
    best_choice, best_score = start, -math.inf
    for choice in range(start, distribution.choice_offsets[dimension + 1]):
        row = distribution.logit_rows[choice]
        score = 0.0 if row == _FIXED_LOGIT else logit_weight * outputs[row, sample]
        if noise_weight:
            score -= noise_weight * math.log(-math.log(sample_uniform(generate_bits(key, choice))))
        if score > best_score and (len(masks) == 0 or masks[choice, sample] > 0):
            best_choice, best_score = choice, score
    return int(best_choice - start)


@inline_kernel
def _rescale_and_clip(box: Floats, dimension: int, action: float) -> float:
    return _clip_to_bounds(box, dimension, box[_CENTER, dimension] + box[_SCALE, dimension] * action)


@inline_kernel
def _clip_to_bounds(box: Floats, dimension: int, value: float) -> float:
    return float(min(max(value, box[_LOW, dimension]), box[_HIGH, dimension]))
