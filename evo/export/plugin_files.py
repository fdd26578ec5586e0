"""Adds the modules and data that a run stored with its plug-in to an export."""

import keyword
import re

from evo.export.sources import PLUGIN_FILE
from workers.plugins import Plugin

_RENAMED_PREFIX = "evo_"


def add_plugin_files(files: dict[str, bytes], plugin: Plugin, notes: list[str]) -> dict[str, bytes]:
    """Return `files` with the plug-in's own, whose names take precedence, since its code refers to them."""
    stored_files, new_names = plugin.read_files(), {}
    # A stored module may import the plug-in by its original name.
    module = plugin.file.removesuffix(".py")
    if plugin.file == f"{module}.py" and module.isidentifier() and not keyword.iskeyword(module):
        new_names[PLUGIN_FILE] = plugin.file
    used_modules = {_get_module_name(name) for name in [*stored_files, *new_names.values()]}
    for name in sorted(files.keys() - new_names.keys()):
        if name in stored_files or (name.endswith(".py") and _get_module_name(name) in used_modules):
            new_names[name] = _RENAMED_PREFIX + name
            notes.append(f"{name} is named {new_names[name]}, since the plug-in has a file of that name.")
    renamed_files = {
        new_names.get(name, name): _rename_imports(content, new_names)
        if name.endswith(".py") and name != PLUGIN_FILE
        else content
        for name, content in files.items()
    }
    return renamed_files | stored_files


def _get_module_name(path: str) -> str:
    return path.partition("/")[0].removesuffix(".py").lower()


def _rename_imports(source: bytes, new_names: dict[str, str]) -> bytes:
    modules = {old.removesuffix(".py"): new.removesuffix(".py") for old, new in new_names.items()}

    def rename_import(match: re.Match[str]) -> str:
        statement, module = match.groups()
        if modules.get(module, module) == module:
            return match[0]
        return f"from {modules[module]}" if statement == "from" else f"import {modules[module]} as {module}"

    return re.sub(r"(?m)^(from|import) (\w+)", rename_import, source.decode()).encode()
