"""The split column of a table, which assigns each row to the training, development or test data."""

from collections import defaultdict
from collections.abc import Sequence, Set

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, split_name
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import Batch
from blindrun_tasks.sources.pipeline.part_files import PART_PATTERNS, find_parts

_COLUMN_WORDS = frozenset(
    {"split", "splits", "set", "subset", "dataset", "partition", "part", "fold", "usage", "phase", "stage", "train"}
)


def select_split_columns(requested: str | None, names: Sequence[str]) -> list[str]:
    """Return the column `requested` with --split, or else those of `names` that may be a split column."""
    if requested:
        return [names[index] for index in Column(requested).find_indices(names)]
    return [name for name in names if not _COLUMN_WORDS.isdisjoint(split_name(name))]


def apply_split_column(table: Table, options: Options, notices: list[str], *, has_test_file: bool) -> list[Batch]:
    """Return the rows of `table` by part, if --split names a column or one has both train and test rows.

    `table` was read with `select_split_columns`, and loses the columns that this added.
    """
    candidates = {name: table.columns.pop(EXTRA_PREFIX + name) for name in table.extra_columns}
    row_indices = {name: _group_rows_by_part(cells) for name, cells in candidates.items()}
    names = [name for name in candidates if options.split_column or _is_split_column(name, row_indices[name].keys())]
    if options.split_column and not names:
        raise InputError(
            t"{quote_value(table.name)} has no other column {quote_value(options.split_column)}. "
            t"Check {OptionRef('split')}."
        )
    has_other_test_set = has_test_file or options.test_share is not None
    if names and has_other_test_set and not options.split_column:
        notices.append(
            Message(
                t"Did not use the column {format_examples(names)}, so its test rows may be in train/. "
                t"{OptionRef('split')} keeps it."
            )
        )
        names = []
    if not names:
        return [Batch("train", table)]
    if any(row_indices[name] != row_indices[names[0]] for name in names):
        raise InputError(
            t"Several columns could be the split: {format_examples(names)}. Name one with {OptionRef('split')}."
        )
    name, indices = quote_value(names[0]), row_indices[names[0]]
    unknown = dict.fromkeys(candidates[names[0]][index] for index in indices.get("", ()))
    fix_hint = Message(
        t"Write train, dev or test, or draw a new split with {OptionRef('test-share')} instead of {OptionRef('split')}."
    )
    table.reject_rows(indices.get("", ()), f"an unknown value of {name} ({format_examples(unknown)})", fix_hint)
    if "train" not in indices:
        raise InputError(t"The column {name} assigns no row to train. Check {OptionRef('split')}.")
    if "test" in indices and has_other_test_set:
        raise InputError(
            t"{name} has test rows, so {OptionRef('split')} cannot be combined with a test file, {OptionRef('test')}, "
            t"{OptionRef('truth')} or {OptionRef('test-share')}."
        )
    counts = ", ".join(f"{len(indices[part]):,} {part}" for part in PART_PATTERNS if part in indices)
    hint = (
        ""
        if options.split_column
        else Message(
            t" Name another column with {OptionRef('split')}, or draw a new split with {OptionRef('test-share')}."
        )
    )
    notices.append(Message(t"Kept the split of the column {name}: {counts} rows.{hint}"))
    return [Batch(part, table.select_rows(indices[part])) for part in PART_PATTERNS if part in indices]


def _is_split_column(name: str, parts: Set[str]) -> bool:
    """Return whether the column `name` has train and test rows, or is called split and has known and unknown values."""
    return {"train", "test"} <= parts or ("split" in split_name(name) and "" in parts and len(parts) > 1)


def _group_rows_by_part(cells: Sequence[str]) -> dict[str, list[int]]:
    """Return the indices of `cells` by the part that each names, under "" for those that name none or several."""
    parts = {cell: _parse_part(str(cell)) for cell in set(cells)}
    indices = defaultdict(list)
    for index, cell in enumerate(cells):
        indices[parts[cell]].append(index)
    return dict(indices)


def _parse_part(cell: str) -> str:
    parts = find_parts(cell)
    return parts[0] if len(parts) == 1 and len(split_name(cell)) <= 3 else ""
