"""Reading of a corpus's files into batches of labelled rows."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.cells import has_values
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.corpus import Batch, CorpusSchema, get_field_key, get_label_key
from blindrun_tasks.sources.pipeline.file_discovery import CorpusFiles
from blindrun_tasks.sources.pipeline.label_join import join_truth

Reader = Callable[[Path, str, str], Table]  # takes a file, its part and its subset


def read_batches(files: CorpusFiles, reader: Reader, options: Options) -> list[Batch]:
    """Read `files` with `reader` and join test sets with their truth.

    Report read and skipped files in `files.notices`.
    """

    def read_part(part: str, subset: str) -> Table | None:
        if (path := files.paths.get((part, subset))) is None:
            return None
        return report_table(reader(path, part, subset), files.notices)

    batches = []
    for subset in sorted({subset for _, subset in files.paths}):
        batches += [Batch(part, table, subset) for part in ("train", "dev") if (table := read_part(part, subset))]
        if options.test_share is not None:
            if (skipped_path := files.paths.get(("test", subset))) is not None:
                files.notices.append(
                    Message(
                        t"Did not read {quote_value(skipped_path.name)}, since {OptionRef('test-share')} was given."
                    )
                )
        elif test := get_labelled_test_set(
            read_part("test", subset), read_part("truth", subset), options, files.notices
        ):
            batches.append(Batch("test", test, subset))
    return batches


def read_file(path: Path, schema: CorpusSchema, options: Options, notices: list[str]) -> Table:
    """Read the columns of `schema` from the single labelled table at `path`."""
    return report_table(create_table_reader(schema, options)(path, "train", ""), notices)


def report_table(table: Table, notices: list[str]) -> Table:
    """Add the row count and notices of `table` to `notices`, and return `table`."""
    notices += [f"Read {format_count(len(table.rows), 'row')} from {quote_value(table.name)}.", *table.warnings]
    return table


def get_labelled_test_set(
    test: Table | None, truth: Table | None, options: Options, notices: list[str]
) -> Table | None:
    """Return the labelled test set from `test`, `truth` or their join, or None if there are no labels."""
    if truth and test:
        return join_truth(test, truth, notices)
    if truth and "text" not in truth.columns:
        raise InputError(
            t"{quote_value(truth.name)} has labels but no texts. Pass the test set too, with {OptionRef('test')}."
        )
    if test and not has_labels(test):
        if options.test:
            raise InputError(
                t"{quote_value(test.name)} has no labels. Pass them with {OptionRef('truth')}, or check its header."
            )
        notices.append(
            Message(
                t"Skipped {quote_value(test.name)}, which has no labels. "
                t"To test on it, pass them with {OptionRef('truth')}."
            )
        )
        return None
    return test or truth


def has_labels(table: Table) -> bool:
    return any(has_values(table.get_cells(key)) for key in table.columns if key.startswith(get_label_key("")))


def create_table_reader(schema: CorpusSchema, options: Options) -> Reader:
    """Return a reader for the columns of `schema`, and those of --group, --slice and --context."""
    schema = replace(schema, group=options.group_column or schema.group)
    return lambda path, part, _: read_table(path, build_table_schema(schema, part, options))


def build_table_schema(schema: CorpusSchema, part: str, options: Options) -> TableSchema:
    """Return the columns to read from a file of `part`.

    A test set and its truth may each lack some. A column that both lack is rejected after they are joined.
    """
    is_training = part in ("train", "dev")
    columns = [Column("text", schema.text, required=part != "truth")]
    columns += [
        Column(get_label_key(name), names, required=part != "test", allows_lists=True)
        for name, names in ((is_training and schema.training_labels) or schema.labels).items()
    ]
    if schema.id:
        columns.append(Column("id", schema.id, required=schema.id_required))
    elif options.truth and not is_training:
        columns.append(Column("id", required=False, fallback_pattern="* id"))
    if schema.group:
        columns.append(Column("group", (schema.group,), required=part == "train"))
    fields = dict.fromkeys([*schema.fields, *options.slice_fields])
    contexts = dict.fromkeys(options.context_columns)
    columns += [Column(get_field_key(name), (name,), required=False) for name in fields if name not in contexts]
    columns += [Column(get_field_key(name), (name,), required=is_training, allows_lists=True) for name in contexts]
    is_headerless = part == "truth" and schema.headerless_truth and len(schema.labels) == 1
    return TableSchema(
        columns,
        headerless_keys=[(*schema.id, "id")[0], *(names[0] for names in schema.labels.values())]
        if is_headerless
        else (),
        encoding=validate_encoding(options.encoding),
        sheet=options.sheet,
        keeps_whitespace=schema.keeps_whitespace,
        requires_full_rows=schema.requires_full_rows,
        select_extra=schema.select_extra if part == "train" else None,
    )


def validate_encoding(encoding: str | None) -> str | None:
    """Return `encoding`, or raise InputError if Python has no such text encoding."""
    try:
        "a".encode(encoding or "utf-8")
    except LookupError, UnicodeError:
        raise InputError(
            f"There is no encoding {quote_value(encoding)}. Common encodings are cp1252, cp1250 and cp1251."
        ) from None
    return encoding
