"""Formula parsing, with Python's grammar and an allowlist of AST nodes. The text is never executed."""

import ast
import functools
import operator
import reprlib
from collections.abc import Callable, Collection
from itertools import pairwise

from workers.formulas.formula import FUNCTIONS, OPERATORS, Formula, FormulaError
from workers.suggestions import format_unknown_name

MAX_CHARACTERS = 20_000
# Python nests a sum one level per term, and its compiler must still accept an exported reward.
MAX_TERMS = 500
MAX_DEPTH = 100

_BINARY: dict[type[ast.operator], Callable[[Formula, Formula], Formula]] = {
    ast.Mult: operator.mul,
    ast.Div: functools.partial(Formula.apply, "/"),
    ast.Pow: functools.partial(Formula.apply, "**"),
}
_COMPARISONS = {ast.Gt: ">", ast.GtE: ">=", ast.Lt: "<", ast.LtE: "<=", ast.Eq: "==", ast.NotEq: "!="}
_TOO_DEEP_MESSAGE = f"it is nested more than {MAX_DEPTH} deep, or has more than {MAX_TERMS} terms"


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> Formula:
    """Parse a formula such as `won - lost + 0.2*hit - 0.01*(ball_x > 0.5)`."""
    try:
        return read_formula(text)
    except (FormulaError, OverflowError) as error:
        raise FormulaError(f"cannot read the formula {reprlib.repr(text)}: {error}.") from None


def read_formula(text: str) -> Formula:
    """Parse `text` without the cache. A `FormulaError` states only the cause, and does not quote `text`."""
    return _convert_node(_parse_syntax_tree(text), depth=0)


def check_names(formula: Formula, known_names: Collection[str], kind: str) -> None:
    """Raise `FormulaError` if `formula` uses a name outside `known_names`. `kind` labels it in the error."""
    if unknown_names := sorted(formula.names.difference(known_names)):
        raise FormulaError(format_unknown_name(kind, unknown_names[0], known_names))


def _parse_syntax_tree(text: str) -> ast.expr:
    if len(text) > MAX_CHARACTERS:
        raise FormulaError(f"it is longer than {MAX_CHARACTERS:,} characters")
    # Word processors and papers write the minus sign as U+2212, or as an en dash.
    line = " ".join(text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-").split())
    try:
        return ast.parse(line, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise FormulaError(f"{error.args[0]}. Write it like won - 0.5*lost") from None
    except (RecursionError, MemoryError):
        raise FormulaError(_TOO_DEEP_MESSAGE) from None


def _convert_node(node: ast.expr, depth: int) -> Formula:
    if depth > MAX_DEPTH:
        raise FormulaError(_TOO_DEEP_MESSAGE)
    convert = functools.partial(_convert_node, depth=depth + 1)
    match node:
        case ast.Constant(int() | float() as value) if not isinstance(value, bool):
            return Formula.make_constant(float(value))
        case ast.Name(name):
            return Formula.make_variable(name)
        case ast.UnaryOp(ast.USub(), operand):
            return -convert(operand)
        case ast.UnaryOp(ast.UAdd(), operand):
            return convert(operand)
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return _convert_sum(node, convert)
        case ast.BinOp(left, op, right) if type(op) in _BINARY:
            return _BINARY[type(op)](convert(left), convert(right))
        case ast.Compare(left, ops, rights) if all(type(op) in _COMPARISONS for op in ops):
            return _convert_comparison_chain(
                [_COMPARISONS[type(op)] for op in ops], list(map(convert, [left, *rights]))
            )
        case ast.Call(ast.Name(name), arguments, []):
            return _convert_call(name, list(map(convert, arguments)))
    raise FormulaError(
        f"{_describe_node(node)} is not allowed. "
        f"Use numbers, names, + - * / **, comparisons and {', '.join(FUNCTIONS)}"
    )


def _convert_sum(node: ast.expr, convert: Callable[[ast.expr], Formula]) -> Formula:
    """Convert `a + b - c` iteratively, so that its terms do not count towards MAX_DEPTH."""
    summands: list[tuple[int, ast.expr]] = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        summands.append((1 if isinstance(node.op, ast.Add) else -1, node.right))
        node = node.left
    summands.append((1, node))
    if len(summands) > MAX_TERMS:
        raise FormulaError(f"it has {len(summands):,} terms, but the maximum is {MAX_TERMS}")
    return Formula.sum_terms(
        (sign * weight, term)
        for sign, summand in reversed(summands)
        for weight, term in convert(summand).terms
    )


def _convert_comparison_chain(comparisons: list[str], operands: list[Formula]) -> Formula:
    """Convert `a < b < c` to `(a < b)*(b < c)`."""
    # Each inner operand is written twice, so nested chains would double in size at every level.
    if any(len(str(operand)) > MAX_CHARACTERS for operand in operands):
        raise FormulaError(f"written out in full, it is longer than {MAX_CHARACTERS:,} characters")
    factors = (
        Formula.apply(symbol, *pair) for symbol, pair in zip(comparisons, pairwise(operands), strict=True)
    )
    return functools.reduce(operator.mul, factors)


def _convert_call(name: str, operands: list[Formula]) -> Formula:
    if name not in FUNCTIONS:
        raise FormulaError(format_unknown_name("function", name, FUNCTIONS).removesuffix("."))
    if len(operands) != (expected_count := OPERATORS[name].nin):
        raise FormulaError(
            f"{name} takes {expected_count} argument{'s' * (expected_count > 1)}, not {len(operands)}"
        )
    return Formula.apply(name, *operands)


def _describe_node(node: ast.expr) -> str:
    match node:
        case ast.BinOp(op=ast.BitXor()):
            return "^ (a power is written **)"
        case ast.BoolOp() | ast.UnaryOp(ast.Not()):
            return "and, or, not (write a*b, max(a, b), 1 - a)"
        case ast.Tuple():
            return "a comma (decimals are written 0.5)"
    return f"Python's {type(node).__name__}"
