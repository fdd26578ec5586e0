"""Parses YAML 1.2 into plain values, and finds the line of a key."""

from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.reader import ReaderError

from evo.errors import InputError

MAX_VALUES = 200_000


def parse_yaml(content: bytes | str, label: str) -> Any:
    """Parse `content`. Error messages name `label`, and a line number if `content` is a file's bytes."""
    try:
        _check_size(_make_parser().compose(content), label)
        return _make_parser().load(content)
    except MarkedYAMLError as error:
        number, problem = _find_no_break_space(error) or (
            error.problem_mark.line + 1,
            _format_syntax_error(error),
        )
        line = f", line {number}" if isinstance(content, bytes) else ""
        raise InputError(f"{label}{line}: {problem}") from None
    except ReaderError as error:
        raise InputError(
            f"{label}: not UTF-8 text at position {error.position:,} ({error.reason}). Save it as UTF-8."
        ) from None
    except RecursionError:
        raise InputError(f"{label}: it is nested too deeply.") from None
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        # ruamel raises built-in exceptions for an invalid date or a misused tag.
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"{label}: cannot read a value ({reason}). If it is text, put it in quotes."
        ) from None


def find_key_line(content: bytes, path: tuple[str, ...]) -> int | None:
    """Return the line of the deepest key on `path` that the file has."""
    node, line = _make_parser().compose(content), None
    for step in path:
        if isinstance(node, MappingNode):
            children = {str(key.value): (key, value) for key, value in node.value}
        elif isinstance(node, SequenceNode):
            children = {str(index): (item, item) for index, item in enumerate(node.value)}
        else:
            break
        if step not in children:
            break
        key_node, node = children[step]
        line = key_node.start_mark.line + 1
    return line


def _make_parser() -> YAML:
    return YAML(typ="safe", pure=True)


def _check_size(root: Node | None, label: str) -> None:
    """Reject YAML whose aliases are recursive or expand to more than MAX_VALUES nodes."""
    pending = [root]
    for node in pending:
        if isinstance(node, MappingNode):
            pending += (part for pair in node.value for part in pair)
        elif isinstance(node, SequenceNode):
            pending += node.value
        if len(pending) > MAX_VALUES:
            raise InputError(
                f"{label}: with its aliases written out, it has over {MAX_VALUES:,} values. "
                "Look for an alias that contains itself, or many others."
            )


def _find_no_break_space(error: MarkedYAMLError) -> tuple[int, str] | None:
    """Return the line and message of a no-break space. The parser may fail at the next non-blank line."""
    lines = (error.problem_mark.buffer or "").splitlines()[: error.problem_mark.line + 1]
    non_blank_lines = [
        (number, text) for number, line in enumerate(lines, 1) if (text := line.split("#")[0].strip(" "))
    ]
    for number, text in non_blank_lines[-2:]:
        if "\N{NO-BREAK SPACE}" in text:
            return number, "this line has a no-break space, as pasted text may. Type a plain space."
    return None


def _format_syntax_error(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if isinstance(error, DuplicateKeyError):
        return f"{problem.partition(' with value')[0]}. Keep one of them."
    if "'\\t'" in problem:
        return "YAML does not allow tabs here. Use spaces."
    if "'`'" in problem:
        return "YAML does not allow a backtick here. Remove any ``` lines copied with the config."
    if "another document" in problem:
        return "a config is one YAML document. Remove this `---`."
    context_mark = error.context_mark
    if context_mark and context_mark.line < error.problem_mark.line and error.context:
        problem += f" ({error.context} that starts on line {context_mark.line + 1})"
    return f"{problem}. Check the indentation and brackets, and quote text that contains YAML syntax."
