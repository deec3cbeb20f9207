"""The source `table`: any table of texts and labels."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import (
    ROUNDED_IDS_HINT,
    is_rounded_id,
    normalise_cell,
    normalise_spelling,
    normalise_text,
)
from blindrun_tasks.data.truth import find_duplicates
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table
from blindrun_tasks.sources.assembly import assemble
from blindrun_tasks.sources.base.draft import PreparationReport, Track
from blindrun_tasks.sources.base.importer import RELEASE_OPTIONS, declare_importer
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS
from blindrun_tasks.sources.generic.label_columns import build_subtasks, expand_label_columns
from blindrun_tasks.sources.generic.preview import read_preview
from blindrun_tasks.sources.generic.split_column import apply_split_column, select_split_columns
from blindrun_tasks.sources.pipeline.annotator_rows import can_average_rows, group_item_rows
from blindrun_tasks.sources.pipeline.corpus import Batch, Corpus, CorpusSchema, Subtask
from blindrun_tasks.sources.pipeline.part_files import PART_PATTERNS
from blindrun_tasks.sources.pipeline.table_corpus import read_table_corpus
from blindrun_tasks.validation.targets import SPANS_FIELD


@declare_importer(
    "text_column",
    "label_columns",
    "id_column",
    "split_column",
    "threshold",
    "kind",
    "context_columns",
    "dev",
    *RELEASE_OPTIONS,
    "dataset",
    "sheet",
)
def prepare_table(path: Path, output: Path, options: Options) -> PreparationReport:
    def read_header() -> list[str]:
        return read_preview(
            path, rows=0, encoding=options.encoding, sheet=options.sheet, dataset=options.dataset
        ).columns

    return import_table(path, output, options, build_subtasks(expand_label_columns(options, read_header), options))


def import_table(
    path: Path, output: Path, options: Options, subtasks: Sequence[Subtask], task_kind: str = ""
) -> PreparationReport:
    """Write a bundle with a track for each of `subtasks`.

    With `task_kind`, `path` is the training data of an existing task of that kind, with one column for each subtask.
    """
    names = [name for subtask in subtasks for name in subtask.columns]
    for option, columns in (("text", [options.text_column]), ("context", options.context_columns)):
        if any(Column(column).find_indices(names) for column in columns):
            raise InputError(t"{OptionRef(option)} and {OptionRef('label')} name the same column.")
    schema = build_corpus_schema(subtasks, options, task_kind)
    notices: list[str] = []
    batches = read_table_corpus(path, schema, options, notices)
    has_test_file = batches[-1].part == "test"
    batches[:1] = apply_split_column(batches[0].table, options, notices, has_test_file=has_test_file)
    batches.sort(key=lambda batch: list(PART_PATTERNS).index(batch.part))
    _check_ids(batches, notices, keep_ids=bool(options.id_column), averages_rows=can_average_rows(subtasks))
    *fields, last_field = dict.fromkeys(f"the {subtask.target.field}" for subtask in subtasks)
    corpus = Corpus(
        path.stem[:200],
        f"Predict {', '.join(fields)}{' and ' * bool(fields)}{last_field} of each text.",
        subtasks,
        [
            Track(_build_track_name(subtask.name, number), subtask.name, title=subtask.name)
            for number, subtask in enumerate(subtasks, 1)
        ],
        kind=task_kind,
        # A column's position is no name: in predictions without a header, it would match a label or an id.
        id_column=options.id_column if options.id_column and not options.id_column.isdigit() else "id",
        label_column=names[0] if len(names) == 1 and not names[0].isdigit() else "label",
    )
    return assemble(corpus, batches, notices, path, output, options)


def build_corpus_schema(subtasks: Sequence[Subtask], options: Options, task_kind: str = "") -> CorpusSchema:
    """Return the columns of a table with `subtasks`. See `import_table` for `task_kind`."""
    ids = (options.id_column,) if options.id_column else ()
    return CorpusSchema(
        (options.text_column,),
        {name: (name,) for subtask in subtasks for name in subtask.columns},
        ids,
        headerless_truth=True,
        id_required=True,
        keeps_whitespace=any(subtask.target.field == SPANS_FIELD for subtask in subtasks),
        requires_full_rows=any(
            not subtask.target.is_class and TARGET_HANDLERS[subtask.target.field].accepts_empty_cell
            for subtask in subtasks
        ),
        training_labels={subtask.name: (subtask.name,) for subtask in subtasks} if task_kind else None,
        select_extra=partial(select_split_columns, options.split_column),
    )


def _check_ids(batches: list[Batch], notices: list[str], *, keep_ids: bool, averages_rows: bool) -> None:
    """Reject rounded and duplicate ids if `keep_ids`, and otherwise remove the id columns.

    With `averages_rows`, the rows of one id may differ in their targets.
    """
    for table in (batch.table for batch in batches):
        if not keep_ids:
            table.columns.pop("id", None)
            continue
        rounded = (index for index, item_id in enumerate(table.get_required_cells("id")) if is_rounded_id(item_id))
        table.reject_rows(rounded, "a rounded id", ROUNDED_IDS_HINT)
    hidden = batches[-1 if batches[-1].part == "test" else 0].table
    if _find_duplicate_ids(hidden):
        if averages_rows:
            hidden = hidden.select_rows([indices[0] for indices in group_item_rows(hidden)])
        else:
            _drop_duplicate_rows(hidden, notices)
    if repeated := _find_duplicate_ids(hidden):
        raise InputError(
            t"{quote_value(hidden.name)} repeats {format_count(len(repeated), 'id')}: {format_examples(repeated)}, in "
            t"rows that differ. Make them unique, or omit {OptionRef('id')} to have ids generated."
        )


def _find_duplicate_ids(table: Table) -> list[str]:
    return find_duplicates(list(map(normalise_cell, table.columns.get("id", ()))))


def _drop_duplicate_rows(table: Table, notices: list[str]) -> None:
    """Remove the rows of `table` that repeat an earlier row, including its id."""
    keys: dict[str, Callable[[str], str]] = {"id": normalise_cell, "text": normalise_text}
    columns = [map(keys.get(name, normalise_spelling), cells) for name, cells in table.columns.items()]
    first_indices: dict[tuple[str, ...], int] = {}
    for index, row in enumerate(zip(*columns, strict=True)):
        first_indices.setdefault(row, index)
    retained_indices = list(first_indices.values())
    if copies := sorted(set(table.rows) - {table.rows[index] for index in retained_indices}):
        rows_description = (
            f"{format_count(len(copies), 'row')} of {quote_value(table.name)} (row {format_examples(copies)})"
        )
        notices.append(f"Skipped {rows_description} with the id, text and label of an earlier one.")
    table.columns = {name: [cells[index] for index in retained_indices] for name, cells in table.columns.items()}
    table.rows = [table.rows[index] for index in retained_indices]


def _build_track_name(column: str, number: int) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", column).strip("-_")[:50] or f"track-{number}"
