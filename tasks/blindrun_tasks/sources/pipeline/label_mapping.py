"""Resolution of label cells into a task's labels: spelling variants, --map and --positive."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import normalise_cell, normalise_spelling
from blindrun_tasks.core.positive_label import infer_positive_label
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS
from blindrun_tasks.sources.pipeline.corpus import Subtask, get_field_key, get_label_key, mark_removed_labels
from blindrun_tasks.sources.pipeline.label_cells import apply_threshold, check_single_classes, parse_label_number
from blindrun_tasks.sources.pipeline.label_targets import resolve_targets
from blindrun_tasks.spec import MAX_LABELS

_SPREADSHEET_ERRORS = ("#n/a", "#ref!", "#value!", "#name?", "nan", "<na>")
NOT_APPLICABLE = ("", "null", "nan", "<na>")


def resolve_labels(
    subtasks: Sequence[Subtask],
    tables: Sequence[Table],
    options: Options,
    notices: list[str],
    *,
    allows_unused_rules: bool = False,
) -> list[Subtask]:
    """Normalise the label cells of `tables` in place, and return `subtasks` with their actual labels.

    The cell of a row without a label becomes empty. A --map rule must match a label, unless `allows_unused_rules`.
    """
    used_rules: set[str] = set()
    if options.threshold is not None:
        _apply_threshold(subtasks, tables, options, options.threshold, notices)
    by_name = {
        subtask.name: resolve_targets(subtask, tables, options.label_map, used_rules, notices)
        for subtask in subtasks
        if not subtask.target.is_class
    }
    used_rules.update(options.label_map if allows_unused_rules else ())
    class_subtasks = [subtask for subtask in subtasks if subtask.target.is_class]
    by_name |= {
        subtask.name: subtask for subtask in _resolve_classes(class_subtasks, tables, options, used_rules, notices)
    }
    resolved = [by_name[subtask.name] for subtask in subtasks]
    accepting = [subtask for subtask in resolved if _accepts_positive(subtask)]
    labels = list(dict.fromkeys(label for subtask in accepting for label in subtask.labels))
    for requested in options.positive:
        if not accepting:
            raise InputError(t"{OptionRef('positive')} applies only to the kinds classification and soft. Omit it.")
        if normalise_spelling(requested) not in map(normalise_spelling, labels):
            raise InputError(
                t"{OptionRef('positive')} {quote_value(requested)} is not among the labels: "
                t"{format_examples(labels, 20)}."
            )
    resolved = [
        replace(subtask, positive=choose_positive(subtask, options.positive)) if subtask in accepting else subtask
        for subtask in resolved
    ]
    if any(subtask.target.is_class and len(subtask.labels) == 2 and not subtask.positive for subtask in resolved):
        notices.append(
            Message(
                t"Name the positive label with {OptionRef('positive')} to get precision, recall, f1 and roc_auc too."
            )
        )
    return resolved


def _accepts_positive(subtask: Subtask) -> bool:
    return subtask.target.is_class or TARGET_HANDLERS[subtask.target.field].accepts_positive


def _apply_threshold(
    subtasks: Sequence[Subtask], tables: Sequence[Table], options: Options, threshold: float, notices: list[str]
) -> None:
    """Apply `threshold` to the columns of classes, and to the columns for single labels that have other numbers."""
    names = [subtask.name for subtask in subtasks if subtask.target.is_class]
    label_columns = [
        column
        for subtask in subtasks
        if len(subtask.columns) > 1 and TARGET_HANDLERS[subtask.target.field].accepts_threshold
        for column in subtask.columns
    ]
    if not names and not label_columns:
        raise InputError(
            t"{OptionRef('threshold')} makes two classes, so it applies only to the kind classification, "
            t"and to multilabel with a column for each label."
        )
    for column in label_columns:
        cells = set().union(*(table.columns.get(get_label_key(column), ()) for table in tables))
        if any(number > 0 and number != 1 for number in map(parse_label_number, cells)):
            names.append(column)
    mapped_cells = [rule.rpartition("=")[0] for rule in options.label_map]
    other_keys = {normalise_spelling(key) for cell in mapped_cells for key in (cell, cell.partition(":")[2])}
    other_keys |= set(NOT_APPLICABLE) if any(subtask.optional for subtask in subtasks) else {""}
    if names:
        tables_by_name = {name: [table for table in tables if get_label_key(name) in table.columns] for name in names}
        apply_threshold(tables_by_name, threshold, other_keys, notices)


def _resolve_classes(
    subtasks: Sequence[Subtask], tables: Sequence[Table], options: Options, used_rules: set[str], notices: list[str]
) -> list[Subtask]:
    """Resolve the `subtasks` whose target is one class. `used_rules` has the --map rules that others used."""
    tables_by_subtask = {
        subtask.name: [table for table in tables if get_label_key(subtask.name) in table.columns]
        for subtask in subtasks
    }
    counts = {
        name: Counter(map(str.strip, chain(*(table.columns[get_label_key(name)] for table in subtask_tables))))
        for name, subtask_tables in tables_by_subtask.items()
    }
    mappings = _parse_mappings(
        options.label_map, {subtask.name: [*subtask.labels, *counts[subtask.name]] for subtask in subtasks}, used_rules
    )
    for subtask in subtasks:
        if not (subtask.labels or subtask.kind):
            mapped = mappings[subtask.name]
            cells = {
                cell: count for cell, count in counts[subtask.name].items() if normalise_spelling(cell) not in mapped
            }
            check_single_classes(subtask.name, cells)
    return [
        _resolve_subtask(
            subtask, tables_by_subtask[subtask.name], counts[subtask.name], mappings[subtask.name], notices
        )
        for subtask in subtasks
    ]


def normalise_slice_values(name: str, tables: Sequence[Table], notices: list[str]) -> None:
    """Merge spelling variants of the field `name`, such as `Twitter` and `twitter`, into the most frequent one."""
    column_sets = [table.columns for table in tables if get_field_key(name) in table.columns]
    counts: Counter[str] = Counter()
    for cell, count in Counter(chain(*(columns[get_field_key(name)] for columns in column_sets))).items():
        counts[normalise_cell(cell)] += count
    spelling_by_key: dict[str, str] = {}
    canonical = {
        value: spelling_by_key.setdefault(normalise_spelling(value), value) for value, _ in counts.most_common()
    }
    if variants := [value for value in canonical if canonical[value] != value]:
        notices.append(f"In {quote_value(name)}, replaced {format_examples(variants)} with the most frequent spelling.")
        for columns in column_sets:
            columns[get_field_key(name)] = [canonical[normalise_cell(cell)] for cell in columns[get_field_key(name)]]


def choose_positive(subtask: Subtask, requested: Sequence[str]) -> str | None:
    """Return the positive label of `subtask`: one of `requested`, the declared one, or an inferred one."""
    by_key = {normalise_spelling(label): label for label in subtask.labels}
    matches = list(dict.fromkeys(by_key[key] for key in map(normalise_spelling, requested) if key in by_key))
    if len(matches) > 1:
        raise InputError(
            t"{OptionRef('positive')} names {format_examples(matches)}, and a track has one. Merge them with "
            t"{OptionRef('map')}."
        )
    if matches or subtask.positive:
        return matches[0] if matches else subtask.positive
    return infer_positive_label(subtask.labels)


def _parse_mappings(
    rules: Sequence[str], spellings: Mapping[str, Sequence[str]], used_rules: set[str]
) -> dict[str, dict[str, str]]:
    """Return the new label for each old label's key, by subtask. `COLUMN:OLD=NEW` applies to one subtask."""
    mappings: dict[str, dict[str, str]] = {name: {} for name in spellings}
    keys = {name: set(map(normalise_spelling, values)) for name, values in spellings.items()}
    for rule in rules:
        old, separator, new = rule.rpartition("=")
        if not separator:
            raise InputError(t"Write {OptionRef('map')} {quote_value(rule)} as OLD=NEW.")
        column, _, unqualified = old.partition(":")
        targets = [(name, normalise_spelling(old)) for name in keys]
        targets += [
            (name, normalise_spelling(unqualified))
            for name in keys
            if unqualified and normalise_spelling(name) == normalise_spelling(column)
        ]
        if not (targets := [(name, key) for name, key in targets if key in keys[name]]) and rule not in used_rules:
            labels = dict.fromkeys(label for values in spellings.values() for label in values if label)
            hint = f" The labels are {format_examples(labels, 20)}." if labels else ""
            raise InputError(t"{OptionRef('map')} {quote_value(rule)}: no row has that label.{hint}")
        for name, key in targets:
            if mappings[name].setdefault(key, normalise_cell(new)) != normalise_cell(new):
                raise InputError(t"{OptionRef('map')} gives {quote_value(old)} two new labels. Keep one.")
    return mappings


