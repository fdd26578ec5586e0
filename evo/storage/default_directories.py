"""The output directories that are used when `--out` is not given: runs/NAME, runs/NAME-2, and so on."""

import itertools
import os
from pathlib import Path

from evo.errors import InputError


def get_run_name(config: object) -> str:
    """Return NAME for a config, which is a path, a preset's name or a mapping."""
    return Path(config).stem if isinstance(config, str | os.PathLike) else "run"


def find_unused_directory(name: str) -> Path:
    paths = (Path("runs", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def create_unused_directory(name: str) -> Path:
    """Create the first unused directory. `mkdir` is atomic, so concurrent callers get different ones."""
    while True:
        path = find_unused_directory(name)
        try:
            path.mkdir(parents=True)
        except OSError as error:
            if not os.path.lexists(path):
                raise InputError(f"Cannot create {path}: {error.strerror}. Choose another --out.") from None
        else:
            return path
