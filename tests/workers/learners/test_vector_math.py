import numpy as np

from workers.learners.vector_math import exp, log


def test_exp_is_accurate_flushes_to_zero_and_propagates_nan():
    values = np.float32([*np.linspace(-87, 87, 5_001), -100, -1e9, -np.inf, np.nan])
    expected = np.where(values < -87, 0, np.exp(values, dtype=np.float64))
    np.testing.assert_allclose([exp(value) for value in values], expected, rtol=3e-7)


def test_log_is_accurate():
    values = np.float32([*np.geomspace(1e-37, 1e38, 2_001), *np.linspace(0.5, 4, 3_501)])
    np.testing.assert_allclose([log(value) for value in values], np.log(values, dtype=np.float64), rtol=3e-7)