def _resolve_subtask(
    subtask: Subtask, tables: list[Table], counts: Counter[str], mapping: dict[str, str], notices: list[str]
) -> Subtask:
    """Apply `mapping` to the label cells of `subtask`, merge spelling variants, and return it with the resulting
    labels.
    """
    key = get_label_key(subtask.name)
    if len(counts) > MAX_LABELS:
        raise InputError(
            t"The label column has {len(counts):,} values, such as {format_examples(counts, 3)}. "
            t"Check {OptionRef('label')}."
        )
    declared_labels = [
        label for declared in subtask.labels if (label := mapping.get(normalise_spelling(declared), declared))
    ]
    label_by_key = {normalise_spelling(label): label for label in [*mapping.values(), *declared_labels] if label}
    label_by_cell: dict[str, str] = {}
    merged: dict[str, list[str]] = {}
    for cell, _ in counts.most_common():
        if normalise_spelling(cell) in mapping:
            label_by_cell[cell] = label_by_key.get(normalise_spelling(mapping[normalise_spelling(cell)]), "")
        elif subtask.optional and normalise_spelling(cell) in NOT_APPLICABLE:
            label_by_cell[cell] = ""
        else:
            _check_cell(cell, declared_labels, label_by_key, tables, key)
            label_by_cell[cell] = label_by_key.setdefault(normalise_spelling(cell), normalise_cell(cell))
            if label_by_cell[cell] != normalise_cell(cell):
                merged.setdefault(label_by_cell[cell], []).append(cell)
    removed = {
        cell for cell, label in label_by_cell.items() if cell and not label and normalise_spelling(cell) in mapping
    }
    for table in tables:
        if removed:
            mark_removed_labels(
                table, [index for index, cell in enumerate(table.columns[key]) if cell.strip() in removed]
            )
        table.columns[key] = [label_by_cell[cell.strip()] for cell in table.columns[key]]

    row_counts = Counter(label for table in tables for label in table.columns[key] if label)
    labels = list(dict.fromkeys([*declared_labels, *sorted(row_counts)]))
    if len(labels) < 2:
        description = f"the label {format_examples(labels)}" if labels else "no label"
        raise InputError(
            t"Every row has {description} in {quote_value(subtask.name)}, and a task needs two. "
            t"Check {OptionRef('label')}."
        )
    notices += [f"Read {format_examples(cells)} as the label {quote_value(label)}." for label, cells in merged.items()]
    if singletons := [
        label for label, row_count in row_counts.items() if row_count == 1 and label not in declared_labels
    ]:
        notices.append(f"Only one row has the label {format_examples(singletons)}. Is it a typo?")
    if nulls := [label for label in row_counts if normalise_spelling(label) == "null"]:
        notices.append(
            Message(
                t"{format_count(row_counts[nulls[0]], 'row')} with NULL count as a class. "
                t"{OptionRef('map')} NULL= skips them."
            )
        )
    positive = subtask.positive and label_by_key.get(
        normalise_spelling(mapping.get(normalise_spelling(subtask.positive), subtask.positive))
    )
    return replace(subtask, labels=tuple(labels), positive=positive)


def _check_cell(
    cell: str, declared_labels: list[str], allowed: Mapping[str, str], tables: list[Table], key: str
) -> None:
    """Raise InputError if `cell` is empty, a spreadsheet error, or not `allowed` where the labels are declared."""
    problem = ""
    hint = Message(t"Fill it in, or skip such rows by adding {quote_value(f'{cell}=')} to {OptionRef('map')}.")
    if not cell:
        problem = "no label"
    elif normalise_spelling(cell) in _SPREADSHEET_ERRORS:
        problem = f"{quote_value(cell)} instead of a label"
    elif declared_labels and normalise_spelling(cell) not in allowed:
        problem = f"the unknown label {quote_value(cell)}"
        hint = Message(
            t"The labels are {format_examples(dict.fromkeys(declared_labels), 20)}. "
            t"Correct it, or pass {OptionRef('map')} OLD=NEW."
        )
    for table in tables if problem else ():
        table.reject_rows(
            (index for index, value in enumerate(table.columns[key]) if value.strip() == cell), problem, hint
        )
