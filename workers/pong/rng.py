"""One counter-based random number stream per env."""

import numpy as np
from numpy.typing import NDArray

from workers import rng
from workers.compilation import inline_kernel
from workers.seeds import derive_seed

Counters = NDArray[np.uint64]

COUNTER_BITS = 64
RANDOM_BITS = 24
RANDOM_RANGE = 1 << RANDOM_BITS


def initialize_counters(seed: int, num_envs: int) -> Counters:
    return np.array([derive_seed("pong", int(seed), env) for env in range(num_envs)], np.uint64)


@inline_kernel
def sample_uniform(counters: Counters, env: int) -> np.int32:
    """Return the next integer of the stream of `env`, uniform in [0, RANDOM_RANGE)."""
    bits = rng.generate_bits(counters[env], 0)
    counters[env] += rng.GOLDEN_GAMMA
    return np.int32(bits >> np.uint64(COUNTER_BITS - RANDOM_BITS))
