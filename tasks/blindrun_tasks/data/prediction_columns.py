"""Reading a table of predictions, and rejecting one in which two columns could be the predicted labels.

Every check here depends on the participant's file and task.yaml alone, never on the truth.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.core.normalisation import expand_scientific_notation, normalise_id, normalise_spelling
from blindrun_tasks.data.pipeline_outputs import is_pipeline_output
from blindrun_tasks.data.prediction_layout import METADATA_WORDS, PREDICTION_WORDS, is_log, read_inferred_table
from blindrun_tasks.data.prediction_scores import SCORE_WORDS, allows_abstention, select_score_columns
from blindrun_tasks.data.track_columns import has_track_columns, select_track_columns
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.cells import parse_numbers
from blindrun_tasks.formats.tables.model import split_name
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.statistics.abstention import ABSTENTION_SCORE

PREDICTION_NAMES = ("prediction", "predictions", "predicted", "predicted label", "pred", "pred label", "y pred")
_LABEL_WORDS = frozenset({"label", "labels", "class", "y", "final", "model", "system"})
_MAX_CANDIDATE_COLUMNS = 20
_SAMPLE_ROW_COUNT = 1000
# A column of labels under any other name could be predictions if it agrees with the label column beyond chance.
_MIN_KAPPA = 0.2
_MIN_AGREEMENT_Z_SCORE = 2.5


def read_prediction_table(path: Path, spec: TaskSpec, columns: Sequence[Column], *, max_rows: int) -> Table:
    """Read `columns`, which include `id`, `label` and `score`, and any further column that may hold scores."""
    # Undecodable bytes are harmless here: in an id or a label they are rejected, and no other text is used.
    schema = TableSchema(
        columns,
        headerless_keys=("id", "label", "score"),
        errors="replace",
        max_rows=max_rows,
        max_bytes=spec.limits.output_bytes,
        select_extra=partial(_select_extra_columns, spec),
    )
    if (score_table := _read_score_only_table(path, spec, schema)) is not None:
        return score_table
    label_keys = _get_label_keys(spec)
    is_label = partial(_is_label_cell, label_keys)
    if len(spec.tracks) > 1:  # A table with a column for each track has no column `label`.
        optional_columns = [replace(column, required=column.key == "id") for column in columns]
        table = read_inferred_table(path, replace(schema, columns=optional_columns), "label", is_label)
        if has_track_columns(spec, table):
            return table
    if len(spec.tracks) == 1 or "label" not in table.columns:
        table = read_inferred_table(path, schema, "label", is_label)
    if not table.header_names and "score" in table.columns:
        _check_third_column(table, label_keys)
    for name in _select_candidate_columns(table.extra_columns):
        if _is_competing_column(table, name, label_keys):
            raise InputError(
                f"{quote_value(table.name)} has both labels and predictions, and they differ: the predicted labels "
                f"could be the column {quote_value(table.header_names['label'])} or {quote_value(name)}. Keep one, "
                "named 'label'."
            )
    return table


def read_predicted_labels(path: Path, spec: TaskSpec, columns: Sequence[Column], max_rows: int) -> list[str] | None:
    """Return each row's id and label, sorted, or None if `path` is another kind of file, such as a log."""
    schema = TableSchema(
        columns,
        headerless_keys=("id", "label", "score"),
        errors="replace",
        max_rows=max_rows,
        max_bytes=spec.limits.output_bytes,
    )
    is_label = partial(_is_label_cell, _get_label_keys(spec))
    try:
        table = read_inferred_table(path, schema, "label", is_label)
    except InputError:
        return None
    ids, labels = table.columns["id"], _normalise_label_cells(table.columns["label"])
    if is_log(table) or not (table.header_names or all(map(is_label, set(table.columns["label"])))):
        return None
    return sorted(f"{normalise_id(item_id)}\t{label}" for item_id, label in zip(ids, labels, strict=True))


