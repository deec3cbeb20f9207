"""Label cells that are not one class each: fractions, other real numbers, and lists of labels."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef, join_messages
from blindrun_tasks.core.normalisation import normalise_label, normalise_spelling, parse_number
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.pipeline.corpus import get_label_key

_RATIO = re.compile(r"(\d{1,6})\s*/\s*([1-9]\d{0,5})")
_LIST = re.compile(r"""[\[({]\s*(?:["'\d].*|.*[,;].*|)[\])}]""", re.DOTALL)
_LIST_SEPARATOR = re.compile(r"[,;|\n\t]")
_WORD_SEPARATOR = re.compile(r"[\s/+&]")  # also found inside the names of single labels
_MAX_CELL_LENGTH = 1000
_CLASSES_HINT = Message(t"If each distinct cell is a class, set {OptionRef('kind')} to classification.")


def apply_threshold(
    tables_by_subtask: Mapping[str, Sequence[Table]], threshold: float, other_keys: Collection[str], notices: list[str]
) -> None:
    """Replace each number in the label columns with 1 if it is at least `threshold`, and otherwise with 0.

    Beside numbers, a column may have only cells whose `normalise_spelling` is in `other_keys`.
    """
    if not math.isfinite(threshold):
        raise InputError(t"{OptionRef('threshold')} must be a finite number; got {threshold}.")
    converted: dict[str, Counter[str]] = {}
    for subtask, tables in tables_by_subtask.items():
        # Beside a table of ratings, one with only 0 and 1 has its labels already.
        rating_tables = [table for table in tables if not set(table.columns[get_label_key(subtask)]) <= {"0", "1", ""}]
        for table in rating_tables or tables:
            cells = table.columns[get_label_key(subtask)]
            numbers = {cell: number for cell in set(cells) if math.isfinite(number := parse_label_number(cell))}
            if not numbers:
                continue
            invalid_cells = {cell for cell in set(cells) - numbers.keys() if normalise_spelling(cell) not in other_keys}
            invalid = [index for index, cell in enumerate(cells) if cell in invalid_cells]
            problem = f"a label that is not one number ({format_examples([cells[index] for index in invalid])})"
            table.reject_rows(
                invalid,
                problem,
                Message(
                    t"With {OptionRef('threshold')}, write each as a number such as 0.25, or skip its rows with "
                    t"{OptionRef('map')}."
                ),
            )
            labels = {cell: str(int(number >= threshold)) for cell, number in numbers.items()}
            converted.setdefault(subtask, Counter()).update(labels[cell] for cell in cells if cell in labels)
            table.columns[get_label_key(subtask)] = [labels.get(cell, cell) for cell in cells]
    if not converted:
        raise InputError(
            t"{OptionRef('threshold')} is {threshold:g}, but no label in {format_examples(tables_by_subtask)} is a "
            t"number."
        )
    for subtask, counts in converted.items():
        rows = f"{format_count(counts['1'], 'row')} of {counts.total():,}"
        if len(counts) < 2:
            raise InputError(
                t"In {quote_value(subtask)}, {rows} reach {OptionRef('threshold')} {threshold:g}. Choose another value."
            )
        notices.append(f"In {quote_value(subtask)}, {rows} reach the threshold {threshold:g} and have the label 1.")


def check_single_classes(column: str, row_counts: Mapping[str, int]) -> None:
    """Raise InputError if the label `column` holds fractions or lists. `row_counts` has each distinct cell."""
    cells = [cell for cell in row_counts if 0 < len(cell) <= _MAX_CELL_LENGTH]
    numbers = {cell: number for cell in cells if math.isfinite(number := parse_label_number(cell))}
    is_numeric = 2 * sum(map(row_counts.__getitem__, numbers)) > sum(map(row_counts.__getitem__, cells))
    fractions = [cell for cell, number in numbers.items() if is_numeric and not number.is_integer()]
    lists = _find_lists(cells)
    if not set(fractions) <= set(lists):  # 0,25 is no list of labels, so neither is 0,1 beside it.
        lists = [cell for cell in lists if cell not in numbers]
    elif not set(lists) <= set(fractions):  # 0,1,2 is no number, so neither is 0,1 beside it.
        fractions = []
    problems = []
    if fractions:
        problems.append(
            Message(
                t"fractions, such as {format_examples(fractions, 3)}. Use {OptionRef('kind')} soft for shares of "
                t"votes, or {OptionRef('kind')} regression for scores. To make two classes of them, "
                t"set {OptionRef('threshold')} to a value such as 0.5."
            )
        )
    if lists:
        problems.append(
            Message(
                t"several labels in a cell, such as {format_examples(lists, 3)}. Use {OptionRef('kind')} "
                t"multilabel for sets of labels, {OptionRef('kind')} soft for annotators' votes, or "
                t"{OptionRef('kind')} spans for character offsets."
            )
        )
    if problems:
        content = join_messages(" Or it holds ", problems)
        raise InputError(t"The label column {quote_value(column)} holds {content} {_CLASSES_HINT}")


def _find_lists(cells: Collection[str]) -> list[str]:
    """Return the `cells` that are written as a list, or that combine labels which other cells have too."""
    whole_cells = set(map(normalise_label, cells))
    parts = {cell: _split_cell(cell, _LIST_SEPARATOR) for cell in cells}
    cell_counts = Counter(part for cell_parts in parts.values() for part in cell_parts)

    def is_list(cell: str) -> bool:
        if _LIST.fullmatch(cell):
            return True
        if len(parts[cell]) > 1:
            # A decimal comma leaves a whole cell before it: 0,25 beside 0.
            is_number = math.isfinite(parse_number(cell))
            has_whole_cell = not is_number and not whole_cells.isdisjoint(parts[cell])
            return has_whole_cell or all(cell_counts[part] > 1 for part in parts[cell])
        words = _split_cell(cell, _WORD_SEPARATOR)
        return len(words) > 1 and words <= whole_cells

    return list(filter(is_list, cells))


def _split_cell(cell: str, separator: re.Pattern[str]) -> set[str]:
    return {normalise_label(part) for part in separator.split(cell) if part.strip()}


def parse_label_number(cell: str) -> float:
    """Return the number in `cell`, also for a ratio of votes such as 2/3, or NaN."""
    if ratio := _RATIO.fullmatch(cell.strip()):
        return int(ratio[1]) / int(ratio[2])
    return parse_number(cell)
