"""Parsing distributions over labels as people and their tools write them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.positive_label import infer_positive_label
from blindrun_tasks.data.literals import is_literal, parse_literal
from blindrun_tasks.data.target_cells import (
    SEPARATORS,
    LabelIndex,
    convert_number,
    find_label_scores,
    get_cells,
    get_row_cells,
    parse_cells,
    resolve_label_scores,
    unwrap_batch,
)
from blindrun_tasks.errors import CellError, InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.spec import TrackSpec

SUM_TOLERANCE = 0.02  # for rounded probabilities, which are then normalised
_ANNOTATOR_NAME = re.compile(r"(annotat|rat|cod|judg|work|label+er|vot|expert)[a-z]*[\W_]*\w{0,3}|[a-z]{1,3}[\W_]*\d+")
_COUNT_NAME = re.compile(r"(?:n|num|counts?|votes)[\W_]+(.+)|(.+?)[\W_]+(?:counts?|votes)", re.IGNORECASE)
_SEPARATOR = re.compile(f"[{SEPARATORS}]")
_OBJECT_HINT = 'Write an object with a probability for each label, such as {"0": 0.25, "1": 0.75}.'

type Distribution = dict[str, float]


def parse_targets(
    table: Table, column_keys: Sequence[str], *, labels: Sequence[str] = (), positive: str | None = None
) -> list[Distribution]:
    """Return each row's probability of every label, from fractions, objects, counts or annotators' votes.

    A single fraction is that of `positive`. Without `labels` it gives the labels 0 and 1, and 1 is the positive one.
    """
    index = LabelIndex(labels)
    distributions = _parse_table(table, column_keys, index, positive, allows_votes=True)
    zeros = dict.fromkeys(index.labels if index.is_fixed else sorted(index.labels), 0.0)
    distinct = {id(distribution): distribution for distribution in distributions}
    completed = {key: zeros | distribution for key, distribution in distinct.items()}
    return [completed[id(distribution)] for distribution in distributions]


def parse_predictions(table: Table, column_keys: Sequence[str], track: TrackSpec) -> list[Distribution]:
    """Return each row's probabilities, which may omit labels of probability 0. Votes and counts are rejected."""
    return _parse_table(table, column_keys, LabelIndex(track.labels), track.positive, allows_votes=False)


def _parse_table(
    table: Table, column_keys: Sequence[str], index: LabelIndex, positive: str | None, *, allows_votes: bool
) -> list[Distribution]:
    if len(column_keys) > 1:
        return _parse_columns(table, column_keys, index, allows_votes=allows_votes)
    cells = get_cells(table, column_keys[0])
    distinct_cells = list(dict.fromkeys(cells))
    plain_cells = [cell for cell in distinct_cells if cell and not is_literal(cell)]
    name = table.header_names.get(column_keys[0], "")
    if index.is_fixed and not allows_votes and (column_label := index.find_column_label(name)):
        positive, has_fractions = column_label, True
    else:
        has_fractions = _has_fractions(table, plain_cells, index, allows_votes=allows_votes)
    has_vote_lists = allows_votes and _has_vote_lists(table, distinct_cells, index)
    has_vote_objects = allows_votes and _has_vote_objects(distinct_cells, index)

    def parse_cell(cell: str) -> Distribution:
        if not cell:
            raise CellError("no distribution", "Fill it in, or remove the row.")
        if is_literal(cell) and index.find_label(cell) is None:
            value = unwrap_batch(parse_literal(cell))
        elif has_fractions:
            value = cell
        else:
            is_one_vote = not allows_votes or (index.is_fixed and index.find_label(cell) is not None)
            return _count_votes([cell] if is_one_vote else _SEPARATOR.split(cell), index)
        if has_vote_objects and isinstance(value, dict):
            return _count_votes(list(value.values()), index)
        if (pairs := find_label_scores(value)) is not None:
            return _normalise_scores(resolve_label_scores(pairs, index), index, allows_counts=allows_votes)
        if not isinstance(value, list):
            return _expand_fraction(value, index, positive)
        if has_vote_lists:
            return _count_votes(value, index)
        if not index.labels:
            for label in range(len(value)):
                index.resolve_label(label)
        return _normalise_scores(index.name_vector(value), index, allows_counts=False)

    return parse_cells(table, cells, parse_cell)


