"""Formulas as weighted sums of terms, in a canonical form: equal sums have equal text."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.floating[Any]]
Operand = TypeVar("Operand")

FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "min": np.minimum,
    "max": np.maximum,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sign": np.sign,
}
ARITHMETIC: dict[str, np.ufunc] = {"/": np.divide, "**": np.power}
COMPARISONS: dict[str, np.ufunc] = {
    ">": np.greater,
    ">=": np.greater_equal,
    "<": np.less,
    "<=": np.less_equal,
    "==": np.equal,
    "!=": np.not_equal,
}
OPERATORS = FUNCTIONS | ARITHMETIC | COMPARISONS
SWAPPED_OPERATORS = {
    ">": "<",
    ">=": "<=",
    "<": ">",
    "<=": ">=",
    "==": "==",
    "!=": "!=",
    "min": "min",
    "max": "max",
}
"""Maps an operator to the one that gives the same value with the operands swapped."""

# Fewer digits than a float holds, so that 0.1 + 0.2 is 0.3.
WEIGHT_FORMAT = ".12g"


class FormulaError(ValueError):
    """The text is not a formula that can be evaluated."""


@dataclass(frozen=True)
class Operation:
    operator: str
    operands: tuple[Formula, ...]

    def __str__(self) -> str:
        if self.operator in FUNCTIONS:
            return f"{self.operator}({', '.join(map(str, self.operands))})"
        format_operand: Callable[[Formula], str] = str if self.operator in COMPARISONS else _format_operand
        return f"({f' {self.operator} '.join(map(format_operand, self.operands))})"


@dataclass(frozen=True)
class Formula:
    terms: tuple[tuple[float, Term], ...] = ()
    """(weight, term) pairs by descending |weight|. Use `sum_terms` or arithmetic to keep this order."""

    @staticmethod
    def sum_terms(terms: Iterable[tuple[float, Term]]) -> Formula:
        """Return the canonical sum of `terms`: like terms are merged, and zero weights are dropped."""
        totals: dict[Term, float] = defaultdict(float)
        for weight, term in terms:
            totals[term] = float(format(totals[term] + weight, WEIGHT_FORMAT))
        if not all(map(math.isfinite, totals.values())):
            raise FormulaError("a number in it is too large or undefined")
        nonzero_terms = [(weight, term) for term, weight in totals.items() if weight]
        nonzero_terms.sort(key=lambda pair: (not pair[1], -abs(pair[0]), -pair[0], _format_term(pair[1])))
        return Formula(tuple(nonzero_terms))

    @staticmethod
    def make_constant(value: float) -> Formula:
        return Formula.sum_terms([(value, ())])

    @staticmethod
    def make_variable(name: str) -> Formula:
        return Formula(((1.0, (name,)),))

    @staticmethod
    def apply(operator: str, *operands: Formula) -> Formula:
        """Apply `operator`, folding constants and moving a constant operand to the right if possible."""
        if operator == "/" and operands[1].constant == 0:
            raise FormulaError("it divides by zero")
        if operator == "/" and (divisor := operands[1].constant):
            return operands[0] * Formula.make_constant(1 / divisor)
        if operator in SWAPPED_OPERATORS and _get_operand_sort_key(operands[0]) > _get_operand_sort_key(
            operands[1]
        ):
            operator, operands = SWAPPED_OPERATORS[operator], operands[::-1]
        formula = Formula(((1.0, (Operation(operator, operands),)),))
        return formula if formula.names else Formula.make_constant(float(formula.evaluate({})))

    def __add__(self, other: Formula) -> Formula:
        return Formula.sum_terms(self.terms + other.terms)

    def __neg__(self) -> Formula:
        return self * Formula.make_constant(-1)

    def __sub__(self, other: Formula) -> Formula:
        return self + -other

    def __mul__(self, other: Formula) -> Formula:
        # Distribute only constants over sums, so that a formula's size stays linear in that of its text.
        has_constant = self.constant is not None or other.constant is not None
        left, right = (self, other) if has_constant else (self._to_single_term(), other._to_single_term())
        return Formula.sum_terms(
            (left_weight * right_weight, tuple(sorted(left_term + right_term, key=str)))
            for left_weight, left_term in left.terms
            for right_weight, right_term in right.terms
        )

    def _to_single_term(self) -> Formula:
        return self if len(self.terms) == 1 else Formula(((1.0, (self,)),))

    @cached_property
    def constant(self) -> float | None:
        """The formula's value if it has no variables, otherwise None."""
        return None if any(term for _, term in self.terms) else sum(weight for weight, _ in self.terms)

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset(name for _, term in self.terms for factor in term for name in _get_names(factor))

    def evaluate(self, values: Mapping[str, Values], dtype: type[np.floating[Any]] = np.float64) -> Values:
        """Evaluate the formula elementwise. Overflow and division by zero give infinities or NaN."""

        def call(function: np.ufunc, *operands: Values) -> Values:
            return np.asarray(function(*operands), dtype)

        with np.errstate(all="ignore"):
            return np.asarray(self.compute(values, partial(np.asarray, dtype=dtype), call), dtype)

    def compute(
        self,
        values: Mapping[str, Operand],
        make_constant: Callable[[float], Operand],
        call: Callable[..., Operand],
    ) -> Operand:
        """Evaluate the formula on any operand type, through `make_constant` and `call(ufunc, *operands)`."""

        def compute_factor(factor: Factor) -> Operand:
            if isinstance(factor, Operation):
                operands = [operand.compute(values, make_constant, call) for operand in factor.operands]
                return call(OPERATORS[factor.operator], *operands)
            return values[factor] if isinstance(factor, str) else factor.compute(values, make_constant, call)

        def compute_term(weight: float, term: Term) -> Operand:
            weights = [make_constant(weight)] if weight != 1 or not term else []
            return reduce(partial(call, np.multiply), [*map(compute_factor, term), *weights])

        return reduce(partial(call, np.add), starmap(compute_term, self.terms or [(0, ())]))

    @cached_property
    def _text(self) -> str:
        signed = " ".join(
            f"{'-' if weight < 0 else '+'} {_format_weighted_term(abs(weight), term)}"
            for weight, term in self.terms
        )
        if signed.startswith("-"):
            return "-" + signed.removeprefix("- ")
        return signed.removeprefix("+ ") or "0"

    def __str__(self) -> str:
        return self._text


Factor = str | Operation | Formula
Term = tuple[Factor, ...]
"""A product of factors. The empty product is the constant 1."""


def _get_operand_sort_key(operand: Formula) -> tuple[bool, str]:
    return operand.constant is not None, str(operand)


def _get_names(factor: Factor) -> Iterable[str]:
    if isinstance(factor, Operation):
        return (name for operand in factor.operands for name in operand.names)
    return [factor] if isinstance(factor, str) else factor.names


def _format_term(term: Term) -> str:
    return "*".join(f"({factor})" if isinstance(factor, Formula) else str(factor) for factor in term)


def _format_weighted_term(weight: float, term: Term) -> str:
    number = format(weight, WEIGHT_FORMAT)
    if not term:
        return number
    return _format_term(term) if weight == 1 else f"{number}*{_format_term(term)}"


def _format_operand(formula: Formula) -> str:
    match formula.terms:
        case () | ((1.0, (_,)),):
            return str(formula)
        case ((weight, ()),) if weight > 0:
            return str(formula)
    return f"({formula})"
