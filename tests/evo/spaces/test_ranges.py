from random import Random

import pytest

from evo.spaces.ranges import Range
from evo.spaces.rules import RulesSpace


@pytest.mark.parametrize(
    ("low", "high", "first_values", "last_values", "value_count"),
    [
        (0.07, 1.13, (0.07, 0.071), (1.12, 1.13), 134),
        (-1.13, -0.07, (-1.13, -1.12), (-0.071, -0.07), 134),
        (0.005, 1.234, (0.005, 0.0051), (1.23, 1.234), 255),
        (-1, 1, (-1, -0.99), (0.99, 1), 1623),
        (1e5, 3e7, (1e5, 1.1e5), (2.99e7, 3e7), 381),
        (1e8, 1e8 + 0.002, (1e8, 1e8 + 0.001), (1e8 + 0.001, 1e8 + 0.002), 3),
    ],
)
def test_a_range_includes_each_endpoint_once(low, high, first_values, last_values, value_count):
    values = Range(low=low, high=high).values
    assert (values[:2], values[-2:], len(values)) == (first_values, last_values, value_count)


def test_mutation_and_enumeration_reach_both_endpoints():
    value_range, random = Range(low=0.07, high=1.13), Random(0)
    mutants = [value_range.perturb_value(0.6, 1, random) for _ in range(100)]
    assert (min(mutants), max(mutants)) == (0.07, 1.13)
    first, *_, last = map(str, RulesSpace(weights={"a": value_range}).everything())
    assert (first, last) == ("0.07*a", "1.13*a")


@pytest.mark.parametrize(
    ("number", "expected"), [(0.000312, 0.00031), (-0.4567, -0.46), (3e-7, 3e-7), (1e-12, 0), (7, 1)]
)
def test_a_linear_range_keeps_two_significant_digits(number, expected):
    assert Range(low=-1, high=1).snap_value(number) == expected


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (1e-4, 1, [1e-4, 1e-3, 1e-2, 0.1, 1]),
        (-1, -1e-4, [-1, -0.1, -1e-2, -1e-3, -1e-4]),
        (1e-14, 1e-10, [1e-14, 1e-13, 1e-12, 1e-11, 1e-10]),
    ],
)
def test_a_log_range_gives_each_decade_an_equal_interval(low, high, expected):
    value_range, positions = Range(low=low, high=high, log=True), [0, 0.25, 0.5, 0.75, 1]
    assert list(map(value_range.from_unit, positions)) == expected
    assert list(map(value_range.to_unit, expected)) == pytest.approx(positions)
    assert value_range.snap_value(0) == min(expected, key=abs)
    assert not value_range.contains_zero


def test_an_integer_range_samples_its_endpoints_as_often_as_other_values():
    value_range = Range(low=1, high=3, integer=True)
    values = [value_range.from_unit((index + 0.5) / 6) for index in range(6)]
    assert str(values) == "[1, 1, 2, 2, 3, 3]"


@pytest.mark.parametrize(("low", "high"), [(-1, 1), (0, 1), (-1, 0)])
def test_a_log_range_must_exclude_zero(low, high):
    with pytest.raises(ValueError, match="must have one sign"):
        Range(low=low, high=high, log=True)