def _has_fractions(table: Table, cells: list[str], index: LabelIndex, *, allows_votes: bool) -> bool:
    """Return whether `cells`, none of which is a list or an object, are fractions and not labels or votes."""
    if index.is_fixed and all(index.find_label(cell) is not None for cell in cells):
        return False
    vote_index = index if index.is_fixed else LabelIndex(["0", "1"])
    are_votes = allows_votes and all(vote_index.find_label(vote) for cell in cells for vote in _SEPARATOR.split(cell))
    are_fractions = all(0 <= convert_number(cell) <= 1 for cell in cells)
    if are_votes and are_fractions and (comma_cells := [cell for cell in cells if "," in cell]):
        raise InputError(
            f"{quote_value(table.name)} has values that could be fractions with a decimal comma, or two annotators' "
            f"votes: {format_examples(comma_cells)}. Use a decimal point, or separate votes with ';'."
        )
    # One invalid cell among fractions must be reported, and not turn every fraction into a label.
    has_fraction = any(0 < convert_number(cell) < 1 and "," not in cell for cell in cells)
    return are_fractions or (not are_votes and (has_fraction or (not allows_votes and _has_number(cells, index))))


def _has_number(cells: list[str], index: LabelIndex) -> bool:
    return any(index.find_label(cell) is None and not math.isnan(convert_number(cell)) for cell in cells)


def _has_vote_lists(table: Table, cells: list[str], index: LabelIndex) -> bool:
    """Return whether the lists among `cells` hold votes, and not a number for each label."""
    shapes: set[tuple[int, float]] = set()
    examples = []
    for cell in filter(is_literal, cells):
        try:
            values = unwrap_batch(parse_literal(cell))
        except CellError:  # reported with its row when the cells are parsed
            continue
        if not isinstance(values, list) or find_label_scores(values) is not None:
            continue
        numbers = list(map(convert_number, values))
        if any(
            0 < number < 1 and index.find_label(value) is None for value, number in zip(values, numbers, strict=True)
        ):
            return False
        if any(map(math.isnan, numbers)):
            return True
        shapes.add((len(numbers), sum(numbers)))
        examples.append(cell)
    if len(shapes) == 1 and len(examples) > 1 and (not index.is_fixed or min(shapes)[0] == len(index.labels)):
        raise InputError(
            f"{quote_value(table.name)} has lists that could be annotators' votes, or a count or a probability for "
            f"each label: {format_examples(examples, 3)}. {_OBJECT_HINT}"
        )
    return True


def _has_vote_objects(cells: list[str], index: LabelIndex) -> bool:
    """Return whether the objects among `cells` map annotators to votes, and not labels to counts or probabilities."""
    totals = []
    for cell in (cell for cell in cells if cell.startswith("{")):
        try:
            value = parse_literal(cell)
        except CellError:  # reported with its row when the cells are parsed
            continue
        if not isinstance(value, dict):
            continue
        numbers = list(map(convert_number, value.values()))
        if any(0 < number < 1 for number in numbers) or not all(
            _ANNOTATOR_NAME.fullmatch(key.strip().lower()) and index.find_label(key) is None for key in value
        ):
            return False
        totals.append(sum(numbers))
    # Votes would not have the same sum in every row.
    return len(set(totals)) > 1 or len(totals) == 1


