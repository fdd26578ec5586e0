"""Print the peak float32 operations per CPU second that NumPy or JAX reaches in a matrix product.

Either may lack a kernel for this CPU: on some, NumPy's BLAS leaves AVX-512 unused.
"""

import time

import jax
import numpy as np

SIZES, REPEATS = (256, 512, 1024), 20


def measure_rates(size):
    left, right, result = np.ones((3, size, size), np.float32)
    compiled, operands = jax.jit(jax.numpy.matmul), jax.device_put((left, right))
    products = [lambda: np.matmul(left, right, out=result), lambda: compiled(*operands).block_until_ready()]
    for multiply in products * REPEATS:
        start = time.process_time()
        multiply()
        yield 2 * size**3 / (time.process_time() - start)


if __name__ == "__main__":
    print(round(max(rate for size in SIZES for rate in measure_rates(size))))
