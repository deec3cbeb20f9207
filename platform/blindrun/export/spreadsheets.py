"""CSV encoding that prevents formula injection in a spreadsheet program."""

import csv
import io
from collections.abc import Iterable, Sequence

from blindrun_tasks.core.formatting import escape_formula


def encode_csv(rows: Iterable[Sequence[object]]) -> bytes:
    """Return `rows` as CSV with formulas escaped. The byte order mark makes Excel detect UTF-8."""
    table = io.StringIO()
    csv.writer(table, quoting=csv.QUOTE_NONNUMERIC).writerows([escape_formula(cell) for cell in row] for row in rows)
    return table.getvalue().encode("utf-8-sig")
