import numpy as np
import pytest

from workers.formulas.parsing import parse
from workers.formulas.python import to_python_expression


@pytest.mark.parametrize(
    "text",
    [
        "0",
        "-2.5",
        "-a - b + 1e-9",
        "0.3*a*b*a - 0.7*(a + b)*(a - 0.1)",
        "(a > 0.1) + (b <= a) - (a != 0) + (-0.5 < b < 0.5)",
        "-(a == 0.1)",
        "-2/(a*b) + a/(0.3*b) + (a + 1)/(b/a) + (a*b)/b",
        "(-2)**sign(a) - abs(b)**0.5 + (a + b)**2",
        "min(a, 0.1) + max(-a, b) + sqrt(abs(a)) + exp(b) + log(abs(a))",
    ],
)
def test_python_expression_matches_formula_evaluate(text):
    formula, rng = parse(text), np.random.default_rng(0)
    expression = compile(to_python_expression(formula), "formula", "eval")
    for a, b in [*rng.normal(size=(50, 2)).astype(np.float32), np.float32([0.1, 0.5])]:
        expected = formula.evaluate({"a": np.array([a]), "b": np.array([b])}, np.float32)
        assert np.float32(eval(expression, {"np": np, "f": {"a": a, "b": b}})) == expected
