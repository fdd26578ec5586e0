"""Writes an export's files to its directory, all or none."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from evo.config.models import RunConfig
from evo.errors import InputError
from evo.export.plugin_files import add_plugin_files
from evo.export.sources import PLUGIN_FILE, Sources

STAGING_DIRECTORY = ".evo-export.partial"


def check_unused(output_directory: Path) -> None:
    with _convert_os_errors(output_directory):
        entries = {path.name for path in output_directory.iterdir()} if output_directory.is_dir() else set()
        if output_directory.is_file() or entries - {STAGING_DIRECTORY}:
            raise InputError(f"{output_directory} is already in use. Choose another --out.")


def write_export(
    output_directory: Path, config: RunConfig, sources: Sources, binary_files: dict[str, bytes]
) -> list[str]:
    """Write `sources`, `binary_files` and the files of `config`'s plug-in, and return their names."""
    files = {name: text.encode() for name, text in sources.files.items()} | binary_files
    if config.plugin and config.plugin.files and PLUGIN_FILE in files:
        files = add_plugin_files(files, config.plugin, sources.notes)
    check_unused(output_directory)
    with _convert_os_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
        _write_atomically(output_directory, files)
    return list(files)


@contextmanager
def _convert_os_errors(output_directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {output_directory}: {error.strerror}. Choose another --out."
        ) from None


def _write_atomically(directory: Path, files: dict[str, bytes]) -> None:
    """Write all of `files` or none. `directory` is kept, since it may be a working directory or a mount.

    A killed process leaves only the staging directory, which the next export replaces.
    """
    staging_directory = directory / STAGING_DIRECTORY
    try:
        shutil.rmtree(staging_directory, ignore_errors=True)
        for name, content in files.items():
            (staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (staging_directory / name).write_bytes(content)
        with ExitStack() as rollback:
            for name in dict.fromkeys(Path(name).parts[0] for name in files):
                if (staging_directory / name).is_dir():
                    rollback.callback(shutil.rmtree, directory / name, ignore_errors=True)
                else:
                    rollback.callback((directory / name).unlink, missing_ok=True)
                (staging_directory / name).replace(directory / name)
            rollback.pop_all()
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
