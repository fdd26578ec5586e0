"""Counter-based random numbers: a function of a key and a position, so there is no state to save."""

import math

import numpy as np

from workers.compilation import inline_kernel

GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
_HALF_WIDTH = np.uint64(32)
_LOW_MASK = np.uint64(2**32 - 1)


@inline_kernel
def generate_bits(key: int | np.uint64, position: int) -> np.uint64:
    """Return output `position` of SplitMix64 seeded with `key`. The 64 bits can serve as another key."""
    bits = np.uint64(key) + np.uint64(position + 1) * GOLDEN_GAMMA
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST_MULTIPLIER
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND_MULTIPLIER
    return bits ^ (bits >> np.uint64(31))


@inline_kernel
def sample_integer(bits: np.uint64, count: int) -> np.int64:
    """Return a uniform integer in [0, `count`), from the high 32 `bits`."""
    return np.int64(((bits >> _HALF_WIDTH) * np.uint64(count)) >> _HALF_WIDTH)


@inline_kernel
def sample_bernoulli(bits: np.uint64, probability: float) -> np.bool_:
    """Return True with `probability`, from the low 32 `bits`, so independently of `sample_integer`."""
    return (bits & _LOW_MASK) < np.uint64(probability * 2.0**32)


@inline_kernel
def sample_uniform(bits: np.uint64) -> np.float64:
    """Return a uniform number in the open interval (0, 1), from the high 32 `bits`."""
    return (np.float64(bits >> _HALF_WIDTH) + 0.5) / 2.0**32


@inline_kernel
def sample_normal(bits: np.uint64) -> float:
    """Return a standard normal number, by the Box-Muller transform of both halves of `bits`."""
    angle = 2 * math.pi * sample_uniform(bits << _HALF_WIDTH)
    return math.sqrt(-2 * math.log(sample_uniform(bits))) * math.cos(angle)
