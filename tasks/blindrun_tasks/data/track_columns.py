"""Splitting a table of predicted labels that has a column for each track.

Every check here depends on the participant's file and task.yaml alone, never on the truth.
"""

from collections.abc import Sequence

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.normalisation import normalise_spelling
from blindrun_tasks.data.prediction_layout import PREDICTION_WORDS
from blindrun_tasks.data.prediction_scores import SCORE_WORDS
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.formats.tables.cells import has_values
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, split_name
from blindrun_tasks.formats.tables.raw_table import format_value
from blindrun_tasks.spec import TaskSpec, TrackSpec

_FILLER_WORDS = PREDICTION_WORDS | {"label", "class"}
_MISSING_VALUES = frozenset({"", "null", "nan", "na", "none"})


def select_track_columns(spec: TaskSpec, names: Sequence[str]) -> list[str]:
    """Return those of the column `names` that hold one track's labels or scores, as `rude` and `rude_score` do."""
    return [name for name in names if _find_column_tracks(spec, name)] if len(spec.tracks) > 1 else []


def has_track_columns(spec: TaskSpec, table: Table) -> bool:
    """Return whether the tracks of `table` are named by its columns, and not by its rows."""
    names = select_track_columns(spec, list(table.extra_columns))
    return not has_values(table.get_cells("track")) and not all(_is_score_column(spec, name) for name in names)


def split_track_columns(spec: TaskSpec, table: Table, track_name: str | None) -> dict[str, Table]:
    """Return a table of ids, labels and scores for each track that has a column in `table`, or for `track_name`."""
    keys = {name: EXTRA_PREFIX + name for name in select_track_columns(spec, list(table.extra_columns))}
    generic_name = table.header_names.get("label")
    keys |= {generic_name: "label"} if generic_name else {}
    label_names = [name for name in keys if not _is_score_column(spec, name)]
    tables = {}
    for track in [spec.get_track(track_name)] if track_name else spec.tracks:
        names = [name for name in keys if track in _find_column_tracks(spec, name)]
        own_label_names = [name for name in names if name in label_names]
        # A column such as `label` or `prediction` that names no track could be for this one.
        if generic_name and not _find_column_tracks(spec, generic_name) and (own_label_names or track_name):
            own_label_names.append(generic_name)
        if not own_label_names:
            continue
        columns = {"id": table.columns["id"], "label": _require_equal_columns(table, track, own_label_names, keys)}
        if score_names := [name for name in names if name not in label_names]:
            columns["score"] = _require_equal_columns(table, track, score_names, keys)
        elif "score" in table.columns and label_names == own_label_names:
            columns["score"] = table.columns["score"]
        missing_values = _MISSING_VALUES - set(map(normalise_spelling, track.labels))
        rows = [row for row, cell in enumerate(columns["label"]) if cell.strip().lower() not in missing_values]
        if rows:
            header_names = {"id": "id", "label": own_label_names[0]}
            tables[track.name] = Table(table.name, columns, table.rows, header_names=header_names).select_rows(rows)
    if not tables:
        expected_names = format_examples([track_name] if track_name else [track.name for track in spec.tracks])
        raise InputError(f"{quote_value(table.name)} has no column with labels for the track {expected_names}.")
    return tables


def _find_column_tracks(spec: TaskSpec, name: str) -> list[TrackSpec]:
    """Return the track whose name or title the column `name` has, in a list that is empty if there is none."""
    words = split_name(name)
    for ignored_words in (frozenset(), _FILLER_WORDS, _FILLER_WORDS | SCORE_WORDS):
        key = [word for word in words if word not in ignored_words]
        tracks = [track for track in spec.tracks if key and key in (split_name(track.name), split_name(track.title))]
        if tracks:
            return [track for track in tracks if track.name == name] or tracks
    return []


def _is_score_column(spec: TaskSpec, name: str) -> bool:
    track_words = {word for track in _find_column_tracks(spec, name) for word in split_name(track.name)}
    return not SCORE_WORDS.isdisjoint(set(split_name(name)) - track_words)


def _require_equal_columns(table: Table, track: TrackSpec, names: list[str], keys: dict[str, str]) -> list[str]:
    """Return the cells of the columns `names`. Raise InputError if they differ."""
    first, *others = (list(map(format_value, table.columns[keys[name]])) for name in names)
    if any(cells != first for cells in others):
        raise InputError(
            f"{quote_value(table.name)} has several columns that could be for the track {quote_value(track.name)}, "
            f"and they differ: {format_examples(names)}. Keep one."
        )
    return first
