"""Long-format tables, written as CSV or converted to pandas."""

import csv
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

from evo.results.score import INTERVAL_KEYS

if TYPE_CHECKING:
    import pandas as pd


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Iterable[dict[str, Any]]
    """Can be iterated only once. Keys that are not in `columns` are ignored."""

    def write_csv(self, file: TextIO, *, row_id: str | None = None) -> None:
        """Write all rows, or only those of `row_id`: a candidate's id or a learner's label."""
        rows = (row for row in self.rows if row_id is None or row_id == row.get("id", row.get("learner")))
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(self.columns)
        writer.writerows([_escape_cell(row[column]) for column in self.columns] for row in rows)

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        columns = list(self.columns)
        frame = pd.DataFrame([[row[column] for column in columns] for row in self.rows], columns=columns)
        # A column that holds only None would otherwise have dtype object.
        return frame.astype({column: float for column in columns if column in ("fitness", *INTERVAL_KEYS)})


def _escape_cell(cell: object) -> object:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, such as `-won - lost`."""
    if not isinstance(cell, str):
        return cell
    # The csv module does not quote a carriage return, after which a spreadsheet would start a new row.
    text = cell.replace("\r", "\n")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
