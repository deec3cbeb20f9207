"""Reading a table corpus: its parts and their shards, class names, separate labels and text files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.messages import Message, OptionRef
from blindrun_tasks.errors import HeaderError, InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, is_binary_table, read_table
from blindrun_tasks.sources.base.options import Options
from blindrun_tasks.sources.pipeline.class_labels import UNLABELLED, read_class_names, replace_class_indices
from blindrun_tasks.sources.pipeline.corpus import Batch, CorpusSchema, get_label_key
from blindrun_tasks.sources.pipeline.label_join import join_truth
from blindrun_tasks.sources.pipeline.lines import read_lines, strip_trailing_blank_lines
from blindrun_tasks.sources.pipeline.part_files import PartFiles, Shards, open_part_files
from blindrun_tasks.sources.pipeline.positional_columns import is_headerless, read_positional_table
from blindrun_tasks.sources.pipeline.readers import (
    build_table_schema,
    get_labelled_test_set,
    has_labels,
    report_table,
    validate_encoding,
)
from blindrun_tasks.sources.pipeline.text_files import TextFiles


def read_table_corpus(path: Path, schema: CorpusSchema, options: Options, notices: list[str]) -> list[Batch]:
    """Return the labelled parts of the corpus at `path`, in the order train, dev, test."""
    with open_part_files(path, options) as files:
        notices += files.notices
        reader = _PartReader(files, replace(schema, group=options.group_column or schema.group), options, notices)
        train = reader.read_training_part("train")
        batches = [Batch("train", train)]
        if "dev" in files.tables:
            if has_labels(dev := reader.read_training_part("dev", train)):
                batches.append(Batch("dev", dev))
            elif options.dev:
                raise InputError(f"{quote_value(dev.name)} has no labels. Check its header.")
            else:
                notices.append(f"Skipped {quote_value(dev.name)}, which has no labels.")
        if options.test_share is None:
            test, truth = (
                reader.read_shards(shards.get("test"), role, "test", train)
                for shards, role in ((files.tables, "test"), (files.labels, "truth"))
            )
            if labelled := get_labelled_test_set(test, truth, options, notices):
                batches.append(Batch("test", labelled))
        elif skipped := files.tables.get("test"):
            notices.append(
                Message(t"Did not read {quote_value(skipped[0].name)}, since {OptionRef('test-share')} was given.")
            )
    return [replace(batch, table=reader.drop_withheld_rows(batch.table)) for batch in batches]


def concatenate_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of `tables`, the shards of one table, numbered consecutively."""
    first, *others = tables
    if not others:
        return first
    if differing := [table.name for table in others if table.columns.keys() != first.columns.keys()]:
        raise InputError(f"{format_examples(differing)} and {quote_value(first.name)} must have the same columns.")
    columns = {key: [cell for table in tables for cell in table.columns[key]] for key in first.columns}
    rows = list(range(1, sum(len(table.rows) for table in tables) + 1))
    name = f"{first.name} and {format_count(len(others), 'more shard')}"
    return replace(
        first,
        name=name,
        columns=columns,
        rows=rows,
        warnings=[warning for table in tables for warning in table.warnings],
    )


