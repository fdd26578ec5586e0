"""Removes the parts of a plug-in that depend on evo, such as a search space or a learner."""

import ast
import io
from collections.abc import Iterator
from symtable import SymbolTable, symtable
from typing import NamedTuple

from evo.config.plugin_discovery import is_main_block

EVO_PACKAGES = ("evo", "workers")
_LAZY_ANNOTATIONS = "from __future__ import annotations\n\n"


class PrunedPlugin(NamedTuple):
    text: str
    removed_names: set[str]
    """The globals that `text` no longer defines."""
    removed_statements: list[str]
    """The number and text of each removed statement's first line."""


def prune_evo_dependencies(text: str) -> PrunedPlugin:
    """Remove the top-level statements that depend on evo, directly or transitively."""
    tree = ast.parse(text)
    removed, removed_names = _find_dependent_statements(tree)
    if not removed:
        return PrunedPlugin(text, removed_names, [])
    lines = io.StringIO(text, newline=None).readlines()
    line_numbers = sorted({statement.lineno for statement in removed})
    summaries = [f"line {number}: {lines[number - 1].strip()}" for number in line_numbers]
    for statement in removed:
        line_range = _get_line_range(statement)
        lines[line_range] = [""] * len(lines[line_range])
    # Annotations may still refer to removed names, so they must not be evaluated.
    start = _get_line_range(tree.body[0]).stop if ast.get_docstring(tree) is not None else 0
    lines.insert(start, _LAZY_ANNOTATIONS)
    return PrunedPlugin("".join(lines).rstrip() + "\n", removed_names, summaries)


def _find_dependent_statements(tree: ast.Module) -> tuple[set[ast.stmt], set[str]]:
    """Return the top-level statements that depend on evo, and the globals that they bind."""
    scopes = {statement: _build_symbol_table(statement) for statement in tree.body}
    dependents = {statement for statement in tree.body if _imports_evo(statement)}
    while True:
        # An import never runs a `__main__` block, so nothing depends on the names that one binds.
        names = {
            name for node in dependents if not is_main_block(node) for name in _get_bound_names(scopes[node])
        }
        new_dependents = {
            node for node in scopes.keys() - dependents if names.intersection(_iterate_globals(scopes[node]))
        }
        if not new_dependents:
            return dependents, names
        dependents |= new_dependents


def _get_line_range(statement: ast.stmt) -> slice:
    first_line = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", ())])
    return slice(first_line - 1, statement.end_lineno)


def _imports_evo(statement: ast.stmt) -> bool:
    modules: list[str] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            modules += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.append(node.module or "")
    return any(module.partition(".")[0] in EVO_PACKAGES for module in modules)


def _build_symbol_table(statement: ast.stmt) -> SymbolTable:
    """Return the symbols of a module that holds only `statement`, excluding those in annotations."""
    return symtable(_LAZY_ANNOTATIONS + ast.unparse(statement), "plugin", "exec")


def _get_bound_names(module: SymbolTable) -> set[str]:
    bound = (symbol for symbol in module.get_symbols() if symbol.is_assigned() or symbol.is_imported())
    return {symbol.get_name() for symbol in bound} - {"annotations"}


def _iterate_globals(scope: SymbolTable) -> Iterator[str]:
    """Yield the globals that `scope` or any nested scope refers to."""
    yield from (symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global())
    for child in scope.get_children():
        yield from _iterate_globals(child)
