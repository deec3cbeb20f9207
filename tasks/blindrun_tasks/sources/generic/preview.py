"""The preview of a table whose columns are not selected yet: header detection and column guesses."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from blindrun_tasks.core.normalisation import normalise_spelling
from blindrun_tasks.errors import InputError, NestedCellError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.model import MAX_COLUMNS
from blindrun_tasks.formats.tables.raw_reader import read_raw_table
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.class_labels import read_class_names, replace_class_indices
from blindrun_tasks.sources.pipeline.part_files import Shards, open_part_files
from blindrun_tasks.sources.pipeline.positional_columns import has_data_cell, is_headerless, number_columns
from blindrun_tasks.sources.pipeline.readers import validate_encoding
from blindrun_tasks.sources.pipeline.table_corpus import concatenate_tables
from blindrun_tasks.sources.pipeline.text_files import TextFiles

_LABEL_NAMES = ("label", "label_gold", "gold_label", "final_label", "gold")
_KNOWN_COLUMNS = (
    Column("text", ("text", "tweet", "comment", "post", "sentence", "message", "test_case"), fallback_pattern="* text"),
    Column(
        "label",
        (*_LABEL_NAMES, "class", "labels", "task1", "subtask_a", "HS", "category", "spans", "distribution"),
        fallback_pattern="*label*",
    ),
    Column("id", ("id", "nr"), fallback_pattern="* id"),
)
_OTHER_SEPARATOR = re.compile(r"[\t;|]")
_MAX_NAME_LENGTH = 60
_MAX_CLASS_COUNT = 20
_SAMPLE_ROW_COUNT = 10_000
_MAX_ATTEMPTS = 5


@dataclass(frozen=True)
class Preview:
    """A table's column names, first rows and likely columns."""

    columns: list[str]
    rows: list[list[str]]
    guesses: dict[str, str | None]  # a column for each of text, label and id
    row_count: int


@dataclass(frozen=True)
class _HeaderDetectingSchema(TableSchema):
    """A schema that accepts the first row that looks like a header, and reads all its named columns."""

    min_known_names: int = 0
    headers: list[list[str]] = field(default_factory=list)  # the rows accepted so far
    rejected: Sequence[list[str]] = ()

    def is_header(self, row: Sequence[str]) -> bool:
        cells = [cell.strip() for cell in row if cell.strip()]
        return (
            2 <= len(cells) <= len(row) <= MAX_COLUMNS
            and list(row) not in self.rejected
            and all(len(cell) <= _MAX_NAME_LENGTH and not _OTHER_SEPARATOR.search(cell) for cell in cells)
            and sum(bool(column.find_indices(cells)) for column in _KNOWN_COLUMNS) >= self.min_known_names
        )

    def locate_columns(self, file_name: str, header: Sequence[str]) -> dict[str, int]:
        super().locate_columns(file_name, header)
        self.headers.append(list(header))
        return {name.strip(): index for index, name in reversed(list(enumerate(header))) if name.strip()}


