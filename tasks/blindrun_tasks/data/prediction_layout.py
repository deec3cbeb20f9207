"""Finding the ids and the predictions in a table whose header does not name them as documented.

Every decision here depends on the participant's file and task.yaml alone, never on the truth.
"""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.normalisation import parse_number
from blindrun_tasks.data.prediction_scores import SCORE_WORDS
from blindrun_tasks.errors import HeaderError, InputError, NestedCellError
from blindrun_tasks.formats.archives import read_first_bytes
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.cells import Cells
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, HEADER_SEARCH_ROWS, split_name
from blindrun_tasks.formats.tables.raw_reader import read_raw_table
from blindrun_tasks.formats.tables.raw_table import RawTable, format_value, is_id_name, is_numbering

PREDICTION_WORDS = frozenset(
    {"pred", "preds", "predict", "predicted", "prediction", "predictions", "ypred", "hat", "yhat", "guess", "output"}
)
# A column with one of these in its name holds something other than the prediction, whatever its values.
METADATA_WORDS = frozenset(
    {"gold", "true", "truth", "actual", "reference", "expected", "correct", "error", "text", "raw", "time", "fold"}
)
_INDEX_NAME = re.compile(r"\d*|index|level_0|Unnamed: 0|__index_level_0__", re.IGNORECASE)
_COMMENT_HEADER = re.compile(rb"# (\w+ )?\w*id\b", re.IGNORECASE)  # from numpy.savetxt; "#" is no column
_SAMPLE_ROW_COUNT = 1000

type TargetPredicate = Callable[[str], bool]  # whether a cell could be a prediction


def read_inferred_table(path: Path, schema: TableSchema, key: str, is_target: TargetPredicate) -> Table:
    """Read `schema` from `path`, and find its columns `id` and `key` by their content if the header lacks them.

    If `key` is optional in `schema`, it is looked for only if the header names no other column of `schema`.
    """
    try:
        table = read_table(path, schema)
    except HeaderError, NestedCellError:
        if (inferred := _infer_table(path, schema, key, is_target)) is None:
            raise
        return inferred
    if table.header_names:
        keys = [name for name in table.columns if not name.startswith(EXTRA_PREFIX)]
        is_complete = _has_named_target(schema, key, keys, list(table.extra_columns)) and not _COMMENT_HEADER.match(
            read_first_bytes(path)
        )
    else:
        is_complete = _has_default_layout(table, key, is_target)
    return table if is_complete else _infer_table(path, schema, key, is_target) or table


def has_possible_header(table: Table) -> bool:
    """Return whether `table` was read without a header, and starts with `0,1`, which is also pandas's default one."""
    return not table.header_names and [str(table.get_cells(key)[0]) for key in table.columns] == ["0", "1"]


def is_log(table: Table) -> bool:
    """Return whether `table` has no header, and its ids repeat or are mostly words, such as `epoch` or `accuracy`."""
    if table.header_names:
        return False
    ids = table.columns["id"]
    return not (len(set(ids)) == len(ids) > 1 and _is_majority(lambda cell: any(map(str.isdigit, cell)), ids))


def _has_default_layout(table: Table, key: str, is_target: TargetPredicate) -> bool:
    """Return whether `table`, read without a header, starts with data, and has ids and then predictions."""
    first_row = [format_value(table.get_cells(name)[0]).strip() for name in table.columns]
    if (
        not first_row[0]
        or _is_id_header(first_row[0])
        or _is_numbered_header(first_row, [table.get_cells("id"), table.get_cells(key)])
    ):
        return False
    return all(map(is_target, set(table.get_cells(key)[:_SAMPLE_ROW_COUNT])))


def _is_numbered_header(row: list[str], columns: Sequence[Cells]) -> bool:
    """Return whether `row`, the first of `columns`, is pandas's default header.

    `0,1` alone could be the id 0 and its prediction, unless that id follows, or no other prediction is a number.
    """
    if row != list(map(str, range(len(row)))):
        return False
    later_cells = list(columns[1][1:_SAMPLE_ROW_COUNT])
    return len(row) > 2 or "0" in columns[0][1:] or (bool(later_cells) and not any(map(is_number, later_cells)))


