"""A further test set of an existing task, which is read and validated together with the task's training data."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.data.truth import split_by_track
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.formats.writers import write_json_lines
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.generic.label_columns import match_task_tracks
from blindrun_tasks.sources.generic.table import import_table
from blindrun_tasks.sources.pipeline.corpus import Subtask
from blindrun_tasks.spec import TaskSpec, TrackSpec

TRAINING_TABLE = "training-data.jsonl"


def prepare_test_table(
    spec: TaskSpec, train_dir: Path, path: Path, output: Path, options: Options
) -> PreparationReport:
    """Write a bundle whose test set is the table at `path`, with the kinds of `spec` and the data in `train_dir`."""
    training_path = train_dir / "train.jsonl"
    if (
        not spec.kind_declaration.is_prepared_from_table
        or not training_path.is_file()
        or not training_path.stat().st_size
    ):
        raise InputError("This task's test sets cannot be made from a table. Use the format that it was made from.")
    pairs = match_task_tracks(options.label_columns, spec)
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        table_path = Path(directory, TRAINING_TABLE)
        write_json_lines(table_path, _read_training_rows(spec, training_path, pairs, options))
        subtasks = [subtask for subtask, _ in pairs]
        return import_table(table_path, output, replace(options, test=path), subtasks, spec.kind)


def _read_training_rows(
    spec: TaskSpec, path: Path, pairs: list[tuple[Subtask, TrackSpec]], options: Options
) -> list[dict[str, str]]:
    """Return the items in `path` with the test set's column names from `options`, and one column for each subtask."""
    fields = dict.fromkeys(track.kind_declaration.target.field for _, track in pairs)
    columns = [Column("id"), Column("text"), Column("track", required=False)]
    columns += [Column(field, required=False, allows_lists=True) for field in fields]
    tracks = split_by_track(spec, read_table(path, TableSchema(columns)))
    defaults = dict.fromkeys(options.context_columns, "") | {subtask.name: "NULL" for subtask, _ in pairs}
    rows: dict[str, dict[str, str]] = defaultdict(defaults.copy)
    for subtask, track in pairs:
        if track.name not in tracks:
            raise InputError(
                f"The track {quote_value(track.name)} has no training data. These have: {format_examples(tracks, 50)}."
            )
        cells = tracks[track.name].columns
        for id_, text, target in zip(
            cells["id"], cells["text"], cells[track.kind_declaration.target.field], strict=True
        ):
            id_cells = {name: id_ for name in [options.id_column] if name}
            group_cells = {name: f"training item {id_}" for name in [options.group_column] if name}
            rows[id_] |= group_cells | id_cells | {options.text_column: text, subtask.name: target}
    return list(rows.values())
