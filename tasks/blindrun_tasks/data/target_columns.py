"""Finding each track's columns in a table of predictions or corrections, for a task with targets other than a class.

Every check here depends on the file and task.yaml alone, never on the truth.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.data.prediction_scores import SCORE_WORDS
from blindrun_tasks.data.target_cells import LabelIndex, get_cells
from blindrun_tasks.data.tracks import select_track_tables
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, split_name
from blindrun_tasks.spec import TaskSpec, TrackSpec

_PREDICTION_WORDS = frozenset({"pred", "preds", "predicted", "prediction", "predictions", "hat", "yhat", "output"})
_OTHER_WORDS = frozenset({"text", "gold", "true", "truth", "time", "fold", "unnamed", "index"})


class TrackColumns(NamedTuple):
    """One track's part of a table."""

    table: Table
    keys: list[str]  # the `column_keys` of `parse_targets`
    is_shared: bool  # the rows also serve other tracks


def build_target_schema(spec: TaskSpec, names: Sequence[str], other_keys: Sequence[str] = ()) -> TableSchema:
    """Return the schema with the id, the track, `other_keys`, and each column that could hold a track's targets.

    `names` are further names for a target of any kind, such as `prediction`.
    """
    fixed_keys = ["track", *other_keys]
    keys = [name for track in spec.tracks for name in (track.name, *_list_names(spec, track, names))]
    fields = {track.kind_declaration.target.field for track in spec.tracks}
    columns = [
        Column("id", ("id", spec.id_column), fallback_pattern="* id"),
        *(Column(key, required=False) for key in fixed_keys),
        *(
            Column(key, required=False, allows_lists=True)
            for key in dict.fromkeys([*keys, "score"])
            if key not in ("id", *fixed_keys)
        ),
    ]
    headerless_keys = ("id", *fields) if len(fields) == 1 else ()
    return TableSchema(
        columns, headerless_keys=headerless_keys, select_extra=partial(_select_extra_columns, spec), min_column_count=2
    )


def find_track_columns(
    spec: TaskSpec, table: Table, names: Sequence[str], track: str | None = None
) -> dict[str, TrackColumns]:
    """Return the rows and the columns of each track that `table` covers, or of `track` alone.

    A row names its track, or else it serves each track that has a column of its own.
    """
    if len(spec.tracks) > 1 and not any(table.columns.get("track", ())):
        tracks = [spec.get_track(track)] if track else spec.tracks
        keys = {track_spec.name: _find_shared_keys(spec, table, track_spec) for track_spec in tracks}
        for track_spec in tracks:
            _reject_competing_column(table, keys[track_spec.name])
        if columns := {name: TrackColumns(table, keys[name], True) for name in keys if keys[name]}:
            return columns
    return {
        name: TrackColumns(rows, _find_keys(spec, rows, spec.get_track(name), names), False)
        for name, rows in select_track_tables(spec, table, track).items()
    }


def _list_predicted_names(stem: str) -> list[str]:
    return [f"{stem} pred", f"pred {stem}", f"{stem} predicted", f"predicted {stem}"]


def _list_names(spec: TaskSpec, track: TrackSpec, names: Sequence[str]) -> list[str]:
    target = track.kind_declaration.target
    predicted_names = [name for stem in (target.field, track.name) for name in _list_predicted_names(stem)]
    return [target.field, *target.names, *predicted_names, spec.label_column, "label", *names]


def _select_extra_columns(spec: TaskSpec, names: Sequence[str]) -> list[str]:
    indices = [LabelIndex(track.labels) for track in spec.tracks if track.labels]
    return [
        name
        for name in names
        if (len(names) == 1 and _OTHER_WORDS.isdisjoint(split_name(name)))
        or not (_PREDICTION_WORDS | SCORE_WORDS).isdisjoint(split_name(name))
        or any(index.find_column_label(name) for index in indices)
    ]


def _find_label_keys(table: Table, track: TrackSpec) -> list[str]:
    """Return the keys of the columns for single labels, if they suffice for a target of `track`."""
    target, index = track.kind_declaration.target, LabelIndex(track.labels)
    if not target.has_label_columns:
        return []
    keys_by_name = {name: key for key, name in table.header_names.items() if key not in ("id", "track")}
    labels = {key: label for name, key in keys_by_name.items() if (label := index.find_column_label(name))}
    required_count = 1 if target.is_distribution and len(track.labels) == 2 else len(track.labels)
    is_complete = len(set(labels.values())) >= required_count
    return list(labels) if is_complete and any(_is_filled(table, key) for key in labels) else []


