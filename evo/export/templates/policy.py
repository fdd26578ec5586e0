"""The policy in policy.safetensors. It uses the observation and action spaces of view.py.

    policy = load_policy()                # as evo evaluates it
    policy = load_policy(seed=0)          # the same, with reproducible random actions
    policy = load_policy(randomness=0.0)  # no random actions: it can loop forever
    action = policy(observation)

Layer n is `n.weight` and `n.bias`, laid out as in torch, with ACTIVATION after each but the last.
If the file has `observation_mean`, `observation_scale` and `observation_clip`, they normalize the input.
If it has arrays named `encoder.*`, they map an image to the latents that are the input.
"""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

WEIGHTS_PATH = Path(__file__).with_name("policy.safetensors")
# None if only the environment's plug-in knows it.
OBSERVATION_SIZE: int | None = 8
# The strides of the leading convolutional layers, if observations are frame stacks.
STRIDES: tuple[int, ...] = ()
ACTIVATION = "relu"
# If the weights include an encoder: the image's height, width and channels, and its convolutions' strides.
IMAGE_SHAPE: tuple[int, ...] = ()
ENCODER_STRIDES: tuple[int, ...] = ()
ENCODER_NEGATIVE_SLOPE = 0.01
# discrete, multi_discrete, multi_binary or box.
ACTION_KIND = "discrete"
# The number of choices in each dimension. If empty, every output is one choice of a discrete action.
ACTION_SIZES: tuple[int, ...] = ()
# For a box: the bounds of each dimension, and the range of its random actions, which is finite.
ACTION_BOUNDS: tuple[tuple[float, float], ...] = ()
RANDOM_RANGES: tuple[tuple[float, float], ...] = ()
# The first entry of the action mask in the observation, if it has one.
MASK_OFFSET: int | None = None
# Whether a choice is sampled from the softmax of the outputs, or else is the one with the largest output.
SAMPLE_CHOICES = False
# Whether a tie between the best choices is broken at random, or else in favor of the first.
RANDOM_TIES = True
# The probability of a uniformly random action in evo's evaluation.
EVALUATION_EPSILON = 0.01


def load_policy(
    path: str | os.PathLike[str] = WEIGHTS_PATH,
    *,
    randomness: float = EVALUATION_EPSILON,
    seed: int | None = None,
) -> Callable[[Any], Any]:
    """Return an epsilon-greedy policy, which never selects a masked action.

    `randomness` is the probability of a uniformly random action. `seed` seeds all random choices.
    """
    if not 0 <= randomness <= 1:
        raise ValueError(f"randomness must be a probability from 0 to 1, not {randomness}.")
    weights, rng = load_file(path), np.random.default_rng(seed)
    layer_count = sum(name[0].isdigit() and name.endswith(".weight") for name in weights)
    layers = [(weights[f"{n}.weight"], weights[f"{n}.bias"]) for n in range(layer_count)]

    def policy(observation: Any) -> Any:
        values = np.asarray(observation, np.float32)
        if OBSERVATION_SIZE and values.shape != (OBSERVATION_SIZE,):
            raise ValueError(
                f"Expected {OBSERVATION_SIZE} values, the observation size of view.py, not {values.shape}."
            )
        mask = None if MASK_OFFSET is None else values[MASK_OFFSET:] > 0
        if IMAGE_SHAPE:
            values = _encode_image(values.reshape(IMAGE_SHAPE), weights)
        outputs = _apply_layers(_normalize_observation(values, weights), layers)
        explores = rng.random() < randomness
        if ACTION_KIND == "box":
            action = rng.uniform(*np.transpose(RANDOM_RANGES)) if explores else outputs
            return np.clip(action, *np.transpose(ACTION_BOUNDS)).astype(np.float32)
        choices = _select_choices(outputs, mask, rng, explores=explores)
        return choices[0] if ACTION_KIND == "discrete" else np.array(choices)

    return policy


def _normalize_observation(values: Any, weights: dict[str, Any]) -> Any:
    if "observation_mean" not in weights:
        return values
    limit = weights["observation_clip"]
    return np.clip((values - weights["observation_mean"]) * weights["observation_scale"], -limit, limit)


