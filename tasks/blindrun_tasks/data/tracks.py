"""Selecting the predictions for one track, in a task whose tracks evaluate different items of one input."""

import numpy as np

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.core.normalisation import normalise_id
from blindrun_tasks.data.pipeline_outputs import resolve_pipeline_outputs
from blindrun_tasks.data.prediction_layout import has_possible_header
from blindrun_tasks.data.track_columns import has_track_columns, split_track_columns
from blindrun_tasks.data.truth import TrackTruth, Truth, split_by_track
from blindrun_tasks.errors import PredictionError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.spec import TaskSpec


def select_track_tables(spec: TaskSpec, table: Table, track: str | None) -> dict[str, Table]:
    """Return the rows of `table` for each track that it covers, or for `track` alone."""
    tables = split_by_track(spec, table, default=track, option="--track")
    if track is not None and track not in tables:
        raise PredictionError(f"The predictions have no rows for the track {quote_value(track)}.")
    return {track: tables[track]} if track else tables


def select_label_tables(spec: TaskSpec, table: Table, track: str | None) -> dict[str, Table]:
    """Return what `select_track_tables` does for predicted labels, which may have a column for each track."""
    split = split_track_columns if has_track_columns(spec, table) else select_track_tables
    return {
        name: resolve_pipeline_outputs(rows, spec.get_track(name)) for name, rows in split(spec, table, track).items()
    }


def find_track_rows(table: Table, truth: Truth, track: str) -> np.ndarray:
    """Return a mask over the rows of `table`, false for the predictions of items that only other tracks evaluate.

    A system cannot omit those itself: in OLID, knowing that a tweet has a target label reveals that it is offensive.
    """
    track_truth, all_rows = truth.tracks[track], np.ones(len(table.rows), bool)
    if has_possible_header(table) and normalise_id("0") not in _collect_normalised_ids(track_truth):
        all_rows[0] = len(table.rows) == 1
    if len(truth.tracks) == 1 or len(table.rows) == len(track_truth.id_index):
        return all_rows
    other_ids = set().union(
        *(
            _collect_normalised_ids(other_track)
            for other_track in truth.tracks.values()
            if other_track is not track_truth
        )
    ) - _collect_normalised_ids(track_truth)
    is_in_track = np.array([normalise_id(item_id) not in other_ids for item_id in table.columns["id"]])
    return is_in_track & all_rows if (is_in_track & all_rows).any() else all_rows


def _collect_normalised_ids(track: TrackTruth) -> set[str]:
    return {normalise_id(item_id) for item_id in (*track.id_index, *track.source_ids) if item_id}