def _is_id_header(cell: str) -> bool:
    return (is_id_name(cell) or cell == "index") and not any(map(str.isdigit, cell)) and len(split_name(cell)) <= 3


def _infer_table(path: Path, schema: TableSchema, key: str, is_target: TargetPredicate) -> Table | None:
    """Return the table in `path`, or None if no column holds predictions. Raise InputError if several could."""
    try:
        raw = read_raw_table(path, schema)
    except InputError:
        return None
    raw = _skip_title_rows(raw, schema)
    if raw.header is None and _has_header(raw, schema, is_target):
        raw = raw.promote_first_row()
    header, columns = list(raw.header or [""] * len(raw.columns)), {column.key: column for column in schema.columns}
    matches = {name: column.find_indices(header) for name, column in columns.items()}
    if any(len(indices) > 1 for indices in matches.values()):
        return None
    # Whether a few cells are invalid is for the kind's parser to report.
    targets = {index for index, cells in enumerate(raw.columns) if _is_majority(is_target, cells)}
    free = [index for index in range(len(header)) if [index] not in matches.values()]
    id_indices = matches["id"] or _find_id_columns(raw, header, free, targets)
    free = [i for i in free if i not in id_indices and not (i == 0 and _is_row_numbers(header[i], raw.columns[i]))]
    names = {"id": id_indices}
    matched_keys = [name for name in matches if matches[name]]
    if not _has_named_target(schema, key, matched_keys, [header[index] for index in free]):
        names[key] = _find_target_columns(raw, header, free, targets)
        if not names[key]:
            return None
        _check_default_name(raw, header, names[key][0], schema, key)
        later_indices = [index for index in free if index > names[key][0] and not header[index].strip("0123456789")]
        if "score" in columns and not matches["score"]:
            names["score"] = [index for index in later_indices if _is_majority(is_number, raw.columns[index])]
    _check_id_column(raw, header, id_indices)
    indices = {name: _require_single_column(raw, header, names[name], name) for name in names if names[name]}
    new_names = {index: _get_preferred_name(columns[name]) for name, index in indices.items()}
    table = replace(raw, header=[new_names.get(index, name) for index, name in enumerate(header)]).select_columns(
        schema
    )
    if key in indices and not PREDICTION_WORDS.isdisjoint(split_name(header[indices[key]])):
        table.header_names[key] = header[indices[key]]
    return table


def _has_named_target(schema: TableSchema, key: str, matched_keys: list[str], other_names: list[str]) -> bool:
    """Return whether a header names the predictions: as `key`, or as another column if `key` is optional."""
    if key in matched_keys or next(column for column in schema.columns if column.key == key).required:
        return key in matched_keys
    other_names = [name for name in other_names if name]
    has_extra_column = other_names not in (["0"], ["1"]) and _has_extra_column(schema, other_names)
    return has_extra_column or not {"id", "track"}.issuperset(matched_keys)


def _has_extra_column(schema: TableSchema, names: list[str]) -> bool:
    """Return whether `schema` selects one of `names` for its name, and not for being the only other column."""
    return schema.select_extra is not None and any(schema.select_extra([*names, ""]))


def _check_default_name(raw: RawTable, header: list[str], index: int, schema: TableSchema, key: str) -> None:
    """Raise InputError if the column `index` has fractions under a number that is also one of the task's labels."""
    name = header[index]
    has_fractions = any(0 < parse_number(cell) < 1 for cell in raw.columns[index][:_SAMPLE_ROW_COUNT])
    if name == "0" and has_fractions and _has_extra_column(schema, [name]):
        raise InputError(
            f"The column '0' of {quote_value(raw.name)} could be the probability of the label '0', or have pandas's "
            f"default name. Name it {quote_value(key)} if it is the positive class's, or else 'prob_0'."
        )


def _get_preferred_name(column: Column) -> str:
    return (*column.names, column.key)[0]


