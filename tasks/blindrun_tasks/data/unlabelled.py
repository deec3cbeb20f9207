"""Converting a user's table of texts, which needs no labels, to the input file of a system."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.formats.writers import write_json_lines
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE


def write_unlabelled_items(table_path: Path, input_directory: Path, *, fields: Sequence[str] = ()) -> list[str]:
    """Write the columns id, text and `fields` of the table at `table_path` as items.jsonl. Return warnings.

    Without an id column, the items are numbered from 1. A field without a column is empty. No other column is copied,
    so a system never sees labels.
    """
    optional_columns = [Column(name, required=False) for name in ("id", *fields)]
    table = read_table(table_path, TableSchema([Column("text"), *optional_columns]))
    if "id" in table.columns:
        ids = table.get_required_cells("id")
        counts = Counter(ids)
        duplicates = (index for index, item_id in enumerate(ids) if counts[item_id] > 1)
        table.reject_rows(duplicates, "a repeated id", "Make the ids unique, or remove that column.")
    else:
        ids = [str(number) for number in range(1, len(table.rows) + 1)]
    columns = {"id": ids, "text": table.columns["text"]}
    columns |= {name: [cell.strip() for cell in table.columns.get(name, [""] * len(ids))] for name in fields}
    input_directory.mkdir(parents=True, exist_ok=True)
    rows = zip(*columns.values(), strict=True)
    write_json_lines(input_directory / ITEMS_FILE, (dict(zip(columns, row, strict=True)) for row in rows))
    warnings = list(table.warnings)
    if empty_rows := [row for row, text in zip(table.rows, columns["text"], strict=True) if not text.strip()]:
        warnings.append(
            f"The text is empty in {format_count(len(empty_rows), 'row')} (row {format_examples(empty_rows)})."
        )
    return warnings + [
        f"The table has no column {name!r}, which the task's inputs have, so it is empty in each item."
        for name in fields
        if name not in table.columns
    ]
