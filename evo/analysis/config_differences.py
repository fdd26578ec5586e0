"""The differences between the stored configs of several runs, and between their plug-ins' files."""

import difflib
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

from evo.config.loading import PLUGIN_KEY, AnyConfig
from evo.results.stored_run import Json

_ABSENT = object()


def find_config_differences(configs: Sequence[AnyConfig]) -> dict[str, list[Any]]:
    """Return the value in each config of every dotted key that differs. An absent key has the value None."""
    sections = [config.model_dump(mode="json", exclude={PLUGIN_KEY}) for config in configs]
    return dict(_iterate_differences(sections, ""))


def find_plugin_differences(reference: AnyConfig, other: AnyConfig) -> dict[str, str]:
    """Return a unified diff for each file of a plug-in that differs, by its path."""
    before, after = _read_plugin_files(reference), _read_plugin_files(other)
    if reference.plugin and other.plugin:
        # The name of the main file affects no result.
        before[other.plugin.file] = before.pop(reference.plugin.file)
    diffs = {
        path: _format_diff(before.get(path, b""), after.get(path, b"")) for path in sorted(before | after)
    }
    return {path: diff for path, diff in diffs.items() if diff}


def _iterate_differences(values: Sequence[Any], key: str) -> Iterator[tuple[str, list[Any]]]:
    """Descend into the sections that two or more configs have. A section that only one has is one value."""
    sections: list[Json] = [value for value in values if value is not _ABSENT]
    if len(sections) > 1 and all(isinstance(section, dict) for section in sections):
        for name in dict.fromkeys(name for section in sections for name in section):
            children = [_ABSENT if value is _ABSENT else value.get(name, _ABSENT) for value in values]
            yield from _iterate_differences(children, f"{key}.{name}" if key else name)
        return
    values = [None if value is _ABSENT else value for value in values]
    if any(value != values[0] for value in values):
        yield key, values


def _read_plugin_files(config: AnyConfig) -> dict[str, bytes]:
    plugin = config.plugin
    return {plugin.file: plugin.text.encode(), **plugin.read_files()} if plugin else {}


def _format_diff(before: bytes, after: bytes) -> str:
    diff_lines = difflib.unified_diff(_split_lines(before), _split_lines(after), lineterm="", n=1)
    return "\n".join(list(diff_lines)[2:])  # The first two lines name the files.


def _split_lines(content: bytes) -> list[str]:
    try:
        if b"\0" not in content:
            return content.decode().splitlines()
    except UnicodeDecodeError:
        pass
    return [f"{len(content):,} bytes of binary data, SHA-256 {hashlib.sha256(content).hexdigest()[:16]}"]
