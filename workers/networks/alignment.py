"""Cache-line-aligned arrays: an access that spans two cache lines costs two loads, or two misses."""

import math

import numpy as np

from workers.arrays import Floats

CACHE_LINE_FLOATS = 16


def aligned_zeros(*shape: int) -> Floats:
    size = math.prod(shape)
    buffer = np.zeros(size + CACHE_LINE_FLOATS, np.float32)
    offset = -(buffer.ctypes.data // buffer.itemsize) % CACHE_LINE_FLOATS
    return buffer[offset : offset + size].reshape(shape)
