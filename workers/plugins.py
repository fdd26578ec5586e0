"""A user's Python file. It is stored and sent with the files that it needs, so runs need no originals."""

import copyreg
import functools
import hashlib
import linecache
import re
import sys
import traceback
import zlib
from contextlib import ExitStack
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field, SerializerFunctionWrapHandler, model_serializer

from workers.plugin_files import (
    decode_files,
    extract_files,
    get_stored_name,
    has_extracted_files,
    import_from,
    validate_relative_path,
)
from workers.settings import SettingError, Settings
from workers.suggestions import format_unknown_name

MAX_PLUGIN_BYTES = 200_000
"""Every job carries a copy."""

INCLUDE_VARIABLE = "EVO_INCLUDE"
"""The plug-in's optional list of further files to store."""

LEGACY_GYM_FIX = (
    "evo needs Gymnasium: write `import gymnasium as gym`, let reset(self, *, seed=None, options=None) "
    "return (observation, info), and let step() return (observation, reward, terminated, truncated, info). "
    "Or wrap the environment in a plug-in's `make` function with shimmy.GymV21CompatibilityV0(env=env)."
)

_MODULE_PREFIX = "evo_plugin_"
RelativePath = Annotated[str, AfterValidator(validate_relative_path)]
Base = TypeVar("Base", bound=Settings)


class PluginError(Exception):
    """An error in a plug-in. The message names its file and, if known, the line."""


class Plugin(Settings):
    file: str
    """The file's name without its directory, for messages."""

    text: Annotated[str, Field(max_length=MAX_PLUGIN_BYTES, repr=False)]
    """Its source code."""

    files: dict[RelativePath, str] = Field(default_factory=dict, repr=False)
    """The compressed content of the modules and data that it needs, by path relative to its directory."""

    @model_serializer(mode="wrap")
    def _omit_empty_files(self, serialize: SerializerFunctionWrapHandler) -> Any:
        """A plug-in that was stored without `files` must equal its dump, or it would count as corrected."""
        return {key: value for key, value in serialize(self).items() if key != "files" or value}

    def __hash__(self) -> int:
        return hash((self.file, self.text, *self.files.items()))

    def compute_digest(self) -> str:
        return _compute_digest(self.text, *(part for item in self.files.items() for part in item))

    def read_files(self) -> dict[str, bytes]:
        try:
            return decode_files(self.files)
        except (ValueError, zlib.error) as error:
            raise PluginError(f"{self.file}: its stored files are corrupt: {error}.") from None

    def prepare_directory(self) -> Path | None:
        """Return the directory that it runs in, if it has files."""
        if not self.files:
            return None
        return extract_files(self.compute_digest(), {self.file: self.text.encode(), **self.read_files()})

    def load(self) -> ModuleType:
        """Execute it, unless it is the plug-in that this process executed last."""
        # A cleaner of temporary files may have deleted some since this process last extracted them.
        if self.files and not has_extracted_files(self.compute_digest(), [self.file, *self.files]):
            self.prepare_directory()
        return _execute_plugin(self)

    def get_function(self, name: str, *path: str | int) -> Any:
        """Return the function or class that the setting at `path` names."""
        functions = {key: value for key, value in vars(self.load()).items() if callable(value)}
        if name not in functions:
            raise SettingError(f"{self.file}: {format_unknown_name('function', name, functions)}", *path)
        return functions[name]

    def list_subclasses(self, base: type[Base]) -> list[type[Base]]:
        """Return its subclasses of `base` that a config can select: those with a default `name`."""
        return [
            settings_class
            for settings_class in _find_settings_classes(self.load()).values()
            if issubclass(settings_class, base)
            and "name" in settings_class.model_fields
            and isinstance(settings_class.model_fields["name"].default, str)
        ]


@functools.lru_cache(maxsize=1)  # `load` needs it for every env that it builds.
def _compute_digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


def find_plugin_line(error: BaseException) -> str | None:
    """Return the innermost line of a plug-in that `error` passed through, such as `maze.py, line 12`."""
    lines = [
        f"{file}, line {number}"
        for frame, number in traceback.walk_tb(error.__traceback__)
        if (file := _find_plugin_file(frame.f_code, frame.f_globals))
    ]
    return lines[-1] if lines else None


def locate_function(function: object) -> str | None:
    """Return the line that defines `function`, if it is in a plug-in."""
    if isinstance(function, FunctionType) and (
        file := _find_plugin_file(function.__code__, function.__globals__)
    ):
        return f"{file}, line {function.__code__.co_firstlineno}"
    return None


