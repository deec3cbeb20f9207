"""Tables with a row for each annotator of an item, whose targets are averaged."""

import json
from collections import defaultdict
from collections.abc import Sequence

from blindrun_tasks.core.formatting import format_count, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.core.normalisation import normalise_cell, normalise_text
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS, decode_targets
from blindrun_tasks.sources.pipeline.corpus import Subtask, get_label_key, get_stratum_key

_MIN_ROWS_PER_TEXT = 1.5  # from which repeated texts suggest annotators' rows


def can_average_rows(subtasks: Sequence[Subtask]) -> bool:
    """Return whether the targets of all `subtasks` have a mean."""
    return all(not subtask.target.is_class and TARGET_HANDLERS[subtask.target.field].has_mean for subtask in subtasks)


def group_item_rows(table: Table) -> list[list[int]]:
    """Return the indices of each item's rows in `table`: those that differ at most in their targets."""
    normalisers = {"id": normalise_cell, "text": normalise_text}
    columns = [
        map(normalisers.get(key, str.strip), table.columns[key])
        for key in table.columns
        if not key.startswith((get_label_key(""), get_stratum_key("")))
    ]
    indices_by_key = defaultdict(list)
    for index, key in enumerate(zip(*columns, strict=True)):
        indices_by_key[key].append(index)
    return list(indices_by_key.values())


def average_annotator_rows(table: Table, subtasks: Sequence[Subtask], notices: list[str]) -> Table:
    """Return `table`, whose targets are resolved, with one row for each item and the mean of its rows' targets.

    Without ids, rows are merged only if each holds single votes. Otherwise equal texts may be separate items.
    """
    groups = group_item_rows(table)
    if len(groups) == len(table.rows):
        return table
    if "id" not in table.columns and not all(_has_single_votes(table, subtask) for subtask in subtasks):
        if len(table.rows) >= _MIN_ROWS_PER_TEXT * len(groups):
            notices.append(
                Message(
                    t"{quote_value(table.name)} has {len(table.rows):,} rows for {format_count(len(groups), 'text')}, "
                    t"and each row is an item. If they are annotators' rows, name the texts' ids with "
                    t"{OptionRef('id')} to average them."
                )
            )
        return table
    merged = table.select_rows([indices[0] for indices in groups])
    for subtask in subtasks:
        handler, cells = TARGET_HANDLERS[subtask.target.field], table.columns[get_label_key(subtask.name)]
        value_lists = [decode_targets(cells[index] for index in indices if cells[index]) for indices in groups]
        means = [handler.compute_mean(values) for values in value_lists if values]
        encoded, strata = (json.dumps(mean, ensure_ascii=False) for mean in means), iter(handler.compute_strata(means))
        merged.columns[get_label_key(subtask.name)] = [next(encoded) if values else "" for values in value_lists]
        merged.columns[get_stratum_key(subtask.name)] = [next(strata) if values else "" for values in value_lists]
    notices.append(
        f"Averaged the {len(table.rows):,} rows of {quote_value(table.name)} into {format_count(len(groups), 'item')}, "
        f"as a row for each annotator of the same {'id' if 'id' in table.columns else 'text'}."
    )
    return merged


def _has_single_votes(table: Table, subtask: Subtask) -> bool:
    cells = set(table.columns[get_label_key(subtask.name)]) - {""}
    return subtask.target.is_distribution and all(1 in value.values() for value in decode_targets(cells))
