"""Renders a `SourceTemplate` as the text of a standalone module."""

import ast
import re
from collections.abc import Sequence
from importlib.resources import files

from workers.environments.capabilities import SourceTemplate

_NUMPY_IMPORT = "import numpy as np\n"


def render_template(template: SourceTemplate, *, imports: Sequence[str] = ()) -> str:
    """Return the template's source, which also imports the modules in `imports`."""
    package, _, module = template.module.rpartition(".")
    text = (files(package) / f"{module}.py").read_text("utf-8")
    text = re.sub(r"(?m)^from (?:evo|workers)\.[\w.]+\.", "from ", text)
    text = re.sub(r"  # type: ignore\S*", "", text)
    text = text.replace(_NUMPY_IMPORT, _NUMPY_IMPORT + "".join(f"import {name}\n" for name in imports))
    # repr() escapes any user text among the constants.
    definitions = {name: f"{name} = {value!r}" for name, value in template.constants.items()}
    return _replace_definitions(text, {**definitions, **template.definitions})


def _replace_definitions(text: str, definitions: dict[str, str]) -> str:
    lines, statements = text.splitlines(), {_get_defined_name(node): node for node in ast.parse(text).body}
    # Replace from the bottom up, so that the remaining line numbers stay valid.
    for name in sorted(definitions, key=lambda name: -statements[name].lineno):
        lines[statements[name].lineno - 1 : statements[name].end_lineno] = [definitions[name]]
    return "\n".join(lines) + "\n"


def _get_defined_name(node: ast.stmt) -> str | None:
    match node:
        case ast.FunctionDef(name) | ast.ClassDef(name):
            return name
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
            return name
    return None
