"""Reading a corrected copy of the table that a split was prepared from, with that split's reading.yaml."""

from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table, read_table
from blindrun_tasks.formats.writers import write_json_lines
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.generic.table import build_corpus_schema
from blindrun_tasks.sources.pipeline.annotator_rows import average_annotator_rows, can_average_rows
from blindrun_tasks.sources.pipeline.corpus import get_field_key, get_label_key
from blindrun_tasks.sources.pipeline.label_mapping import resolve_labels
from blindrun_tasks.sources.pipeline.readers import build_table_schema
from blindrun_tasks.sources.pipeline.table_corpus import concatenate_tables, read_table_corpus
from blindrun_tasks.sources.pipeline.table_reading import TableReading
from blindrun_tasks.spec import TaskSpec, find_track


def read_source_table(reading: TableReading, path: Path, *, has_texts: bool) -> Table:
    """Return the unresolved rows at `path` that can be test items. Without `has_texts`, it has only ids and labels."""
    options = Options(**dict(reading.options))
    schema = build_corpus_schema(list(reading.tracks.values()), options)
    if not has_texts:
        schema = replace(schema, id=(*schema.id, "id"), group=options.group_column)
        table = read_table(path, build_table_schema(schema, "truth", options))
        return replace(table, columns={"text": [""] * len(table.rows), **table.columns})
    batches = read_table_corpus(path, schema, options, [])
    return batches[-1].table if batches[-1].part == "test" else concatenate_tables([batch.table for batch in batches])


def write_resolved_table(spec: TaskSpec, reading: TableReading, table: Table, path: Path) -> None:
    """Resolve the labels of `table`, and write it to `path` as JSON Lines with a field for each track of `spec`."""
    options = Options(**dict(reading.options))
    subtasks = resolve_labels(list(reading.tracks.values()), [table], options, [], allows_unused_rules=True)
    if can_average_rows(subtasks):
        table = average_annotator_rows(table, subtasks, [])
    label_keys = {}
    for name, subtask in reading.tracks.items():
        if len(spec.tracks) == len(reading.tracks) == 1:
            label_keys[spec.tracks[0].kind_declaration.target.field] = get_label_key(subtask.name)
        elif track := find_track(spec.tracks, name):
            label_keys[track.name] = get_label_key(subtask.name)
    if not label_keys:
        raise InputError(f"The task no longer has the track {format_examples(reading.tracks)} of this table.")
    # Groups are omitted, because `prepare` merges and renames them.
    keys = {name: name for name in ("id", "text")} | {name: get_field_key(name) for name in options.slice_fields}
    columns = {name: table.columns[key] for name, key in (keys | label_keys).items() if key in table.columns}
    rows = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
    write_json_lines(path, (row for row in rows if any(row.get(name) for name in label_keys)))
