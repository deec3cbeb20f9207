"""Reading the two inputs of a truth revision: the corrected files, and the stored records of the split."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.data.correction_rows import SplitItems
from blindrun_tasks.data.target_columns import TrackColumns, build_target_schema, find_track_columns
from blindrun_tasks.data.truth import encode_labels, get_target_columns, split_by_track
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.pan import SEPARATOR, read_pan_truth
from blindrun_tasks.formats.tables import Column, Table, TableSchema, has_table_suffix, read_table
from blindrun_tasks.formats.tables.json_lines import iter_json_chunks
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.kinds import load_target_kind
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.spec.bundle_layout import TRUTH_FILE

_PAN_LINE = re.compile(rf"[^\n,;\t{{]+{SEPARATOR}")
_TRUTH_NAMES = ("gold", "truth")

Record = dict[str, Any]


def read_corrections(spec: TaskSpec, files: list[Path], items: SplitItems) -> dict[str, TrackColumns]:
    """Return the rows and the target's columns of each track that the table among `files` covers."""
    if not all(track.kind_declaration.target.is_class for track in spec.tracks):
        schema = build_target_schema(spec, _TRUTH_NAMES, list_metadata_fields(spec))
        return find_track_columns(spec, items.read_rows(_find_corrections(files), schema), _TRUTH_NAMES)
    try:
        tables = split_by_track(spec, _read_corrected_classes(spec, files, items))
    except InputError:
        if len(spec.tracks) == 1 or not (columns := _read_track_columns(spec, files, items)):
            raise
        return columns
    return {name: TrackColumns(table, ["label"], False) for name, table in tables.items()}


def _read_corrected_classes(spec: TaskSpec, files: list[Path], items: SplitItems) -> Table:
    if pan_tables := [read_pan_truth(file) for file in files if _is_pan_truth(file)]:
        columns = {key: [cell for table in pan_tables for cell in table.columns[key]] for key in ("id", "label")}
        return Table(pan_tables[0].name, columns, [row for table in pan_tables for row in table.rows])
    label_column = Column("label", ("label", spec.label_column, *_TRUTH_NAMES, "labels", "class"))
    expected_columns = [*_list_item_columns(spec), label_column, Column("track", required=len(spec.tracks) > 1)]
    return items.read_rows(_find_corrections(files), TableSchema(expected_columns, headerless_keys=("id", "label")))


def _read_track_columns(spec: TaskSpec, files: list[Path], items: SplitItems) -> dict[str, TrackColumns]:
    """Return the tracks that have their own column of classes in the table among `files`, named as they are."""
    keys = {track.name: f"label {track.name}" for track in spec.tracks}
    columns = [Column(keys[track.name], (track.name, track.title), required=False) for track in spec.tracks]
    items.notices.clear()
    table = items.read_rows(
        _find_corrections(files), TableSchema([*_list_item_columns(spec), *columns], min_column_count=2)
    )
    return {name: TrackColumns(table, [key], True) for name, key in keys.items() if key in table.columns}


def _list_item_columns(spec: TaskSpec) -> list[Column]:
    """Return the id column, and the optional columns of groups and slices."""
    id_column = Column("id", ("id", spec.id_column), fallback_pattern="* id")
    return [id_column, *(Column(key, required=False) for key in list_metadata_fields(spec))]


def _find_corrections(files: list[Path]) -> Path:
    tables = files if len(files) == 1 else [file for file in files if has_table_suffix(file)]
    tables = [file for file in tables if file.stem.lower() == "truth"] or tables
    if len(tables) != 1:
        raise InputError(
            f"Expected one table of ids and labels; got {format_examples([file.name for file in tables]) or 'none'}."
        )
    return tables[0]


def _is_pan_truth(path: Path) -> bool:
    with open_text(path, errors="replace") as file:
        return _PAN_LINE.match(file.read(4096).lstrip()) is not None


def read_records(spec: TaskSpec, split_dir: Path) -> dict[str, list[Record]]:
    """Return the records of the truth in `split_dir`, by track."""
    optional = (Column(key, required=False) for key in ("track", *list_metadata_fields(spec), "source_id"))
    path, columns = split_dir / TRUTH_FILE, [Column("id"), *get_target_columns(spec), *optional]
    table, other_fields = read_table(path, TableSchema(columns)), _read_other_fields(path, columns)
    records = {}
    for name, rows in split_by_track(spec, table).items():
        track = spec.get_track(name)
        target = track.kind_declaration.target
        foreign_keys = {column.key for column in get_target_columns(spec)} - {target.field}
        cells: dict[str, Any] = {key: rows.columns[key] for key in rows.columns if key not in foreign_keys}
        if not target.is_class:
            cells[target.field] = parse_targets(rows, [target.field], track)
        records[name] = [
            dict(zip(cells, values, strict=True)) | other_fields.get(line_number, {})
            for line_number, *values in zip(rows.rows, *cells.values(), strict=True)
        ]
    return records


def _read_other_fields(path: Path, columns: list[Column]) -> dict[int, Record]:
    """Return the fields outside `columns`, by line number. A later slice may use them. Only JSON Lines has any."""
    records: dict[int, Record] = {}
    with open_text(path) as file, suppress(InputError):
        for line_numbers, objects in iter_json_chunks(path.name, file):
            records |= zip(line_numbers, objects, strict=True)
    names = sorted(set().union(*records.values()))
    known_fields = {names[index] for column in columns for index in column.find_indices(names)}
    return {
        line_number: {key: record[key] for key in record if key not in known_fields}
        for line_number, record in records.items()
    }


def list_metadata_fields(spec: TaskSpec) -> list[str]:
    """Return the names of the group field and the slice fields."""
    return list(dict.fromkeys(["group", *(name for fields in spec.slice_fields for name in fields)]))


def parse_targets(table: Table, keys: list[str], track: TrackSpec) -> list[Any]:
    """Return the JSON value of the target of `track` in each row, from the columns `keys`."""
    if track.kind_declaration.target.is_class:
        return [track.labels[index] for index in encode_labels(table, track, keys[0]).tolist()]
    return load_target_kind(track.kind).parse_targets(table, keys, labels=track.labels, positive=track.positive)
