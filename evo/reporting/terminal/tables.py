"""The console and table styles that all commands share."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

UNLIMITED_WIDTH = 1_000
CELL_PADDING = 2


def make_console() -> Console:
    """Return a console that never parses names or formulas as markup, and does not wrap piped output."""
    return Console(
        markup=False, highlight=False, emoji=False, width=None if Console().is_terminal else UNLIMITED_WIDTH
    )


def make_number_column(header: str) -> Column:
    return Column(header, justify="right", no_wrap=True)


def make_text_column(header: str) -> Column:
    return Column(header, no_wrap=True)


def make_formula_column(header: str) -> Column:
    """Return a column that wraps in a narrow terminal instead of truncating."""
    return Column(header, overflow="fold")


def make_table(*columns: Column | str) -> Table:
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, CELL_PADDING), header_style="dim"
    )


def split_columns(
    labels: Sequence[str], columns: Mapping[str, Sequence[str]], max_width: int
) -> list[list[str]]:
    """Group the headers of `columns` into tables that fit `max_width`, each after a column of `labels`."""
    groups: list[list[str]] = []
    free_width = 0
    for header, cells in columns.items():
        width = 1 + CELL_PADDING + max(map(len, [header, *cells]))  # 1 for the column separator.
        if width > free_width:
            groups.append([])
            free_width = max_width - CELL_PADDING - max(map(len, labels))
        groups[-1].append(header)
        free_width -= width
    return groups


def print_table(console: Console, table: Table) -> None:
    """Print `table` without trailing whitespace."""
    for segments in console.render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        console.print(line)