def _find_shared_keys(spec: TaskSpec, table: Table, track: TrackSpec) -> list[str]:
    """Return the keys of the columns of `table` that can be for no other track than `track`."""
    others = [other for other in spec.tracks if other is not track]
    label_keys, field = _find_label_keys(table, track), track.kind_declaration.target.field
    label_names = {table.header_names[key] for key in label_keys}
    if track.name in table.columns.keys() - {"id", "track"} and table.header_names.get(track.name) not in label_names:
        return [track.name]
    if field in table.columns and all(field not in (o.name, o.kind_declaration.target.field) for o in others):
        return [field]
    is_claimed = any(not set(label_keys).isdisjoint(_find_label_keys(table, other)) for other in others)
    return [] if is_claimed else label_keys


def _reject_competing_column(table: Table, keys: list[str]) -> None:
    """Raise InputError if one of the columns `keys`, such as `rude`, differs from a column such as `rude_pred`."""
    keys_by_words = {tuple(split_name(table.header_names[key])): key for key in keys}
    for other_key, name in table.header_names.items():
        key = keys_by_words.get(tuple(word for word in split_name(name) if word not in _PREDICTION_WORDS))
        if key and get_cells(table, key) != get_cells(table, other_key):
            raise InputError(
                f"{quote_value(table.name)} has two columns for one track, and they differ: it could be "
                f"{quote_value(table.header_names[key])} or {quote_value(name)}. Keep one, under the first name."
            )


def _find_keys(spec: TaskSpec, table: Table, track: TrackSpec, names: Sequence[str]) -> list[str]:
    """Return the keys of the columns with the targets of `track`. Raise InputError if there are none, or several."""
    target, label_keys = track.kind_declaration.target, _find_label_keys(table, track)
    excluded_names = {table.header_names.get(key, key) for key in ("id", "track", *label_keys)}

    def select_keys(keys: Sequence[str]) -> list[str]:
        present = {table.header_names.get(key, key): key for key in reversed(keys) if key in table.columns}
        return [key for name, key in reversed(present.items()) if name not in excluded_names and _is_filled(table, key)]

    # Probabilities beside labels are no second prediction, but beside a number or a distribution they are.
    ignored_words = SCORE_WORDS if target.allows_labels and not target.is_distribution else frozenset()
    prediction_keys = [
        key
        for key, name in table.header_names.items()
        if not _PREDICTION_WORDS.isdisjoint(words := split_name(name)) and ignored_words.isdisjoint(words)
    ]
    if own_keys := select_keys([target.field, track.name]):
        options = [[key] for key in select_keys([*own_keys, *prediction_keys])]
    else:
        keys = select_keys([*_list_names(spec, track, names), *prediction_keys])
        if target.is_distribution and (label_keys or {"soft label", "probabilities", "probs", "scores"} & set(keys)):
            keys = [key for key in keys if key != "label"]  # the most probable label, beside the distribution
        elif target.is_distribution and keys and _has_only_labels(table, keys[0], track):
            names_by_key = table.header_names.items()  # A confidence beside a label must not be ignored.
            keys = select_keys([*keys, *(key for key, name in names_by_key if SCORE_WORDS & set(split_name(name)))])
        options = [[key] for key in keys] + [label_keys] * bool(label_keys)
    if not options:
        extra_keys = select_keys([key for key in table.columns if key.startswith(EXTRA_PREFIX)])
        if target.field in table.columns:
            return [target.field]  # All its cells are empty, which may mean no labels or no spans.
        if len(extra_keys) == len(table.columns) - 1 == 1 and not target.has_label_columns:
            return extra_keys
        alternative = f", nor one for each of {format_examples(track.labels)}" * target.has_label_columns
        raise InputError(f"{quote_value(table.name)} has no column {quote_value(target.field)}{alternative}.")
    for keys in options[1:]:
        if len(keys) > 1 or get_cells(table, keys[0]) != get_cells(table, options[0][0]):
            first, second = (format_examples([table.header_names[key] for key in each]) for each in (options[0], keys))
            raise InputError(
                f"{quote_value(table.name)} has several columns that could be {quote_value(target.field)}, and they "
                f"differ: it could be {first} or {second}. Keep one, named {quote_value(target.field)}."
            )
    if target.allows_lists and options[0][0].startswith(EXTRA_PREFIX) and _has_nested_cells(table, options[0][0]):
        name = quote_value(table.header_names[options[0][0]])
        raise InputError(
            f"{quote_value(table.name)} has lists or objects in {name}. Name it {quote_value(target.field)}."
        )
    return options[0]


def _has_only_labels(table: Table, key: str, track: TrackSpec) -> bool:
    return all(map(LabelIndex(track.labels).find_label, set(get_cells(table, key))))


def _has_nested_cells(table: Table, key: str) -> bool:
    return "[…]" in table.columns[key]  # the table reader's placeholder in a column without `allows_lists`


def _is_filled(table: Table, key: str) -> bool:
    return any(cell != "" for cell in table.columns[key])
