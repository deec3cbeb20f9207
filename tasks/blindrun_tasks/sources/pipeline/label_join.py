"""Joining of a test set with its separately released labels."""

from collections import Counter
from collections.abc import Hashable

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import ROUNDED_IDS_HINT, is_rounded_id, normalise_id, normalise_text
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.pipeline.corpus import get_label_key


def join_truth(test: Table, truth: Table, notices: list[str]) -> Table:
    """Return the rows of `test` with the labels and other columns of `truth`. The rows must match one to one."""
    indices = _match_rows(test, truth, notices)
    truth_columns = {key: [cells[index] for index in indices] for key, cells in truth.columns.items()}
    if "text" in truth_columns:
        pairs = zip(test.columns["text"], truth_columns["text"], strict=True)
        differing = [
            index
            for index, (test_text, truth_text) in enumerate(pairs)
            if normalise_text(test_text) != normalise_text(truth_text)
        ]
        if len(differing) > len(indices) / 2:
            test.reject_rows(
                differing, f"a different text from {quote_value(truth.name)}", "Pass the truth of this test set."
            )
        if differing:
            notices.append(
                f"{quote_value(truth.name)} spells {format_count(len(differing), 'text')} differently from the test "
                "set."
            )
    labels = {key: cells for key, cells in truth_columns.items() if key.startswith(get_label_key(""))}
    # Use the truth's name and row numbers, since any later error concerns a label.
    return Table(truth.name, {**truth_columns, **test.columns, **labels}, [truth.rows[index] for index in indices])


def _match_rows(test: Table, truth: Table, notices: list[str]) -> list[int]:
    """Return the index in `truth` of each row of `test`, matched by id, by text or by position."""
    shared_columns: list[str] = [key for key in ("id", "text") if key in test.columns and key in truth.columns]
    if not shared_columns:
        return _match_by_position(test, truth, notices)
    test_keys, truth_keys = _build_row_keys(test, shared_columns[:1]), _build_row_keys(truth, shared_columns[:1])
    if len(set(truth_keys)) < len(truth_keys) and test_keys != truth_keys:
        if "text" not in shared_columns:
            counts = Counter(truth_keys)
            repeated = (index for index, key in enumerate(truth_keys) if counts[key] > 1)
            truth.reject_rows(repeated, "a repeated id", "Add the test set's texts, or use its row order.")
        test_keys, truth_keys = _build_row_keys(test, shared_columns), _build_row_keys(truth, shared_columns)
    index_by_key = {key: index for index, key in enumerate(_number_occurrences(truth_keys))}
    indices = [index_by_key.pop(key, -1) for key in _number_occurrences(test_keys)]
    missing = [test.columns[shared_columns[0]][row] for row, index in enumerate(indices) if index < 0]
    unknown = [truth.columns[shared_columns[0]][index] for index in index_by_key.values()]
    if missing or unknown:
        differences = {"lacks": missing, "adds": unknown}
        problems = [
            f"{verb} {format_count(len(values), shared_columns[0])} ({format_examples(values)})"
            for verb, values in differences.items()
            if values
        ]
        hint = ROUNDED_IDS_HINT if any(map(is_rounded_id, missing + unknown)) else "Pass the truth of this test set."
        raise InputError(
            f"Against {quote_value(test.name)}, {quote_value(truth.name)} {' and '.join(problems)}. {hint}"
        )
    return indices


def _match_by_position(test: Table, truth: Table, notices: list[str]) -> list[int]:
    if "position" not in truth.columns:
        raise InputError(
            t"{quote_value(test.name)} and {quote_value(truth.name)} have no column of ids or texts in common. "
            t"Name the ids with {OptionRef('id')}, or write only a label on each line."
        )
    if len(test.rows) != len(truth.rows):
        raise InputError(
            f"{quote_value(test.name)} has {format_count(len(test.rows), 'text')}, but {quote_value(truth.name)} has "
            f"{format_count(len(truth.rows), 'label')}. They are matched by position, so they must be equally long."
        )
    notices.append(f"Matched the labels of {quote_value(truth.name)} by position.")
    return list(range(len(test.rows)))


def _build_row_keys(table: Table, columns: list[str]) -> list[Hashable]:
    return list(
        zip(*(map(normalise_id if key == "id" else normalise_text, table.columns[key]) for key in columns), strict=True)
    )


def _number_occurrences(keys: list[Hashable]) -> list[tuple[Hashable, int]]:
    """Return each of `keys` with its occurrence number, so that duplicates are matched in order."""
    occurrences: Counter[Hashable] = Counter()
    numbered = []
    for key in keys:
        occurrences[key] += 1
        numbered.append((key, occurrences[key]))
    return numbered