def read_preview(path: Path, *, rows: int, encoding: str | None, sheet: str | None, dataset: str | None) -> Preview:
    """Return the preview of the table `path`, or of the training table in that directory or archive."""
    schema = TableSchema([], encoding=validate_encoding(encoding), sheet=sheet)
    with open_part_files(path, Options(dataset=dataset)) as files:
        names, table = _read_shards(files.tables["train"], schema)
        if "train" in files.labels:
            label_names, labels = _read_shards(files.labels["train"], schema)
            _add_label_columns(names, table, label_names, labels)
        class_names = read_class_names(files.tables["train"][0], files.other_files) | table.class_names
        table.columns.update(
            {
                name: replace_class_indices(table.columns[name], class_names[name])
                for name in names
                if name in class_names
            }
        )
        text_files = TextFiles(files.other_files, schema.encoding)
        if (
            text_files
            and not Column("text").find_indices(names)
            and (texts := text_files.read_texts(table, table.columns, "train"))
        ):
            names, table.columns["text"] = [*names, "text"], texts
    sample = {name: table.columns[name][:: len(table.rows) // _SAMPLE_ROW_COUNT + 1] for name in names}
    first_rows = [[table.columns[name][index] for name in names] for index in range(min(rows, len(table.rows)))]
    return Preview(names, first_rows, _guess_columns(sample), len(table.rows))


def _read_shards(shards: Shards, schema: TableSchema) -> tuple[list[str], Table]:
    """Return the column names and all rows of `shards`. Without a header, the columns' names are their positions."""
    headers, tables = zip(*(_read_shard(path, schema) for path in shards), strict=True)
    header, table = headers[0], concatenate_tables(tables)
    return [name for name in dict.fromkeys([*map(str.strip, header), *table.columns]) if name in table.columns], table


def _read_shard(path: Path, schema: TableSchema) -> tuple[list[str], Table]:
    try:
        header, table = _read_all_columns(path, schema)
    except InputError:
        if not is_headerless(path, schema):
            raise
    else:
        if not (has_data_cell(header) and is_headerless(path, schema)):
            return header, table
    raw = number_columns(read_raw_table(path, schema))
    header = raw.header or []
    return header, raw.select_columns(TableSchema([Column(name, allows_lists=True) for name in header]))


def _add_label_columns(names: list[str], table: Table, label_names: list[str], labels: Table) -> None:
    """Add the other columns of `labels` to `names` and `table`, matched by their first common column or by position."""
    key = next((name for name in names if name in label_names), None)
    keys, label_keys = (part.columns[key] if key else range(len(part.rows)) for part in (table, labels))
    for name in [name for name in label_names if name not in names]:
        cells = dict(zip(label_keys, labels.columns[name], strict=True))
        names.append(name)
        table.columns[name] = [cells.get(row_key, "") for row_key in keys]


def _read_all_columns(path: Path, base_schema: TableSchema) -> tuple[list[str], Table]:
    """Return the header and all columns of `path`.

    A title row can look like a header, so if the file cannot be read under one row, the next candidate is tried.
    """
    rejected: list[list[str]] = []
    errors = []
    for min_known_names in (2, *[0] * _MAX_ATTEMPTS):
        layout = _HeaderDetectingSchema(
            [],
            encoding=base_schema.encoding,
            sheet=base_schema.sheet,
            min_known_names=min_known_names,
            rejected=rejected,
        )
        try:
            table = read_table(path, layout)
        except InputError as error:
            has_header = layout.headers and layout.is_header(layout.headers[0])
            if has_header and isinstance(error, NestedCellError):
                return layout.headers[0], _read_nested_columns(path, base_schema, layout.headers[0])
            if has_header and min_known_names:
                raise
            if has_header or not min_known_names:
                errors.append(error)
            rejected += layout.headers[:1] if has_header else []
        else:
            return layout.headers[0], table
    raise errors[0]


def _read_nested_columns(path: Path, base_schema: TableSchema, header: list[str]) -> Table:
    """Read the columns of `header`, with lists and objects as JSON text."""
    columns = [Column(name, required=False, allows_lists=True) for name in header if name.strip()]
    return read_table(path, replace(base_schema, columns=columns))


def _guess_columns(sample: dict[str, list[str]]) -> dict[str, str | None]:
    """Return the likely text, label and id columns of `sample`.

    Names decide first. Otherwise the column with the longest cells is the text, and the one with the fewest classes the
    label.
    """
    guesses: dict[str, str | None] = {}
    for column in _KNOWN_COLUMNS:
        unused_names = [name for name in sample if name not in guesses.values()]
        guesses[column.key] = next((unused_names[index] for index in column.find_indices(unused_names)), None)
    if (id_column := guesses["id"]) and not _is_id_column(sample[id_column]):
        guesses["id"] = None
    cost_functions: dict[str, Callable[[list[str]], int | None]] = {
        "text": lambda cells: -sum(map(len, cells)),
        "label": _count_classes,
    }
    for key, compute_cost in cost_functions.items():
        costs = {name: compute_cost(cells) for name, cells in sample.items() if name not in guesses.values()}
        valid_costs = {name: value for name, value in costs.items() if value is not None}
        guesses[key] = guesses[key] or min(valid_costs, key=valid_costs.__getitem__, default=None)
    return guesses


def _count_classes(cells: list[str]) -> int | None:
    """Return the number of distinct labels in `cells`, or None if it is out of range or many cells are empty."""
    count = len({normalise_spelling(cell) for cell in set(cells) if cell})
    return count if 2 <= count <= _MAX_CLASS_COUNT and cells.count("") <= len(cells) / 10 else None


def _is_id_column(cells: list[str]) -> bool:
    return all(cells) and len(set(cells)) == len(cells)
