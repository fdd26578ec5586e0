"""Loads a validated config from a file, preset or mapping, plus overrides."""

import importlib.util
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from evo.config.components import READ_ONLY
from evo.config.external import EXTERNAL
from evo.config.function_learner import apply_function_defaults, validate_function_learner
from evo.config.models import NEW_RUN, SearchConfig
from evo.config.overrides import apply_override
from evo.config.plugin_discovery import attach_files
from evo.config.presets import list_presets
from evo.config.study import StudyConfig
from evo.config.validation_errors import format_validation_errors
from evo.config.yaml_parsing import find_key_line, parse_yaml
from evo.errors import InputError
from evo.paths import PathName, expand_home
from evo.storage.recording import read_recording
from workers.feedback.teachers import RecordedTeacherConfig
from workers.plugins import MAX_PLUGIN_BYTES, Plugin, PluginError, find_plugin_line, format_error
from workers.settings import SettingError, Settings
from workers.suggestions import format_unknown_name

MAX_FILE_BYTES = 1_000_000
MAX_REPORTED_ERRORS = 10
PLUGIN_KEY, TEACHER_KEY = "plugin", "trainer"
CONFIG_LABELS = {SearchConfig: "reward search", StudyConfig: "feedback study"}

AnyConfig = SearchConfig | StudyConfig
ConfigT = TypeVar("ConfigT", SearchConfig, StudyConfig)
ConfigSource = PathName | Mapping[str, Any]
Overrides = Mapping[str, Any]
"""Dotted keys, such as `search.mutations`, and their new values."""


@dataclass(frozen=True)
class _ConfigOrigin:
    """The source of settings, for error messages."""

    label: str
    content: bytes = b""
    overridden_keys: tuple[str, ...] = ()

    def format_location(self, path: tuple[str, ...]) -> str:
        """Return the location of the key at `path`, such as `search.yaml, line 12: goals.win`."""
        return ": ".join(filter(None, [self._find_source(path), ".".join(path)]))

    def _find_source(self, path: tuple[str, ...]) -> str:
        for key in reversed(self.overridden_keys) if path else ():
            parts = zip(".".join(path).split("."), key.split("."), strict=False)
            if all(path_part == key_part for path_part, key_part in parts):
                return f"--set {key}"
        line = find_key_line(self.content, path)
        return f"{self.label}, line {line}" if line else self.label


def load_search_config(source: ConfigSource, overrides: Overrides | None = None) -> SearchConfig:
    return _require_class(SearchConfig, load_config(source, overrides))


def load_study_config(source: ConfigSource, overrides: Overrides | None = None) -> StudyConfig:
    return _require_class(StudyConfig, load_config(source, overrides))


def load_config(source: ConfigSource, overrides: Overrides | None = None) -> AnyConfig:
    """Return a config that is ready to run. This executes its plug-in and checks its environment."""
    return _validate_settings(*_read_settings(source, overrides or {}))


def load_new_config(source: ConfigSource, overrides: Overrides | None = None) -> AnyConfig:
    """Like `load_config`, plus the checks that must not stop a stored run from being resumed or analyzed."""
    return _validate_settings(*_read_settings(source, overrides or {}), NEW_RUN)


def load_external_config(source: ConfigSource, overrides: Overrides | None = None) -> SearchConfig:
    """Like `load_new_config`, for a search whose learner is external regardless of its `name`."""
    settings, origin = _read_settings(source, overrides or {})
    if not is_study_config(settings):
        settings = apply_override(settings, SearchConfig, "learner.name", EXTERNAL)
    return _require_class(SearchConfig, _validate_settings(settings, origin, NEW_RUN))


def _read_settings(source: ConfigSource, overrides: Overrides) -> tuple[dict[str, Any], _ConfigOrigin]:
    if isinstance(source, Mapping):
        origin, directory, settings = _ConfigOrigin("config", b"", tuple(overrides)), Path(), dict(source)
    else:
        path = find_config_file(source)
        origin = _ConfigOrigin(str(source), _read_file(path, MAX_FILE_BYTES, str(path)), tuple(overrides))
        directory, settings = path.parent, parse_yaml(origin.content, origin.label)
    if not isinstance(settings, dict):
        raise InputError(
            f"{origin.label}: expected keys such as goals and space. `evo init pong` prints an example."
        )

    def locate_path(key: str) -> tuple[Path, str]:
        # A path on the command line is relative to the working directory.
        return Path() if key in overrides else directory, origin.format_location((key,))

    def complete_settings(plugin: object) -> dict[str, Any]:
        # The plug-in comes first, because other overrides may need the defaults of its classes.
        completed = settings | {PLUGIN_KEY: plugin}
        for key, value in overrides.items():
            if key != PLUGIN_KEY:
                completed = apply_override(completed, _get_config_class(completed), key, value)
        if _is_path(teacher := completed.get(TEACHER_KEY)):
            completed[TEACHER_KEY] = _read_recording(teacher, *locate_path(TEACHER_KEY))
        return apply_function_defaults(completed)

    def check_plugin(plugin: Plugin) -> None:
        _validate_settings(complete_settings(plugin), origin)

    if _is_path(plugin := overrides.get(PLUGIN_KEY, settings.get(PLUGIN_KEY))):
        plugin = _read_plugin(plugin, *locate_path(PLUGIN_KEY), check_plugin)
    return complete_settings(plugin), origin


