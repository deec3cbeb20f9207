"""Scoring a task in which some track's target is not a class. Each track goes to the module of its own kind."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.normalisation import find_duplicates
from blindrun_tasks.data.pipeline_outputs import resolve_pipeline_outputs
from blindrun_tasks.data.prediction_columns import PREDICTION_NAMES
from blindrun_tasks.data.prediction_layout import is_log, is_number, read_inferred_table
from blindrun_tasks.data.prediction_scores import read_scores
from blindrun_tasks.data.predictions import align_rows, find_table
from blindrun_tasks.data.results import TrackScore
from blindrun_tasks.data.target_cells import SEPARATORS, LabelIndex, get_cells
from blindrun_tasks.data.target_columns import TrackColumns, build_target_schema, find_track_columns
from blindrun_tasks.data.tracks import find_track_rows
from blindrun_tasks.data.truth import TrackTruth, Truth, encode_labels
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.formats.tables import TableSchema
from blindrun_tasks.kinds import classification, load_target_kind
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.validation.items import check_data

__all__ = ["check_data", "check_format", "score_predictions"]


def check_format(spec: TaskSpec, predictions: Path, track: str | None) -> None:
    for name, columns in _read_predictions(spec, predictions, classification.UNKNOWN_ITEM_COUNT, track).items():
        track_spec = spec.get_track(name)
        with _prefix_errors(spec, name):
            if duplicates := find_duplicates(columns.table.get_required_cells("id")):
                problem = f"{format_count(len(duplicates), 'repeated id')} ({format_examples(duplicates)})"
                raise PredictionError(f"The predictions have {problem}. Give each item of the input exactly one row.")
            if columns.is_shared:  # Whether an empty cell's item is in the track depends on the truth.
                columns = _select_rows(
                    columns, np.array([bool(cell) for cell in get_cells(columns.table, columns.keys[0])])
                )
            if track_spec.kind_declaration.target.is_class:
                _parse_classes(spec, track_spec, columns)
            else:
                load_target_kind(track_spec.kind).parse_predictions(columns.table, columns.keys, track_spec)


def score_predictions(truth: Truth, predictions: Path, track: str | None) -> list[TrackScore]:
    item_count = sum(len(track_truth.id_index) for track_truth in truth.tracks.values())
    columns_by_track = _read_predictions(truth.spec, predictions, item_count, track)
    scores = []
    # Rows that serve several tracks may have a column for one that this split lacks.
    names = [name for name, columns in columns_by_track.items() if name in truth.tracks or not columns.is_shared]
    for name in names or columns_by_track:
        track_truth, columns = truth.get_track(name), columns_by_track[name]
        with _prefix_errors(truth.spec, name):
            columns = _select_rows(columns, find_track_rows(columns.table, truth, name))
            scores.append(_score_track(truth.spec, track_truth, columns))
    return scores


def _score_track(spec: TaskSpec, truth: TrackTruth, columns: TrackColumns) -> TrackScore:
    if truth.spec.kind_declaration.target.is_class:
        labels, scores = _parse_classes(spec, truth.spec, columns)
        rows = align_rows(columns.table, truth)
        return classification.score_track(truth, classification.order_predictions(truth, labels, scores, rows))
    module = load_target_kind(truth.spec.kind)
    targets = module.parse_predictions(columns.table, columns.keys, truth.spec)
    return module.score_track(truth, list(map(targets.__getitem__, align_rows(columns.table, truth).tolist())))


def _parse_classes(spec: TaskSpec, track: TrackSpec, columns: TrackColumns) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the predicted class of each row, and the positive class's scores if they can be for no other track."""
    table = resolve_pipeline_outputs(columns.table, track, columns.keys[0])
    labels = encode_labels(table, track, columns.keys[0])
    if columns.is_shared and not track.declared_metrics[0].needs_scores:
        has_rival = any(
            other.name == "score" or (other.kind == track.kind and other.name != track.name) for other in spec.tracks
        )
        if has_rival or "score" not in table.columns:
            return labels, None
    return labels, read_scores(table, track, labels, np.ones(len(labels), bool))


def _select_rows(columns: TrackColumns, mask: np.ndarray) -> TrackColumns:
    return columns if mask.all() else columns._replace(table=columns.table.select_rows(np.flatnonzero(mask).tolist()))


def _read_predictions(spec: TaskSpec, predictions: Path, item_count: int, track: str | None) -> dict[str, TrackColumns]:
    # Undecodable bytes are harmless here: in an id or a target they are rejected, and no other text is used.
    schema = replace(
        build_target_schema(spec, PREDICTION_NAMES),
        errors="replace",
        max_rows=2 * item_count + 100_000,
        max_bytes=spec.limits.output_bytes,
    )
    path = find_table(predictions, partial(_summarise_file, spec, schema, track))
    if path.stat().st_size > spec.limits.output_bytes:
        raise PredictionError(f"The predictions are larger than this task's limit of {spec.limits.output_mb:,} MB.")
    return _read_track_columns(spec, schema, track, path)


def _read_track_columns(spec: TaskSpec, schema: TableSchema, track: str | None, path: Path) -> dict[str, TrackColumns]:
    track_spec = spec.get_track(track)
    # Without `track`, a column that has no name could be for any of several tracks.
    is_target = (
        partial(_is_target_cell, track_spec, LabelIndex(track_spec.labels))
        if track or schema.headerless_keys
        else lambda _: False
    )
    table = read_inferred_table(path, schema, track_spec.kind_declaration.target.field, is_target)
    return find_track_columns(spec, table, PREDICTION_NAMES, track)


def _is_target_cell(track: TrackSpec, labels: LabelIndex, cell: str) -> bool:
    """Return whether `cell` has the form of a prediction for `track`. The kind's parser checks it in full."""
    target, cell = track.kind_declaration.target, cell.strip()
    if target.allows_lists and (not cell or cell.startswith(("[", "{", "(", "set("))):
        return True
    if not target.allows_labels or (target.is_distribution and is_number(cell)):
        return is_number(cell)
    return labels.find_label(cell) is not None or labels.find_label(re.split(f"[{SEPARATORS}]", cell)[0]) is not None


def _summarise_file(spec: TaskSpec, schema: TableSchema, track: str | None, path: Path) -> list[str] | None:
    """Return each row's id and targets, sorted, or None if `path` is another kind of file, such as a log."""
    try:
        columns = _read_track_columns(spec, schema, track, path)
    except InputError:
        return None
    if any(is_log(table) for table, *_ in columns.values()):
        return None
    return sorted(
        "\t".join(cells)
        for table, keys, _ in columns.values()
        for cells in zip(*(get_cells(table, key) for key in ("id", *keys)), strict=True)
    )


@contextmanager
def _prefix_errors(spec: TaskSpec, track: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise PredictionError(t"Track {track}: {error}" if len(spec.tracks) > 1 else str(error)) from None