def _apply_layers(values: Any, layers: list[tuple[Any, Any]]) -> Any:
    *hidden_layers, (last_weight, last_bias) = layers[len(STRIDES) :]
    if STRIDES:
        values = _apply_convolutions(values, layers)
    for weight, bias in hidden_layers:
        values = weight @ values + bias
        values = np.tanh(values) if ACTIVATION == "tanh" else np.maximum(values, 0)
    return last_weight @ values + last_bias


def _select_choices(outputs: Any, mask: Any, rng: np.random.Generator, *, explores: bool) -> list[int]:
    if ACTION_KIND == "multi_binary":  # An output is the logit of 1, and that of 0 is zero.
        outputs = np.stack([np.zeros_like(outputs), outputs], axis=1).ravel()
    choices, start = [], 0
    for size in ACTION_SIZES or (len(outputs),):
        candidates = np.arange(size) if mask is None else np.flatnonzero(mask[start : start + size])
        if not explores:
            scores = outputs[start + candidates]
            if SAMPLE_CHOICES:  # The Gumbel-max trick.
                scores = scores + rng.gumbel(size=len(scores))
            candidates = candidates[scores == scores.max()][: size if RANDOM_TIES else 1]
        choices.append(int(candidates[rng.integers(len(candidates))]))
        start += size
    return choices


def _apply_convolutions(values: Any, layers: list[tuple[Any, Any]]) -> Any:
    """Return the flattened feature maps, followed by the entries of `values` after the frames."""
    depth = layers[0][0].shape[1]
    size = math.isqrt(len(values) // depth)
    frames, extra_entries = np.split(values, [size * size * depth])
    maps = (frames.reshape(size, size, depth) + 1) / 2
    for (weight, bias), stride in zip(layers, STRIDES, strict=False):
        maps = np.maximum(_convolve_maps(maps, weight, stride) + bias, 0)
    return np.concatenate([maps.transpose(2, 0, 1).ravel(), extra_entries])


def _convolve_maps(maps: Any, weight: Any, stride: int) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(maps, weight.shape[2:], (0, 1))[::stride, ::stride]
    return np.tensordot(windows, weight, ((2, 3, 4), (1, 2, 3)))


def _encode_image(image: Any, weights: dict[str, Any]) -> Any:
    """Return the latents of `image` [height, width, channels], whose values are from -1 to 1."""
    background = weights["encoder.background"].transpose(1, 2, 0)
    pixels = np.rint((_resize_image(image, len(background)) + 1) * np.float32(127.5))
    values = (pixels - background) / weights["encoder.spread"]
    # In `body`, an activation follows each convolution, and flattening precedes the dense layer.
    for index, stride in enumerate(ENCODER_STRIDES):
        weight, bias = (weights[f"encoder.body.{2 * index}.{name}"] for name in ("weight", "bias"))
        values = _apply_leaky_relu(_convolve_maps(values, weight, stride) + bias)
    dense_layer = f"encoder.body.{2 * len(ENCODER_STRIDES) + 1}"
    values = weights[f"{dense_layer}.weight"] @ values.transpose(2, 0, 1).ravel()
    values = _apply_leaky_relu(values + weights[f"{dense_layer}.bias"])
    return weights["encoder.code.weight"] @ values + weights["encoder.code.bias"]


def _apply_leaky_relu(values: Any) -> Any:
    return np.maximum(values, ENCODER_NEGATIVE_SLOPE * values)


def _resize_image(image: Any, size: int) -> Any:
    """Average over windows as torch's `area` interpolation does, in its order, so that rounding agrees."""
    row_indices, column_indices = (_list_window_indices(length, size) for length in image.shape[:2])
    padded = np.pad(image, ((0, 1), (0, 1), (0, 0)))
    total = sum(padded[rows][:, columns] for rows in row_indices for columns in column_indices)
    heights, widths = ((axis >= 0).sum(axis=0, dtype=np.float32) for axis in (row_indices, column_indices))
    return total / heights[:, None, None] / widths[:, None]


def _list_window_indices(length: int, size: int) -> Any:
    """Return the input indices [offset, size] of each output's window, with -1 past a window's end."""
    starts, stops = np.arange(size) * length // size, -(-np.arange(1, size + 1) * length // size)
    indices = starts + np.arange((stops - starts).max())[:, None]
    return np.where(indices < stops, indices, -1)