def _is_path(value: object) -> bool:
    """Return whether `value` should be a path, because it is not the settings that were read from one."""
    return not isinstance(value, dict | Settings | None)


def read_search_config(stored: Mapping[str, Any]) -> SearchConfig:
    """Return a read-only search config, without executing stored code or starting an environment.

    A plug-in's own environment, learner or space is an `UnresolvedPluginConfig`. To run jobs, use
    `load_search_config`.
    """
    return _require_class(SearchConfig, _validate_settings(dict(stored), _ConfigOrigin("config"), READ_ONLY))


def read_study_config(stored: Mapping[str, Any]) -> StudyConfig:
    return _require_class(StudyConfig, _validate_settings(dict(stored), _ConfigOrigin("config"), READ_ONLY))


def is_study_config(settings: Mapping[str, Any]) -> bool:
    return "goals" not in settings and not {"learners", "study", TEACHER_KEY}.isdisjoint(settings)


def find_config_file(source: PathName) -> Path:
    """Return the path of the file `source`, or else that of the preset of that name."""
    path = expand_home(source)
    is_directory = os.path.isdir(path)  # noqa: PTH112 (Path's own tests raise for a name that is too long)
    if os.path.lexists(path) and not is_directory:
        return path
    if str(source) in list_presets():
        return list_presets()[str(source)]
    if is_directory:
        raise InputError(f"{source} is a directory, not a config. To continue a run, use `evo resume`.")
    raise InputError(f"{source}: no such file, and {format_unknown_name('preset', source, list_presets())}")


def parse_overrides(assignments: Iterable[str]) -> Overrides:
    """Return the values of `--set key=value` options, parsed as YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: write key=value, such as --set search.mutations=100.")
        overrides[key.strip()] = parse_yaml(value, f"--set {key}")
    return overrides


def _get_config_class(settings: Mapping[str, Any]) -> type[AnyConfig]:
    return StudyConfig if is_study_config(settings) else SearchConfig


def _require_class(config_class: type[ConfigT], config: AnyConfig) -> ConfigT:
    if not isinstance(config, config_class):
        raise InputError(f"This needs a {CONFIG_LABELS[config_class]}, not a {CONFIG_LABELS[type(config)]}.")
    return config


def _validate_settings(
    settings: dict[str, Any], origin: _ConfigOrigin, context: str | None = None
) -> AnyConfig:
    try:
        config = _get_config_class(settings).model_validate(settings, context=context)
        if isinstance(config, SearchConfig) and context != READ_ONLY:
            validate_function_learner(config)
        return config
    except PluginError as error:
        raise InputError(str(error)) from error
    except (Exception, SystemExit) as error:
        if find_plugin_line(error):
            raise InputError(format_error(error)) from error
        if isinstance(error, SettingError):
            raise InputError(f"{origin.format_location(tuple(map(str, error.path)))}: {error}") from None
        if not isinstance(error, ValidationError):
            raise
        errors = format_validation_errors(error)[:MAX_REPORTED_ERRORS]
    raise InputError("\n".join(f"{origin.format_location(path)}: {message}" for path, message in errors))


def _read_file(path: Path, max_bytes: int, label: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"{label}: {getattr(error, 'strerror', error)}.") from None
    if len(content) > max_bytes:
        raise InputError(f"{label}: this file may have at most {max_bytes:,} bytes.")
    return content


def _read_plugin(name: object, directory: Path, label: str, check_config: Callable[[Plugin], None]) -> Plugin:
    if not isinstance(name, str | os.PathLike):
        raise InputError(f"{label}: must be the path of one Python file, such as my_problem.py.")
    path = directory / expand_home(name)
    content = _read_file(path, MAX_PLUGIN_BYTES, f"{label}: {path}")
    try:
        plugin = Plugin(file=path.name, text=importlib.util.decode_source(content))
    except (SyntaxError, UnicodeError):
        raise InputError(f"{label}: {path} is not UTF-8 text. Save it as UTF-8.") from None
    return attach_files(plugin, path.parent, check_config)


def _read_recording(name: object, directory: Path, label: str) -> RecordedTeacherConfig:
    if not isinstance(name, str | os.PathLike):
        raise InputError(
            f"{label}: must be the settings of a simulated teacher, or a directory that `evo teach` made."
        )
    return read_recording(directory / expand_home(name))
