"""The default encoding of a candidate as sparse features for the surrogate."""

import functools
import math
from collections import defaultdict
from collections.abc import Mapping

from evo.spaces.candidate import CandidateSpec
from workers.formulas.formula import WEIGHT_FORMAT, Factor, Formula, Operation, Term
from workers.formulas.parsing import parse

Features = Mapping[str, float]
"""Finite, nonzero values by name. A feature that is absent is zero."""

_MASKED_MANTISSA = "1.5"


def encode_terms(spec: CandidateSpec) -> Features:
    """Return the weight of each term and of each kind of term.

    Terms that differ only in a threshold, such as `(x > 0.4)` and `(x > 0.5)`, are of one kind.
    """
    features: dict[str, float] = defaultdict(float)
    for weight, term in parse(spec.reward).terms:
        for name in _list_feature_names(term):
            features[name] += weight
    return {name: value for name, value in features.items() if value}


@functools.lru_cache(maxsize=4096)
def _list_feature_names(term: Term) -> tuple[str, str]:
    formula = Formula(((1.0, term),))
    return str(formula), f"kind {_mask_formula(formula)}"


def _mask_formula(formula: Formula) -> Formula:
    return Formula(tuple((weight, tuple(map(_mask_factor, term))) for weight, term in formula.terms))


def _mask_factor(factor: Factor) -> Factor:
    if isinstance(factor, str):
        return factor
    if isinstance(factor, Formula):
        return _mask_formula(factor)
    operands = list(map(_mask_formula, factor.operands))
    if factor.operator in ("<", ">"):
        operands[1] = _mask_threshold(operands[1])
    return Operation(factor.operator, tuple(operands))


def _mask_threshold(operand: Formula) -> Formula:
    """Replace the leading number of `operand` by a constant with its sign and its written exponent."""
    (weight, term), *other_terms = operand.terms or [(0.0, ())]
    if term and abs(weight) == 1:
        return operand
    _, separator, exponent = format(weight, WEIGHT_FORMAT).partition("e")
    return Formula(
        ((math.copysign(float(_MASKED_MANTISSA + separator + exponent), weight), term), *other_terms)
    )
