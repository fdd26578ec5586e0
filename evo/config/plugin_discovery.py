"""Finds the files beside a plug-in that it needs: those that it imports, reads or lists, and no others."""

import ast
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from evo.config.file_access import FileObserver, observe_files
from evo.errors import InputError
from evo.paths import HEADER_FILE
from workers.plugin_files import MAX_TOTAL_BYTES, RESERVED_MODULES, encode_content, list_imported_names
from workers.plugins import INCLUDE_VARIABLE, Plugin, PluginError
from workers.provenance import SOURCES

MAX_FILE_COUNT = 2_000
MAX_REPORTED_FILES = 3
CREDENTIAL_NAME = re.compile(
    r"(secrets?|credentials?|passwords?|token|(.*[-_])?(api|access|auth|hf|wandb)[-_]?(keys?|token)|kaggle"
    r"|client[-_]secret.*|service[-_]account.*|id_(rsa|ecdsa|ed25519))(\.\w+)?|.*\.(env|pem|key|p12|pfx)",
    re.IGNORECASE,
)
"""Like a hidden file, a file or directory with such a name is stored only if `EVO_INCLUDE` names it."""
MAIN_CONDITIONS = ("__name__ == '__main__'", "'__main__' == __name__")


def attach_files(plugin: Plugin, directory: Path, check_config: Callable[[Plugin], object]) -> Plugin:
    """Return `plugin` with the files in `directory` that it needs, which `check_config` helps to reveal."""
    directory = directory.resolve()
    names = {path.name.partition(".")[0] for path in directory.glob("*") if path.name != plugin.file}
    if {"__file__", INCLUDE_VARIABLE, *names}.isdisjoint(re.findall(r"\w+", plugin.text)):
        return plugin
    files, original = _FileSet(directory, plugin.file), _OriginalPlugin(**dict(plugin), directory=directory)
    # The stored copy is validated next, which reports the same errors.
    patterns: object = ()
    with (
        observe_files(FileObserver(files.add_if_eligible, files.add_listed_files)),
        suppress(InputError, PluginError),
    ):
        patterns = getattr(original.load(), INCLUDE_VARIABLE, ())
        check_config(original)
    files.add_imported_modules()
    files.add_included_files(patterns)
    files.add_named_files(plugin.text)
    # The stored copy executes next, and repeats the original's registrations.
    warnings.filterwarnings("ignore", ".*Overriding environment .* already in registry")
    return Plugin(file=plugin.file, text=plugin.text, files=files.encode_contents())


class _OriginalPlugin(Plugin):
    """A plug-in that runs in the directory that its author keeps it in."""

    directory: Path

    def prepare_directory(self) -> Path:
        return self.directory