def _parse_columns(
    table: Table, column_keys: Sequence[str], index: LabelIndex, *, allows_votes: bool
) -> list[Distribution]:
    rows = list(get_row_cells(table, column_keys))
    names = [table.header_names.get(key, key) for key in column_keys]
    count_matches = [match for name in names if (match := _COUNT_NAME.fullmatch(name.strip()))]
    if allows_votes and len(count_matches) == len(names) and not index.is_fixed:
        labels = [index.resolve_label(match[1] or match[2]) for match in count_matches]
    elif allows_votes and _has_vote_columns(table, names, set(rows), index):
        return parse_cells(table, rows, lambda votes: _count_votes(votes, index))
    else:
        labels = index.resolve_columns(table, column_keys)
    return parse_cells(
        table,
        rows,
        lambda row: _normalise_scores(dict(zip(labels, row, strict=True)), index, allows_counts=allows_votes),
    )


def _has_vote_columns(table: Table, names: list[str], rows: set[tuple[str, ...]], index: LabelIndex) -> bool:
    """Return whether the columns `names` are one for each annotator, and not one for each label."""
    if index.is_fixed:
        return not all(map(index.find_column_label, names))
    numbers = [convert_number(cell) for cell in set().union(*rows) if cell]
    if any(0 < number < 1 for number in numbers):
        return False
    if any(map(math.isnan, numbers)) or all(_ANNOTATOR_NAME.fullmatch(name.strip().lower()) for name in names):
        return True
    if len(rows) > 1 and len({sum(map(convert_number, row)) for row in rows}) == 1:
        return False  # Votes would not have the same sum in every row.
    raise InputError(
        f"The columns {format_examples(names)} of {quote_value(table.name)} could each be one annotator's votes, or "
        "the number of votes for one label. Name them annotator_1, annotator_2 and so on for the first, "
        "or end each name with _count for the second."
    )


def _count_votes(votes: Sequence[Any], index: LabelIndex) -> Distribution:
    counts = Counter(index.resolve_label(vote) for vote in votes if vote is not None and str(vote).strip())
    if not counts:
        raise CellError("no votes", "Fill them in, or remove the row.")
    return {label: count / counts.total() for label, count in counts.items()}


def _expand_fraction(value: object, index: LabelIndex, positive: str | None) -> Distribution:
    if not index.is_fixed:
        labels = [index.resolve_label("0"), index.resolve_label("1")]
        positive = "1"
    elif len(labels := index.labels) > 2:
        raise CellError(f"one number for {len(labels)} labels", _OBJECT_HINT, value)
    if (positive := positive or infer_positive_label(labels)) is None:
        first, second = map(quote_value, labels)
        raise CellError(f"a fraction that could be that of {first} or of {second}", _OBJECT_HINT, value)
    return _normalise_scores(
        {positive: value}, LabelIndex(labels) if not index.is_fixed else index, allows_counts=False
    )


def _normalise_scores(scores: dict[str, Any], index: LabelIndex, *, allows_counts: bool) -> Distribution:
    """Return `scores` as probabilities that sum to 1. Of two known labels, one may be omitted."""
    numbers = {label: convert_number(score) for label, score in scores.items()}
    total = sum(numbers.values())
    are_counts = allows_counts and total >= 1 and all(n >= 0 and n.is_integer() for n in numbers.values())
    for label, number in () if are_counts else numbers.items():
        if not 0 <= number <= 1:
            hint = "A probability is a number from 0 to 1. Apply softmax to logits."
            raise CellError("a value that is not a probability", hint, str(scores[label]))
    if index.is_fixed and len(index.labels) == 2 and len(numbers) == 1 and not are_counts:
        return {label: numbers.get(label, round(1 - total, 15)) for label in index.labels}
    if not are_counts and abs(total - 1) > SUM_TOLERANCE + 1e-9:
        hint = "Give every label's probability. For independent labels, the kind is multilabel."
        raise CellError("probabilities whose sum is not 1", hint, f"{total:.4g}")
    return numbers if abs(total - 1) < 1e-12 else {label: number / total for label, number in numbers.items()}