@dataclass
class _PartReader:
    files: PartFiles
    schema: CorpusSchema
    options: Options
    notices: list[str]
    has_withheld_labels: bool = False

    @cached_property
    def text_files(self) -> TextFiles:
        return TextFiles(self.files.other_files, validate_encoding(self.options.encoding))

    def read_training_part(self, part: str, train: Table | None = None) -> Table:
        """Read `part`, train or dev, and join it with its table of labels if it has one."""
        labels = self.read_shards(self.files.labels.get(part), "truth", part, train)
        table = self.read_shards(self.files.tables[part], "test" if labels or train else "train", part, train)
        assert table is not None
        return join_truth(table, labels, self.notices) if labels else table

    def read_shards(self, shards: Shards | None, role: str, part: str, train: Table | None) -> Table | None:
        """Read the `shards` of `part`. `role` selects the required columns: train (all), test (texts) or truth."""
        if not shards:
            return None
        table = report_table(concatenate_tables([self._read_file(path, role, part) for path in shards]), self.notices)
        card_names = read_class_names(shards[0], self.files.other_files)
        for key in [key for key in table.columns if key.startswith(get_label_key(""))]:
            cells = table.columns[key]
            names = table.class_names.get(key) or card_names.get(table.header_names.get(key, ""))
            if train and key in train.class_names:  # A separate file of labels has no metadata of its own.
                names = names or train.class_names[key]
            if names and self.options.threshold is None:
                table.class_names = table.class_names | {key: names}
                table.columns[key] = replace_class_indices(cells, names)
                self.has_withheld_labels |= UNLABELLED in cells and UNLABELLED not in names
                if not train:
                    self.notices.append(f"Named the classes as the dataset does: {format_examples(names, 20)}.")
            elif train and self._is_withheld(table, cells, train.columns.get(key, ())):
                table.columns[key] = [""] * len(cells)
        return table

    def drop_withheld_rows(self, table: Table) -> Table:
        """Return `table` without the rows whose class index is -1."""
        if not self.has_withheld_labels:
            return table
        labels = zip(*(table.columns[key] for key in table.columns if key.startswith(get_label_key(""))), strict=True)
        indices = [index for index, cells in enumerate(labels) if any(cells)]
        if skipped_count := len(table.rows) - len(indices):
            self.notices.append(
                f"Skipped {format_count(skipped_count, 'row')} of {quote_value(table.name)} with the label -1 (none)."
            )
        return table.select_rows(indices)

    def _is_withheld(self, table: Table, cells: Sequence[str], training_cells: Sequence[str]) -> bool:
        """Return whether all `cells` are -1, which no training row has. Raise InputError if only some are."""
        if UNLABELLED not in cells or UNLABELLED in training_cells:
            return False
        values = set(cells) - {UNLABELLED}
        is_mapped = any(rule.partition("=")[0].strip().endswith(UNLABELLED) for rule in self.options.label_map)
        if values and not is_mapped and values <= set(training_cells) and all(map(str.isdigit, set(training_cells))):
            raise InputError(
                t"{quote_value(table.name)} has the label -1, which the training data lacks. It could mean that a row "
                t"has no label, or be a label. Add '-1=' to {OptionRef('map')} to skip those rows, "
                t"or '-1=-1' to keep them."
            )
        return not values and not is_mapped

    def _read_file(self, path: Path, role: str, part: str) -> Table:
        # With a table of labels, both tables' ids are read even without --id.
        options = replace(self.options, truth=self.files.labels[part][0] if part in self.files.labels else None)
        schema, label_names = build_table_schema(self.schema, role, options), list(self.schema.labels)
        if role == "truth" and len(label_names) == 1 and (table := _read_bare_labels(path, label_names[0], options)):
            return table
        if all(name.isdigit() for name in (*self.schema.text, *label_names)):
            return read_positional_table(path, schema)
        try:
            return (
                self._join_texts(path, schema, part)
                if self.text_files and role != "truth"
                else read_table(path, schema)
            )
        except HeaderError as error:
            if not is_headerless(path, schema):
                raise
            raise InputError(
                t"{error} If it has no header, name the columns by position, from 1 on, with {OptionRef('text')} and "
                t"{OptionRef('label')}."
            ) from None

    def _join_texts(self, path: Path, schema: TableSchema, part: str) -> Table:
        """Read `path`. If it has no texts, or file names in their place, read each row's text from its file."""
        columns = [replace(column, required=False) if column.key == "text" else column for column in schema.columns]
        if not any(column.required for column in columns):
            columns = [*columns, Column("key", ("id",), fallback_pattern="* id")]
        try:
            table = read_table(path, replace(schema, columns=columns))
        except HeaderError:
            return read_table(path, schema)
        key_columns = {
            table.header_names.get(key, key): table.columns[key] for key in ("id", "key") if key in table.columns
        }
        table.columns.pop("key", None)
        if "text" in table.columns:
            key_columns = {table.header_names["text"]: table.columns["text"]}
        elif not any(map(self.text_files.has_names, key_columns.values())):
            key_columns = dict(read_table(path, replace(schema, columns=columns, select_extra=list)).extra_columns)
        if texts := self.text_files.read_texts(table, key_columns, part):
            table.columns["text"] = texts
            table.warnings.append(f"Read the texts of {quote_value(table.name)} from a file for each row.")
        return table if "text" in table.columns else read_table(path, schema)


def _read_bare_labels(path: Path, name: str, options: Options) -> Table | None:
    """Return the truth in `path` if it has only a label on each line, with or without a header, or else None."""
    lines = [] if is_binary_table(path) else strip_trailing_blank_lines(read_lines(path, options))
    if not lines or any(re.search(r"[\t,;|{]", line) for line in lines) or all(" " in line.strip() for line in lines):
        return None
    start = 0 if name.isdigit() else len(Column("label", (name, "label")).find_indices(lines[:1]))
    labels = [line.strip().strip('"') for line in lines[start:]]
    rows = list(range(start + 1, len(lines) + 1))
    return Table(path.name, {get_label_key(name): labels, "position": list(map(str, rows))}, rows)