class _FileSet:
    def __init__(self, directory: Path, plugin_file: str) -> None:
        self._directory, self._plugin_file = directory, plugin_file
        self._sizes: dict[Path, int] = {}
        # A virtual environment, or the checkout of evo or another library, may be inside the directory.
        libraries: list[str | Path] = [*sys.path, sys.prefix, sys.base_prefix]
        libraries += SOURCES.root, SOURCES.root.with_name("evo")
        self._library_directories = [
            path for entry in libraries if directory in (path := Path(entry).resolve()).parents
        ]

    def add_if_eligible(self, path: Path) -> None:
        """Add `path` unless it is outside the directory, hidden, a credential, or part of a library."""
        if self._is_eligible(path):
            self._add_file(path)

    def add_listed_files(self, calling_file: Path, entries: Iterator[Path]) -> None:
        """Add what the user's code lists, or its stored copy would silently get a shorter list."""
        if self._is_eligible(calling_file):
            self._add_entries(entries)

    def add_imported_modules(self) -> None:
        roots = [self._directory, *filter(self._is_eligible, map(Path, sys.path))]
        names = set().union(*map(list_imported_names, roots))
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in names and (file := getattr(module, "__file__", None)):
                self.add_if_eligible(Path(file))

    def add_included_files(self, patterns: object) -> None:
        label = f"{self._plugin_file}: {INCLUDE_VARIABLE}"
        if not isinstance(patterns, list | tuple) or not all(isinstance(item, str) for item in patterns):
            raise InputError(f'{label} must be a list of paths, such as ["assets/*.xml"], not {patterns!r}.')
        for pattern in patterns:
            if Path(pattern).is_absolute() or ".." in Path(pattern).parts or not Path(pattern).parts:
                raise InputError(f"{label}: {pattern!r} must be a path inside {self._directory}.")
            if not (matches := list(self._directory.glob(pattern))):
                raise InputError(f"{label}: nothing in {self._directory} matches {pattern!r}.")
            for match in matches:
                # Only its exact name selects a hidden file or a credential.
                if match == self._directory / pattern:
                    self._add_file(match)
                self._add_entries(match.rglob("*") if match.is_dir() else [match])

    def add_named_files(self, plugin_text: str) -> None:
        """Add the modules and files that the sources name, since code inside functions may not have run."""
        self._scan_source(plugin_text, self._directory)
        scanned: set[Path] = set()
        while unscanned := {path for path in self._sizes if path.suffix == ".py"} - scanned:
            scanned |= unscanned
            for path in unscanned:
                self._scan_source(path.read_bytes(), path.parent)

    def encode_contents(self) -> dict[str, str]:
        self._check_limits()
        try:
            return {self._get_name(path): encode_content(path.read_bytes()) for path in sorted(self._sizes)}
        except OSError as error:
            raise InputError(f"{self._plugin_file}: {error.filename}: {error.strerror}.") from None

    def _scan_source(self, source: str | bytes, package_directory: Path) -> None:
        nodes = _list_nodes(source)
        for node in nodes:
            if name := _match_sibling_path(node):
                self.add_if_eligible(Path(os.path.normpath(package_directory / name)))
        for level, parts in _iterate_imports(nodes):
            if level or parts[0] not in RESERVED_MODULES:
                path = Path(os.path.normpath(package_directory / ("../" * (level - 1))))
                path = path if level else self._directory
                for part in parts:
                    path /= part
                    self.add_if_eligible(path / "__init__.py")
                    self.add_if_eligible(path.with_name(f"{part}.py"))

    def _add_entries(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if not self._is_in_run_directory(path):
                self.add_if_eligible(path)

    def _add_file(self, path: Path) -> None:
        if path not in self._sizes and path != self._directory / self._plugin_file and path.is_file():
            self._sizes[path] = path.stat().st_size
            self._check_limits()

    def _check_limits(self) -> None:
        if sum(self._sizes.values()) > MAX_TOTAL_BYTES or len(self._sizes) > MAX_FILE_COUNT:
            largest = sorted(self._sizes, key=lambda path: -self._sizes[path])[:MAX_REPORTED_FILES]
            sizes = ", ".join(f"{self._get_name(path)} ({self._sizes[path]:,} bytes)" for path in largest)
            raise InputError(
                f"{self._plugin_file}: the files that it needs exceed the limit of "
                f"{MAX_TOTAL_BYTES:,} bytes or {MAX_FILE_COUNT:,} files. The largest are {sizes}. "
                f"Move large files out of {self._directory}, to an absolute path that every node can read."
            )

    def _get_name(self, path: Path) -> str:
        return path.relative_to(self._directory).as_posix()

    def _is_eligible(self, path: Path) -> bool:
        if self._directory not in path.parents or any(map(path.is_relative_to, self._library_directories)):
            return False
        parts = path.relative_to(self._directory).parts
        return not any(
            part.startswith(".") or part == "__pycache__" or CREDENTIAL_NAME.fullmatch(part) for part in parts
        )

    def _is_in_run_directory(self, path: Path) -> bool:
        return any(
            (parent / HEADER_FILE).is_file() for parent in path.parents if self._directory in parent.parents
        )


def _list_nodes(source: str | bytes) -> list[ast.AST]:
    """Return the syntax nodes that may run when `source` is imported."""
    try:
        statements = ast.parse(source).body
    except (SyntaxError, ValueError):  # Importing it reports the error.
        return []
    return [node for statement in statements if not is_main_block(statement) for node in ast.walk(statement)]


def _match_sibling_path(node: ast.AST) -> str | None:
    """Return the literal path that `node` appends to the directory of `__file__`, if it does."""
    parts: list[ast.expr] = []
    match node:
        case ast.Call(ast.Attribute(base, "with_name" | "joinpath"), arguments):
            parts = arguments
        case ast.Call(ast.Attribute(_, "join"), [base, *arguments]):
            parts = arguments
        case ast.BinOp(base, ast.Div(), part):
            parts = [part]
    names = [part.value for part in parts if isinstance(part, ast.Constant) and isinstance(part.value, str)]
    if not names or len(names) < len(parts) or "__file__" not in ast.unparse(base):
        return None
    return "/".join([_match_sibling_path(base) or ".", *names])


def _iterate_imports(nodes: Iterable[ast.AST]) -> Iterator[tuple[int, list[str]]]:
    """Yield the relative level and the name parts of each module that `nodes` may import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            yield from ((node.level, [*package, alias.name]) for alias in node.names)


def is_main_block(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and not node.orelse and ast.unparse(node.test) in MAIN_CONDITIONS
