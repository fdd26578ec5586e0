"""`evo.report`."""

from pathlib import Path

from evo.errors import InputError
from evo.paths import PathName, resolve_output_path
from evo.results.loader import RunPath, open_run
from evo.storage.atomic_files import write_atomically

SIGNATURE = b'<meta name="generator" content="evo report">'
SIGNATURE_SEARCH_BYTES = 200


def report(run: RunPath, *, out: PathName | None = None) -> Path:
    """Write a self-contained HTML report, by default beside the run directory, and return its path.

    That of a mirror is by default in the working directory.
    The run is not modified, and the only file that may be overwritten is an earlier report.
    """
    # Deferred: importing Jinja would slow the startup of every command.
    from evo.reporting.html.page import render_page

    stored_run = open_run(run)
    run_path = Path(stored_run.path.name) if stored_run.is_mirror else stored_run.path
    output_path = _get_default_path(run_path) if out is None else resolve_output_path(out)
    try:
        _check_replaceable(output_path)
        # A directory name need not be valid Unicode.
        page = render_page(stored_run).encode(errors="replace")
        output_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(output_path, page, durable=False)
    except OSError as error:
        raise InputError(f"Cannot write {output_path}: {error.strerror}. Choose another --out.") from None
    return output_path


def _get_default_path(run_directory: Path) -> Path:
    resolved = run_directory.resolve() if run_directory.name in ("", "..") else run_directory
    return resolved.parent / f"{resolved.name}-report.html"


def _check_replaceable(output_path: Path) -> None:
    if not output_path.exists():
        return
    if not output_path.is_file():
        raise InputError(f"{output_path} is not a file. Pass a file name to --out, such as report.html.")
    with output_path.open("rb") as file:
        head = file.read(SIGNATURE_SEARCH_BYTES)
    if head and SIGNATURE not in head:
        raise InputError(
            f"{output_path} exists and is not an evo report. Remove it, or choose another --out."
        )
