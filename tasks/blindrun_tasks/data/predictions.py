"""Finding a run's predictions file, and aligning its rows with the ground truth. Shared by the task kinds."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from itertools import repeat
from pathlib import Path

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.normalisation import ROUNDED_IDS_HINT, is_rounded_id, normalise_id
from blindrun_tasks.data.id_index import IdIndex
from blindrun_tasks.data.truth import TrackTruth
from blindrun_tasks.errors import PredictionError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.tables import TABLE_SUFFIXES, Table, has_table_suffix, split_table_name

_PRIMARY_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx")  # any other table may be a log or a by-product
_SAMPLE_NAME = re.compile(r"sample|example|template|dummy", re.IGNORECASE)
_DATA_SUFFIXES = (*TABLE_SUFFIXES, "", ".zip", ".xls", ".ods", ".npz", ".pkl")
_DOCUMENTATION_NAME = re.compile(r"readme|licen[cs]e|requirements|dockerfile|metadata", re.IGNORECASE)


def find_table(predictions: Path, read_labels: Callable[[Path], list[str] | None]) -> Path:
    """Return `predictions` if it is a file. In a directory, return the outermost predictions.*, or else the only table.

    `read_labels` returns a file's predictions, or None if it has none: a .json or .txt file may be either or a log.
    """
    if not predictions.is_dir():
        return predictions
    files = list_visible_files(predictions)
    tables = [path for path in files if has_table_suffix(path)]
    if not tables:
        file_names = format_examples([str(path.relative_to(predictions)) for path in files])
        raise PredictionError(
            f"There are no predictions{f', only {file_names}' if file_names else ''}. "
            "Write predictions.jsonl (or .csv, .tsv), with an id and a label for each item, to $outputDir."
        )

    def get_sort_key(path: Path) -> tuple[bool, int, bool]:
        has_default_name = split_table_name(path)[0].lower() == "predictions"
        return (
            not has_default_name,
            len(path.parts) if has_default_name else 0,
            path.suffix.lower() not in _PRIMARY_SUFFIXES,
        )

    best_key = min(map(get_sort_key, tables))
    candidates = [path for path in tables if get_sort_key(path) == best_key]
    if len(candidates) == 1:
        other_paths = [path for path in tables if path != candidates[0] and get_sort_key(path)[:2] == best_key[:2]]
        read_candidate = cache(partial(read_labels, candidates[0]))
        candidates += [path for path in other_paths if (labels := read_labels(path)) and labels != read_candidate()]
    if len(candidates) == 1 and _SAMPLE_NAME.search(
        candidates[0].name
    ):  # The predictions may be in an unreadable format.
        other_paths = [path for path in files if path != candidates[0] and not _DOCUMENTATION_NAME.match(path.name)]
        candidates += [path for path in other_paths if path.suffix.lower() in _DATA_SUFFIXES]
    if len(candidates) > 1:
        file_names = format_examples([str(path.relative_to(predictions)) for path in candidates])
        raise PredictionError(f"Several files could be the predictions: {file_names}. Keep one, named predictions.*.")
    return candidates[0]


def align_rows(table: Table, truth: TrackTruth, *, subject: str = "The predictions have") -> np.ndarray:
    """Return the index of the row of `table` for each item of `truth`.

    Raise PredictionError, with a message that starts with `subject`, unless every item has exactly one row.
    """
    id_index = truth.id_index
    if isinstance(id_index, IdIndex) and (matched_rows := id_index.find_rows(table.get_cells("id"))) is not None:
        return matched_rows
    ids = table.get_required_cells("id")
    indices = _look_up_ids(ids, id_index)
    if indices.min() < 0 and truth.source_ids:
        source_index = {source_id: index for index, source_id in enumerate(truth.source_ids)}
        if (source_indices := _look_up_ids(ids, source_index)).min() >= 0 or indices.max() < 0 <= source_indices.max():
            indices, id_index = source_indices, source_index
    row_counts = np.bincount(indices[indices >= 0], minlength=len(truth.id_index))
    if indices.min() < 0 or (row_counts != 1).any():
        unknown_ids = [ids[row] for row in np.flatnonzero(indices < 0)]
        raise PredictionError(f"{subject} {_describe_mismatch(unknown_ids, id_index, row_counts)}")
    rows = np.empty(len(indices), np.int64)
    rows[indices] = np.arange(len(indices))
    return rows


def _look_up_ids(ids: Sequence[str], id_index: Mapping[str, int]) -> np.ndarray:
    """Return the index of each of `ids` in `id_index`, or -1.

    A reformatted id (`7.0`, another letter case, no leading zeros) is accepted if it matches only one item.
    """
    indices = np.fromiter(map(id_index.get, ids, repeat(-1)), np.int64, len(ids))
    if len(unmatched_rows := np.flatnonzero(indices < 0)):
        normalised_index: dict[str, int] = {}
        for item_id, index in id_index.items():
            key = normalise_id(item_id)
            normalised_index[key] = -1 if key in normalised_index else index
        indices[unmatched_rows] = [normalised_index.get(normalise_id(ids[row]), -1) for row in unmatched_rows.tolist()]
    return indices


def _describe_mismatch(unknown_ids: list[str], id_index: Mapping[str, int], row_counts: np.ndarray) -> str:
    ids_by_problem = {
        "missing id": [item_id for item_id, index in id_index.items() if row_counts[index] == 0],
        "unknown id": unknown_ids,
        "repeated id": [item_id for item_id, index in id_index.items() if row_counts[index] > 1],
    }
    problems = "; ".join(
        f"{format_count(len(ids), noun)} ({format_examples(ids)})" for noun, ids in ids_by_problem.items() if ids
    )
    hint = "Give each item of the input exactly one row, under its own id."
    if any(is_rounded_id(normalise_id(item_id)) for item_id in unknown_ids):
        hint = ROUNDED_IDS_HINT
    elif not row_counts.any():
        hint = "No id matches: were they generated for another split or bundle?"
    return f"{problems}. {hint}"
