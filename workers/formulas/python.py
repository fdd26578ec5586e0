"""Conversion of a formula to Python source that rounds as `Formula.evaluate` does in float32."""

from workers.formulas.formula import COMPARISONS, OPERATORS, Factor, Formula, Term


def to_python_terms(formula: Formula) -> list[str]:
    """Return the source of each term, with a leading + or - operator on all but the first.

    The terms read `np.float32` feature values from a dict named `f`.
    """
    terms = [
        f"{'-' if weight < 0 else '+'} {_format_weighted_term(abs(weight), term)}"
        for weight, term in formula.terms
    ]
    first, *remaining_terms = terms or ["+ 0.0"]
    return [
        first.replace("- ", "-", 1) if first.startswith("-") else first.removeprefix("+ "),
        *remaining_terms,
    ]


def to_python_expression(formula: Formula) -> str:
    return " ".join(to_python_terms(formula))


def _format_weighted_term(weight: float, term: Term) -> str:
    product = " * ".join(map(_format_factor, term))
    if not term or weight == 1:
        return product or repr(weight)
    # The weight multiplies last, or the product would round differently.
    return f"{weight!r} * ({product})" if len(term) > 1 else f"{weight!r} * {product}"


def _format_factor(factor: Factor) -> str:
    if isinstance(factor, str):
        return f'f["{factor}"]'
    if isinstance(factor, Formula):
        return f"({to_python_expression(factor)})"
    operands = list(map(to_python_expression, factor.operands))
    if factor.operator in COMPARISONS:
        return f"np.float32({f' {factor.operator} '.join(operands)})"
    if factor.operator == "/":
        return f"({' / '.join(map(_format_operand, factor.operands))})"
    return f"np.{OPERATORS[factor.operator].__name__}({', '.join(operands)})"


def _format_operand(formula: Formula) -> str:
    match formula.terms:
        case ((1.0, (_,)),) | ((_, ()),):
            return to_python_expression(formula)
    return f"({to_python_expression(formula)})"