def _read_score_only_table(path: Path, spec: TaskSpec, schema: TableSchema) -> Table | None:
    """Return a table that has scores and no labels, such as PAN's `id` and `value`, with the labels that they imply.

    Return None for any other table, and unless the task's only track defines the threshold by allowing abstention.
    """
    track = spec.tracks[0]
    if len(spec.tracks) > 1 or track.positive is None or not allows_abstention(track):
        return None
    columns = [
        replace(column, names=("score", "value"), required=True)
        if column.key == "score"
        else replace(column, required=column.key == "id")
        for column in schema.columns
    ]
    try:
        table = read_table(path, replace(schema, columns=columns, headerless_keys=()))
    except InputError:
        return None
    if "label" in table.columns:
        return None
    [negative] = set(track.labels) - {track.positive}
    is_positive = parse_numbers(table.get_cells("score")) > ABSTENTION_SCORE
    table.columns["label"] = [track.positive if flag else negative for flag in is_positive.tolist()]
    return table


def _get_label_keys(spec: TaskSpec) -> set[str]:
    return {normalise_spelling(label) for track in spec.tracks for label in track.labels}


def _is_label_cell(label_keys: set[str], cell: str) -> bool:
    return _normalise_label_cell(cell) in label_keys or is_pipeline_output(cell)


def _select_extra_columns(spec: TaskSpec, names: Sequence[str]) -> list[str]:
    return [*select_track_columns(spec, names), *_select_candidate_columns(names), *select_score_columns(spec, names)]


def _select_candidate_columns(names: Collection[str]) -> list[str]:
    """Return the `names` of columns that could hold predicted labels, the most likely first."""
    words = {name: set(split_name(name)) for name in names}
    candidates = [name for name in names if words[name].isdisjoint(SCORE_WORDS | METADATA_WORDS)]
    return sorted(candidates, key=lambda name: words[name].isdisjoint(PREDICTION_WORDS))[:_MAX_CANDIDATE_COLUMNS]


def _check_third_column(table: Table, label_keys: set[str]) -> None:
    cells = table.columns["score"]
    if _has_only_labels(cells, label_keys) and _normalise_label_cells(cells) != _normalise_label_cells(
        table.columns["label"]
    ):
        raise InputError(
            f"{quote_value(table.name)} has no header, and its second and third columns both hold only labels, which "
            "differ. They could be the true and the predicted label, or the predicted label and its score. "
            "Keep the id and the predicted label, or add the header id, label, score."
        )


def _is_competing_column(table: Table, name: str, label_keys: set[str]) -> bool:
    """Return whether the column `name` could hold the predicted labels and differs from the label column."""
    words, cells = set(split_name(name)), table.extra_columns[name]
    is_named = not words.isdisjoint(PREDICTION_WORDS)
    is_named_exactly = is_named and words <= PREDICTION_WORDS | _LABEL_WORDS
    has_only_labels = _has_only_labels(cells, label_keys)
    if not is_named and not PREDICTION_WORDS.isdisjoint(split_name(table.header_names["label"])):
        return False
    if not (has_only_labels or is_named_exactly or (is_named and 2 <= len(set(cells)) <= len(label_keys))):
        return False
    labels, values = _normalise_label_cells(table.columns["label"]), _normalise_label_cells(cells)
    if labels == values or not any(values):
        return False
    if not has_only_labels:  # Other names for the same labels, such as LABEL_1 beside 1, do not compete.
        return not len(set(zip(labels, values, strict=True))) == len(set(labels)) == len(set(values))
    return is_named or _has_agreement(labels, values)


def _has_only_labels(cells: Sequence[str], label_keys: set[str]) -> bool:
    def is_match(values: set[str]) -> bool:
        return all(value == "" or _normalise_label_cell(value) in label_keys for value in values)

    return is_match(set(cells[:_SAMPLE_ROW_COUNT])) and is_match(values := set(cells)) and values != {""}


def _has_agreement(labels: Sequence[str], values: Sequence[str]) -> bool:
    """Return whether Cohen's kappa between `labels` and `values` is well above 0."""
    row_count, value_counts = len(labels), Counter(values)
    expected = sum(count * value_counts[label] for label, count in Counter(labels).items()) / row_count**2
    observed = sum(label == value for label, value in zip(labels, values, strict=True)) / row_count
    kappa = (observed - expected) / (1 - expected)
    return kappa > _MIN_KAPPA and kappa * math.sqrt(row_count) > _MIN_AGREEMENT_Z_SCORE


def _normalise_label_cells(cells: Sequence[str]) -> list[str]:
    keys = {cell: _normalise_label_cell(cell) for cell in set(cells)}
    return list(map(keys.__getitem__, cells))


def _normalise_label_cell(cell: str | float) -> str:
    return normalise_spelling(expand_scientific_notation(str(cell)))