def _skip_title_rows(raw: RawTable, schema: TableSchema) -> RawTable:
    """Return `raw` from the row that names a column of `schema`, if only rows that are partly empty precede it."""
    rows = zip(*(cells[:HEADER_SEARCH_ROWS] for cells in raw.columns), strict=True) if raw.header is None else ()
    for index, row in enumerate(rows):
        if all(row[1:]) and any(column.find_indices(row) for column in schema.columns):
            return replace(raw, columns=[cells[index:] for cells in raw.columns], rows=raw.rows[index:])
        if all(row):
            break
    return raw


def _has_header(raw: RawTable, schema: TableSchema, is_target: TargetPredicate) -> bool:
    row = raw.first_row
    if not row[0] or _is_id_header(row[0]) or any(column.find_indices(row) for column in schema.columns):
        return True
    if row == list(map(str, range(len(row)))):
        return _is_numbered_header(row, raw.columns) or not is_target(row[-1])
    return not any(map(is_target, row)) and (row[0] == "Unnamed: 0" or not any(map(str.isdigit, row[0])))


def _is_majority(predicate: TargetPredicate, cells: Sequence[str]) -> bool:
    sample = [cell for cell in cells[:_SAMPLE_ROW_COUNT] if cell != ""]
    return 2 * sum(map(predicate, sample)) > len(sample)


def is_number(cell: str) -> bool:
    return not math.isnan(parse_number(cell))


def _is_row_numbers(name: str, cells: Sequence[str]) -> bool:
    return bool(_INDEX_NAME.fullmatch(name)) and (is_numbering(cells) or is_numbering(cells, 1))


def _find_id_columns(raw: RawTable, header: list[str], indices: list[int], targets: set[int]) -> list[int]:
    """Return those of `indices` whose columns could be the ids. Row numbers count only if no other column does."""
    if named := [index for index in indices if is_id_name(header[index])]:
        return named if len(named) == 1 else [index for index in named if _is_distinct(raw.columns[index])] or named

    def is_id(cell: str) -> bool:
        return " " not in cell.strip() and (not is_number(cell) or parse_number(cell).is_integer())

    candidates = [
        index
        for index in indices
        if not (index in targets and index == len(header) - 1)
        and (METADATA_WORDS | SCORE_WORDS | PREDICTION_WORDS).isdisjoint(split_name(header[index]))
        and all(map(is_id, raw.columns[index][:_SAMPLE_ROW_COUNT]))
        and 2 * len(set(raw.columns[index])) > len(raw.rows)
    ]
    return [index for index in candidates if not _is_row_numbers(header[index], raw.columns[index])] or candidates[-1:]


def _is_distinct(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells)


def _find_target_columns(raw: RawTable, header: list[str], indices: list[int], targets: set[int]) -> list[int]:
    """Return those of `indices` whose columns could be the predictions, without exact copies."""
    words = {index: set(split_name(header[index])) for index in indices}
    candidates = [
        index for index in indices if index in targets and words[index].isdisjoint(METADATA_WORDS | SCORE_WORDS)
    ]
    candidates = [index for index in candidates if words[index] & PREDICTION_WORDS] or candidates
    return list({tuple(raw.columns[index]): index for index in reversed(candidates)}.values())[::-1]


def _check_id_column(raw: RawTable, header: list[str], indices: list[int]) -> None:
    if not indices:
        raise InputError(
            f"{quote_value(raw.name)} has predictions without ids, and its rows are not matched by position. "
            "Add a column 'id' with each item's id from the input."
        )
    index = _require_single_column(raw, header, indices, "id")
    # Of two columns without names, the first is the id by definition.
    is_default_layout = raw.header in (None, ["0", "1"]) and len(header) == 2
    if not is_default_layout and _is_row_numbers(header[index], raw.columns[index]):
        raise InputError(
            f"{quote_value(raw.name)} has no column 'id', and its index counts the rows. Those numbers could "
            "be the rows' positions or the items' ids. Add a column 'id' with each item's id from the input."
        )


def _require_single_column(raw: RawTable, header: list[str], indices: list[int], key: str) -> int:
    if len(indices) > 1:
        names = format_examples([header[index] or f"column {index + 1}" for index in indices])
        raise InputError(
            f"{quote_value(raw.name)} has several columns that could be {quote_value(key)}: {names}. "
            f"Name the right one {quote_value(key)} in a header."
        )
    return indices[0]
