"""float32 `exp` and `log` for kernels. LLVM can vectorise calls to these, but not calls to libm.

Their relative error is below 3e-7.
"""

import math

import numpy as np

from workers.compilation import inline_kernel

_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_ZERO, _ONE = np.float32(0), np.float32(1)
_MIN_EXP_ARGUMENT = np.float32(-87)
# Adding this rounds a float32 to an integer, which is then held in the low bits of the mantissa.
_ROUNDING_OFFSET = np.float32(1.5 * 2**_MANTISSA_BITS)
_LN2, _LOG2_E = np.float32(math.log(2)), np.float32(1 / math.log(2))
# _LN2_HIGH has few significant bits, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = np.float32(355 / 512), np.float32(math.log(2) - 355 / 512)
_SQRT_HALF_BITS = np.float32(math.sqrt(0.5)).view(np.int32)
# Taylor coefficients in descending order: of exp(x) in x, and of 2 * atanh(x) / x in x^2.
_EXP_COEFFICIENTS = tuple(np.float32(1 / math.factorial(power)) for power in range(7, -1, -1))
_LOG_COEFFICIENTS = tuple(np.float32(2 / power) for power in range(9, 0, -2))


@inline_kernel
def exp(value: np.float32) -> np.float32:
    """`value` must be below 88, or NaN. The result is 0 where it would be denormal."""
    rounded = value * _LOG2_E + _ROUNDING_OFFSET
    exponent = rounded - _ROUNDING_OFFSET
    remainder = value - exponent * _LN2_HIGH - exponent * _LN2_LOW
    power_of_two = np.int32((np.float32(rounded).view(np.int32) + _EXPONENT_BIAS) << _MANTISSA_BITS)
    result = _evaluate_polynomial(_EXP_COEFFICIENTS, remainder) * power_of_two.view(np.float32)
    return _ZERO if value < _MIN_EXP_ARGUMENT else result


@inline_kernel
def log(value: np.float32) -> np.float32:
    """`value` must be positive, finite and not denormal."""
    bits = np.float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << _MANTISSA_BITS)).view(np.float32)
    ratio = (mantissa - _ONE) / (mantissa + _ONE)
    return np.float32(exponent) * _LN2 + ratio * _evaluate_polynomial(_LOG_COEFFICIENTS, ratio * ratio)


@inline_kernel
def _evaluate_polynomial(coefficients: tuple[np.float32, ...], value: np.float32) -> np.float32:
    total = coefficients[0]
    for index in range(1, len(coefficients)):
        total = total * value + coefficients[index]
    return total
