"""Resolution of the label columns of a subtask whose target is not one class, with its kind's own parser."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from typing import Any, cast

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import normalise_cell, normalise_spelling
from blindrun_tasks.data.target_cells import LabelIndex, sort_labels
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.kinds import load_kind
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS
from blindrun_tasks.sources.pipeline.corpus import Subtask, get_label_key, get_stratum_key, mark_removed_labels
from blindrun_tasks.sources.pipeline.label_spans import align_spans, report_split_words
from blindrun_tasks.validation.targets import SPANS_FIELD

_NULL_KEYS = frozenset({"null", "nan", "<na>"})
_MAX_NULL_LENGTH = 10


def resolve_targets(
    subtask: Subtask, tables: Sequence[Table], rules: Sequence[str], used_rules: set[str], notices: list[str]
) -> Subtask:
    """Replace the columns of `subtask` in `tables` with JSON targets and strata, and return it with its labels.

    `rules` are the values of --map. Those that apply to a cell or a label are added to `used_rules`.
    """
    target, mapping = subtask.target, _LabelMapping(subtask, rules, used_rules)
    handler = TARGET_HANDLERS[target.field]
    selections = [_select_labelled_rows(subtask, table, mapping) for table in tables]
    parsed = _parse_tables(subtask, [selected for selected, _ in selections], has_rules=mapping.has_renames)
    if target.field == SPANS_FIELD:
        for (selected, _), values in zip(selections, parsed, strict=True):
            notices += report_split_words(selected, values)
        parsed = [align_spans(selected, values) for (selected, _), values in zip(selections, parsed, strict=True)]
    distinct = {id(value): value for value in chain.from_iterable(parsed)}
    label_by_key = {normalise_spelling(label): label for label in subtask.labels}
    names = {}
    for label in dict.fromkeys(label for value in distinct.values() for label in handler.get_labels(value)):
        name = mapping.rename_label(label)
        names[label] = label_by_key.setdefault(normalise_spelling(name), name)
    labels = subtask.labels or _order_labels(subtask, tables[0], names)
    _check_labels(subtask, labels, set(names.values()) - {""})
    renamed = {key: handler.rename_labels(value, names) for key, value in distinct.items()}
    encode = json.JSONEncoder(ensure_ascii=False).encode
    cells = {key: "" if value is None else encode(value) for key, value in renamed.items()}
    if len(set(cells.values()) - {""}) < 2:
        raise InputError(
            t"Every row has the same target in {quote_value(subtask.name)}, or none. Check {OptionRef('label')}."
        )
    values = [renamed[id(value)] for value in chain.from_iterable(parsed) if cells[id(value)]]
    removed_ids = {key for key, cell in cells.items() if not cell}  # of targets that --map left no label of
    strata = iter(handler.compute_strata(values))
    for table, (_, indices), table_values in zip(tables, selections, parsed, strict=True):
        for column in subtask.columns:
            table.columns.pop(get_label_key(column), None)
        label_cells, stratum_cells = [""] * len(table.rows), [""] * len(table.rows)
        for index, value in zip(indices, table_values, strict=True):
            if cells[id(value)]:
                label_cells[index], stratum_cells[index] = cells[id(value)], next(strata)
        if removed_ids:
            pairs = zip(indices, table_values, strict=True)
            mark_removed_labels(table, [index for index, value in pairs if id(value) in removed_ids])
        table.columns[get_label_key(subtask.name)] = label_cells
        table.columns[get_stratum_key(subtask.name)] = stratum_cells
    source = f"Read {format_examples(subtask.columns, 10)} as one track of the kind {subtask.kind}"
    notices.append(f"{source}, with the labels {format_examples(labels, 20)}." if labels else f"{source}.")
    return replace(subtask, labels=labels)


def _order_labels(subtask: Subtask, table: Table, names: Mapping[str, str]) -> tuple[str, ...]:
    """Return the new labels in `names` in the corpus's order: that of its class indices, label columns or numbers.

    Participants write a number for each label in that order, which must not pass for the alphabetical one.
    """
    index, labels = LabelIndex(list(names)), sort_labels(names)
    source_names = [name for column in subtask.columns for name in table.class_names.get(get_label_key(column), ())]
    source_names = source_names or list(subtask.columns if len(subtask.columns) > 1 else ())
    ordered = list(filter(None, map(index.find_column_label, source_names)))
    if set(ordered) != set(labels):
        if not all(map(str.isdigit, labels)):
            return tuple(sort_labels(set(names.values()) - {""}))
        ordered = labels
    return tuple(filter(None, dict.fromkeys(map(names.__getitem__, ordered))))


class _LabelMapping:
    """The rules of --map that can apply to one subtask."""

    def __init__(self, subtask: Subtask, rules: Sequence[str], used_rules: set[str]) -> None:
        self._used_rules = used_rules
        self._rules: dict[str, tuple[str, str]] = {}
        scopes = set(map(normalise_spelling, (subtask.name, *subtask.columns)))
        for rule in (rule for rule in rules if "=" in rule):
            old, _, new = rule.rpartition("=")
            column, separator, unqualified = old.partition(":")
            key = normalise_spelling(unqualified if separator and normalise_spelling(column) in scopes else old)
            if self._rules.setdefault(key, (rule, normalise_cell(new)))[1] != normalise_cell(new):
                raise InputError(t"{OptionRef('map')} gives {quote_value(old)} two new labels. Keep one.")

    @property
    def has_renames(self) -> bool:
        """Whether a rule that has not skipped rows can change a label."""
        return any(key and rule not in self._used_rules for key, (rule, _) in self._rules.items())

    def rename_label(self, label: str) -> str:
        """Return the new name of `label`, which is empty if it is removed."""
        rule, name = self._rules.get(normalise_spelling(label), ("", label))
        self._used_rules.add(rule)
        return name

    def is_skipped(self, cell: str) -> bool:
        """Return whether a rule `OLD=` names the whole `cell`."""
        rule, name = self._rules.get(normalise_spelling(cell), ("", "-")) if self._rules else ("", "-")
        self._used_rules.add("" if name else rule)
        return not name


def _select_labelled_rows(subtask: Subtask, table: Table, mapping: _LabelMapping) -> tuple[Table, Sequence[int]]:
    """Return the text and the label columns of the rows of `table` that are in `subtask`, and the rows' indices.

    The rows that `mapping` skips are marked in `table`.
    """
    names = subtask.columns or (subtask.name,)
    if missing := [name for name in names if get_label_key(name) not in table.columns]:
        if get_label_key(subtask.name) not in table.columns:
            raise InputError(f"{quote_value(table.name)} has no column {format_examples(missing)}. Check the spelling.")
        names = (subtask.name,)  # An existing task's training data has whole targets.
    keys = list(map(get_label_key, names))
    header_names = {key: table.header_names.get(key, name).strip() for key, name in zip(keys, names, strict=True)}
    columns = {key: table.columns[key] for key in keys}
    distinct_cells = set().union(*columns.values())
    nulls = {cell for cell in distinct_cells if len(cell) <= _MAX_NULL_LENGTH and cell.strip().lower() in _NULL_KEYS}
    blanks = {cell for cell in distinct_cells if not cell.strip()}
    accepts_empty_cell = TARGET_HANDLERS[subtask.target.field].accepts_empty_cell
    absent = (nulls if accepts_empty_cell else nulls | blanks) if subtask.optional else set()
    absent |= set(filter(mapping.is_skipped, blanks))
    # Where a cell lists labels, or is one of several votes, `OLD=` removes the label instead of the row.
    skipped = (
        set(filter(mapping.is_skipped, distinct_cells - blanks)) if accepts_empty_cell == (len(keys) > 1) else set()
    )
    indices: Sequence[int] = range(len(table.rows))
    if absent or skipped:
        rows = enumerate(zip(*columns.values(), strict=True))
        indices = [index for index, row in rows if skipped.isdisjoint(row) and not absent.issuperset(row)]
    if skipped:
        rows = enumerate(zip(*columns.values(), strict=True))
        mark_removed_labels(table, [index for index, row in rows if not skipped.isdisjoint(row)])
    if nulls and len(keys) > 1 and not accepts_empty_cell:  # an annotator who did not vote
        columns = {key: ["" if cell in nulls else cell for cell in cells] for key, cells in columns.items()}
    selected = Table(table.name, columns | {"text": table.columns["text"]}, table.rows, header_names=header_names)
    selected = selected if len(indices) == len(table.rows) else selected.select_rows(indices)
    if (
        accepts_empty_cell
        and len(keys) == 1
        and (null_rows := [row for row, cell in enumerate(selected.columns[keys[0]]) if cell in nulls])
    ):
        selected.reject_rows(null_rows, "NULL or NaN instead of a list", "Write [] for none, or remove the row.")
    return selected, indices


def _parse_tables(subtask: Subtask, tables: Sequence[Table], *, has_rules: bool) -> list[list[Any]]:
    """Return the targets of each of `tables`.

    They are parsed together if possible, since a small table alone can have two readings. An error comes from parsing
    them separately, so that it names the right file.
    """

    def parse_table(table: Table) -> list[Any]:
        labels, positive = ((), None) if has_rules else (subtask.labels, subtask.positive)
        parse_targets = cast(Any, load_kind(subtask.kind)).parse_targets
        return parse_targets(table, list(table.header_names), labels=labels, positive=positive) if table.rows else []

    first = tables[0]
    if len(tables) > 1 and all(table.header_names == first.header_names for table in tables):
        columns = {key: [cell for table in tables for cell in table.columns[key]] for key in first.header_names}
        rows = [row for table in tables for row in table.rows]
        with suppress(InputError):
            values = iter(parse_table(Table(first.name, columns, rows, header_names=first.header_names)))
            return [list(islice(values, len(table.rows))) for table in tables]
    return list(map(parse_table, tables))


def _check_labels(subtask: Subtask, labels: Sequence[str], observed_labels: set[str]) -> None:
    if unknown := sorted(observed_labels - set(labels)):
        raise InputError(
            t"{quote_value(subtask.name)} has the unknown label {format_examples(unknown)}. The labels are "
            t"{format_examples(labels, 20)}. Correct it, or pass {OptionRef('map')} OLD=NEW."
        )
    if subtask.target.needs_labels and len(labels) < 2:
        description = f"only the label {format_examples(labels)}" if labels else "no label"
        raise InputError(
            t"{quote_value(subtask.name)} has {description}, and the kind {subtask.kind} needs two. "
            t"Check {OptionRef('label')} and {OptionRef('kind')}."
        )
