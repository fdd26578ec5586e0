import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.formulas.evaluator import FormulaEvaluator
from workers.formulas.formula import FUNCTIONS, OPERATORS, FormulaError
from workers.formulas.parsing import check_names, parse


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("-lost + won", "won - lost"),
        ("hit/5 + won - lost - (0.5 < ball_x)*0.01", "won - lost + 0.2*hit - 0.01*(ball_x > 0.5)"),
        ("2*(a + b) - a", "2*b + a"),
        ("b*a + a*b", "2*a*b"),
        ("0.1*a + 0.2*a", "0.3*a"),
        ("a - a", "0"),
        ("0 < a < 1", "(a < 1)*(a > 0)"),
        ("max(1, a) + sqrt(4)", "max(a, 1) + 2"),
        ("won \N{MINUS SIGN} lost", "won - lost"),
        ("won \N{EN DASH} lost", "won - lost"),
        ("  won\n - lost ", "won - lost"),
    ],
)
def test_equal_formulas_have_one_canonical_form(text, canonical):
    assert str(parse(text)) == canonical


def test_hand_computed_rewards():
    # Two steps, one env slot.
    features = np.array([[[1], [0], [0.75]], [[0], [1], [0.25]]], np.float32)
    rewards = FormulaEvaluator("won - 2*lost - 0.5*(ball_x > 0.5) + 0.25", ["won", "lost", "ball_x"])(
        features
    )
    assert rewards.tolist() == [[0.75], [-1.75]]


def test_constant_formula_applies_to_every_step():
    assert FormulaEvaluator("-1", ["won"])(np.zeros((2, 1, 3), np.float32)).tolist() == [[-1] * 3] * 2


def extend_formulas(parts):
    binary = st.tuples(parts, st.sampled_from(["+", "-", "*", ">", "<="]), parts)
    return st.one_of(
        binary.map(lambda pieces: f"({' '.join(pieces)})"),
        parts.map("abs({})".format),
        parts.map("(-{})".format),
        parts.map("({} / 4)".format),
        st.tuples(parts, parts).map(lambda pair: "min({}, {})".format(*pair)),
    )


# Powers of two, so that no order of the arithmetic rounds differently.
TEXTS = st.recursive(st.sampled_from(["a", "b", "c", "0", "1", "2", "0.5"]), extend_formulas, max_leaves=8)


@settings(derandomize=True, deadline=None, database=None)
@given(TEXTS, st.lists(st.sampled_from([-2, -0.5, 0, 1, 4]), min_size=3, max_size=3))
def test_canonical_form_is_idempotent_and_evaluates_as_python_does(text, numbers):
    values = dict(zip("abc", numbers, strict=True))
    canonical = str(parse(text))
    assert str(parse(canonical)) == canonical
    arrays = {name: np.array(float(value)) for name, value in values.items()}
    assert parse(canonical).evaluate(arrays) == eval(text, {"abs": abs, "min": min}, values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("won / 0", "divides by zero"),
        ("won / (hit - hit)", "divides by zero"),
        ("9**9**9**9", "too large"),
        ("1e999*won", "too large"),
        ("1" + "0" * 400, "too large"),
        ("log(0)", "undefined"),
        ("won.real", "Attribute is not allowed"),
        ("won[0]", "Subscript is not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("open('x', 'w')", "not allowed"),
        ("sqr(won)", 'Did you mean "sqrt"'),
        ("min(won)", "takes 2 arguments"),
        ("won ^ 2", r"written \*\*"),
        ("0,5*won", "decimals are written 0.5"),
        ("won and hit", r"write a\*b"),
        ("2 won", "Write it like"),
        ("", "Write it like"),
        ("-" * 3000 + "won", "nested more than"),
        ("(" * 500 + "won" + ")" * 500, "parentheses"),
        ("won + " * 500 + "won", "has 501 terms, but the maximum is 500"),
        ("a+" * 9000 + "a", "terms"),
        ("won + " * 4000 + "won", "longer than"),
        ("(0<" * 40 + "a" + "<1)" * 40, "longer than"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_formula_is_rejected_with_its_cause(text, message):
    with pytest.raises(FormulaError, match=message):
        parse(text)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(FormulaError, match=r'unknown metric "marign". Did you mean "margin"\?'):
        check_names(parse("2*marign"), ["margin", "hits"], "metric")


def test_evaluator_matches_numpy_across_batch_sizes():
    text = "a*a - 0.3*max(a*b, b - 1)*(a > b) + (a + b)*(a - 2*b)/(abs(b) + 1) + sqrt(abs(a)) + 2"
    evaluator, rng = FormulaEvaluator(text, ["a", "b"]), np.random.default_rng(0)
    batches = [rng.standard_normal((3, 2, num_slots), np.float32) for num_slots in (50, 50, 1, 37)]
    for features, rewards in zip(batches, [evaluator(features) for features in batches], strict=True):
        expected = parse(text).evaluate({"a": features[:, 0], "b": features[:, 1]}, np.float32)
        np.testing.assert_array_equal(rewards, expected, strict=True)


@pytest.mark.parametrize("operator", OPERATORS)
def test_evaluator_matches_numpy_for_every_operator_on_edge_cases(operator):
    edge_cases = np.array([-np.inf, -2.5, -1, 0, 0.3, 1, 2, 100, np.inf, np.nan], np.float32)
    features = np.array([np.meshgrid(edge_cases, edge_cases)]).reshape(1, 2, -1)
    function, names = OPERATORS[operator], ["a", "b"]
    text = f"{operator}({', '.join(names[: function.nin])})" if operator in FUNCTIONS else f"a {operator} b"
    with np.errstate(all="ignore"):
        expected = function(*features[0, : function.nin])
    np.testing.assert_allclose(FormulaEvaluator(text, names)(features)[0], expected, rtol=1e-6)


def test_evaluator_rejects_too_few_feature_rows():
    with pytest.raises(ValueError, match="reads feature index 1, but features has 1 rows"):
        FormulaEvaluator("b", ["a", "b"])(np.zeros((1, 1, 4), np.float32))


def test_evaluator_works_with_an_unwritable_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    script = (
        "import numpy; from workers.formulas.evaluator import FormulaEvaluator; "
        "print(FormulaEvaluator('2*a', ['a'])(numpy.ones((1, 1, 1))).item())"
    )
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "file"), "TMPDIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=variables, text=True) == "2.0\n"
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
