"""Finding a split's items in an organiser's table of corrections, which can be the table of the whole corpus."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.core.normalisation import is_rounded_id, normalise_id, normalise_text
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table


@dataclass
class SplitItems:
    """The items of a split. `records` has a truth record of each, by its id, its source id and their normal forms."""

    items_path: Path  # the inputs, which may not exist
    records: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    ambiguous_ids: set[str] = field(default_factory=set)  # of the items that the table cannot correct

    def add_records(self, records: Iterable[Mapping[str, Any]]) -> None:
        pairs = [(record[key].strip(), record) for record in records for key in ("source_id", "id") if record.get(key)]
        self.records |= {normalise_id(item_id): record for item_id, record in pairs} | dict(pairs)

    def find_record(self, item_id: str) -> Mapping[str, Any] | None:
        return self.records.get(item_id.strip()) or self.records.get(normalise_id(item_id))

    def read_rows(self, path: Path, schema: TableSchema) -> Table:
        """Return the rows of the table at `path` that are items of the split, without exact duplicates.

        Rows are matched by id, or by text if no id matches.
        """
        try:
            table = read_table(path, schema)
        except InputError:
            if (matched_table := self._match_texts(path, schema)) is None:
                raise
            return matched_table
        ids = table.columns["id"]
        indices = [index for index, item_id in enumerate(ids) if self.find_record(item_id)]
        if not indices:
            return self._match_texts(path, schema) or table
        other_ids = [item_id for item_id in ids if not self.find_record(item_id)]
        if any(is_rounded_id(normalise_id(item_id)) for item_id in other_ids):
            return table  # aligning it reports the rounding
        if other_ids:
            self.notices.append(
                f"Ignored {format_count(len(other_ids), 'row')} whose id is not in this split "
                f"({format_examples(other_ids)}). A correction changes neither the training data nor the inputs."
            )
        columns = list(table.columns.values())
        return table.select_rows(list({tuple(cells[index] for cells in columns): index for index in indices}.values()))

    def _match_texts(self, path: Path, schema: TableSchema) -> Table | None:
        """Return a row of `path`, with an id, for each item whose text it has, or None if it has no item's text."""
        schema = replace(
            schema, columns=[column for column in schema.columns if column.key != "id"], headerless_keys=()
        )
        with suppress(InputError):
            if not self.items_path.is_file():
                return None
            items = read_table(self.items_path, TableSchema([Column("id"), Column("text")]))
            ids_by_text = defaultdict(list)
            for item_id, text in zip(items.columns["id"], items.columns["text"], strict=True):
                ids_by_text[normalise_text(text)].append(item_id)
            table, full_table = read_table(path, schema), read_table(path, replace(schema, select_extra=list))
            candidates = (list(map(normalise_text, cells)) for cells in full_table.extra_columns.values())
            texts = max(candidates, key=lambda cells: len(ids_by_text.keys() & cells), default=[])
            if any(ids_by_text.keys() & texts):
                return self._select_by_text(table, dict(zip(full_table.rows, texts, strict=True)), ids_by_text)
        return None

    def _select_by_text(self, table: Table, texts: dict[int, str], ids_by_text: dict[str, list[str]]) -> Table:
        """Return the row of `table` for each id of `ids_by_text`. `texts` has the table's texts by row number."""
        indices_by_text, columns = defaultdict(list), list(table.columns.values())
        for index, row_number in enumerate(table.rows):
            if texts.get(row_number) in ids_by_text:
                indices_by_text[texts[row_number]].append(index)
        row_indices: dict[str, int] = {}
        for text, indices in indices_by_text.items():
            if len({tuple(cells[index] for cells in columns) for index in indices}) == 1:
                row_indices |= dict.fromkeys(ids_by_text[text], indices[0])
            else:
                self.ambiguous_ids.update(ids_by_text[text])
        if not row_indices:
            raise InputError("Rows with the same text differ throughout, so none can be matched to an item.")
        ignored_count = len(table.rows) - sum(map(len, indices_by_text.values()))
        self.notices.append(
            f"The file has no id of this split, so rows were matched by text. "
            f"Ignored {format_count(ignored_count, 'row')} with another text."
        )
        if self.ambiguous_ids:
            self.notices.append(
                f"Left {format_count(len(self.ambiguous_ids), 'item')} unchanged, as rows with the same text differ: "
                f"{format_examples(sorted(self.ambiguous_ids))}. Correct those by id."
            )
        selected = table.select_rows(list(row_indices.values()))
        selected.columns["id"] = list(row_indices)
        return selected