def _find_plugin_file(code: CodeType, module_globals: dict[str, Any]) -> str | None:
    if not module_globals.get("__name__", "").startswith(_MODULE_PREFIX):
        return get_stored_name(code.co_filename)
    # Dataclasses generate methods that share the module's globals.
    return code.co_filename if code.co_filename == Path(module_globals.get("__file__", "")).name else None


def format_error(error: BaseException) -> str:
    """Return the type and message of `error`, preceded by the plug-in's line if there is one."""
    line, message = find_plugin_line(error), str(error)
    if isinstance(error, PluginError) and not line:
        return message
    if line and (name := _find_missing_file(error)):
        message = (
            f"{name} is not among the stored files. If it is beside the plug-in, open it relative to "
            f"__file__, and add {INCLUDE_VARIABLE} = [{name!r}] to the plug-in."
        )
    if _is_legacy_gym_error(error):
        message = f"{message.rstrip('.')}. That is the old gym package. {LEGACY_GYM_FIX}"
    return ": ".join(filter(None, [line, type(error).__name__, message]))


def _is_legacy_gym_error(error: BaseException) -> bool:
    """Return whether `error` or its cause is a failed import of `gym`, or was raised by its code."""
    for cause in filter(None, (error, error.__cause__)):
        modules = [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(cause.__traceback__)]
        modules += [cause.name] if isinstance(cause, ImportError) else []
        # NumPy raises the error when gym uses a name that NumPy 2 removed.
        packages = [name for module in modules if (name := str(module).partition(".")[0]) != "numpy"]
        if packages[-1:] == ["gym"]:
            return LEGACY_GYM_FIX not in str(error)
    return False


def _find_missing_file(error: BaseException) -> str | None:
    """Return the file that `error` names, if it is missing from where the plug-in runs."""
    # Libraries report a missing file with any type of exception, and name it only in the message.
    for path in re.findall(r"/[^\s'\"]*\w", str(error)):
        if (name := get_stored_name(path)) and not Path(path).exists():
            return name
    if isinstance(error, FileNotFoundError) and error.filename and not Path(error.filename).is_absolute():
        return str(error.filename)
    return None


_active_imports = ExitStack()
"""Keeps the files of the latest plug-in importable."""


# Only the latest module is cached, so that its imports and Gymnasium registrations replace another version's.
@functools.lru_cache(maxsize=1)
def _execute_plugin(plugin: Plugin) -> ModuleType:
    # If this one fails, the previous one must execute again, because its imports are undone.
    _execute_plugin.cache_clear()
    _active_imports.close()
    try:
        code = compile(plugin.text, plugin.file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        line = getattr(error, "lineno", None)
        raise PluginError(f"{plugin.file}{f', line {line}' if line else ''}: {error.args[0]}.") from None
    module = ModuleType(_MODULE_PREFIX + plugin.compute_digest())
    module.__file__ = plugin.file
    if directory := plugin.prepare_directory():
        module.__file__ = str(directory / plugin.file)
        _active_imports.enter_context(import_from(directory))
    sys.modules[module.__name__] = module
    # So that tracebacks quote its lines on machines that do not have the file.
    linecache.cache[plugin.file] = (len(plugin.text), None, plugin.text.splitlines(True), plugin.file)
    try:
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        raise PluginError(format_error(error)) from error
    for name, settings_class in _find_settings_classes(module).items():
        try:
            # Settings defer this until first use. Build now, so that a field's error names its class.
            settings_class.model_rebuild(raise_errors=False)
        except (Exception, SystemExit) as error:
            raise PluginError(f"{plugin.file}: class {name}: {format_error(error)}") from error
        copyreg.pickle(settings_class, functools.partial(_reduce_settings, plugin, name))
    return module


def _find_settings_classes(module: ModuleType) -> dict[str, type[Settings]]:
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, type) and Settings in value.__mro__ and value.__module__ == module.__name__
    }


def _reduce_settings(plugin: Plugin, name: str, settings: Settings) -> tuple[Any, ...]:
    """A worker cannot import a plug-in's class, so job specs name it by the plug-in's text."""
    return _create_uninitialized, (plugin, name), settings.__getstate__()


def _create_uninitialized(plugin: Plugin, name: str) -> object:
    return object.__new__(getattr(plugin.load(), name))
