"""Correcting a split's ground truth. Its items stay the same, so stored predictions can be rescored."""

import filecmp
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress
from operator import not_
from pathlib import Path
from typing import NamedTuple

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import normalise_cell, normalise_id, normalise_label, normalise_spelling
from blindrun_tasks.data.correction_rows import SplitItems
from blindrun_tasks.data.predictions import align_rows
from blindrun_tasks.data.tracks import find_track_rows
from blindrun_tasks.data.truth import TrackTruth, get_target_columns, load_truth
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_archive, is_packed_directory
from blindrun_tasks.formats.tables import Table, is_binary_table
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.formats.writers import write_json_lines, write_text
from blindrun_tasks.kinds.evaluator import check_items
from blindrun_tasks.sources.generic.corrected_table import read_source_table, write_resolved_table
from blindrun_tasks.sources.pipeline.file_discovery import list_files, open_release
from blindrun_tasks.sources.pipeline.label_mapping import NOT_APPLICABLE
from blindrun_tasks.sources.pipeline.readers import validate_encoding
from blindrun_tasks.sources.pipeline.table_reading import load_reading
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, SEED_FILE, SUBGROUPS_FILE, TRUTH_DIRECTORY, TRUTH_FILE
from blindrun_tasks.truth_readers import Record, list_metadata_fields, parse_targets, read_corrections, read_records

MAX_EXAMPLES = 50


class LabelChange(NamedTuple):
    """An item's target before and after a correction, as text. It is empty where the item is not in the track."""

    item_id: str
    track: str
    old: str
    new: str


@dataclass
class TruthChanges:
    """The effect of a correction. `examples` has at most MAX_EXAMPLES of the `label_count` changed labels."""

    descriptions: list[str] = field(default_factory=list)
    label_count: int = 0
    examples: list[LabelChange] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        return f"{' and '.join(self.descriptions)} changed"

    def add_label(self, record: Record, track: TrackSpec, old: object, new: object) -> None:
        """Count a change of the target of `record` from `old` to `new`, either of which is None outside `track`."""
        self.label_count += 1
        if len(self.examples) < MAX_EXAMPLES:
            old_text, new_text = ("" if value is None else str(value) for value in (old, new))
            self.examples.append(LabelChange(record.get("source_id") or record["id"], track.name, old_text, new_text))


def revise_truth(spec: TaskSpec, split_dir: Path, path: Path, *, encoding: str | None = None) -> TruthChanges:
    """Apply the corrections in `path` to the files in `split_dir`, and return the changes.

    Fields and files that `path` does not have are retained. With input/items.jsonl, a table needs no ids. A text table
    that is not Unicode is in `encoding`, or else in that of the split's reading.yaml.
    """
    with open_release(path, is_packed_directory if spec.evaluator else is_archive) as root:
        files = list_files(root)
        if not files:
            raise InputError("The archive holds no files.")
        changes = (
            TruthChanges(_revise_files(spec, split_dir, files))
            if spec.evaluator
            else _revise_from_table(spec, split_dir, root, files, encoding)
        )
    if not changes.descriptions:
        message = "This is the truth that the split already has, so nothing was changed."
        raise InputError(" ".join([message, *changes.notices]))
    return changes


def count_changed_labels(spec: TaskSpec, old_dir: Path, new_dir: Path) -> int:
    """Return the number of items whose label differs between the splits in `old_dir` and `new_dir`."""
    old, new = (
        {
            (track, record["id"]): _get_target_key(spec.get_track(track), record)
            for track, records in read_records(spec, directory).items()
            for record in records
        }
        for directory in (old_dir, new_dir)
    )
    return sum(old.get(key) != new.get(key) for key in old.keys() | new.keys())


def _revise_files(spec: TaskSpec, split_dir: Path, files: list[Path]) -> list[str]:
    """Replace an evaluator's truth files with `files`, and return descriptions of the changes.

    Only the evaluator can parse them, so they are matched by name. A sole file replaces a sole file of any name.
    """
    directory = split_dir / TRUTH_DIRECTORY
    existing_paths = sorted(list_files(directory), key=lambda path: -len(path.parts))
    targets: dict[Path, Path] = {}
    for file in files:
        matches = [
            path for path in existing_paths if file.as_posix().endswith(f"/{path.relative_to(directory).as_posix()}")
        ]
        matches = matches or (existing_paths if len(existing_paths) == len(files) == 1 else [])
        if not matches or targets.setdefault(matches[0], file) != file:
            names = format_examples([path.relative_to(directory).as_posix() for path in existing_paths], 20)
            raise InputError(
                f"The evaluator reads {names}. Provide one file of each name, and no {format_examples([file.name])}."
            )
    changed_count = sum(_overwrite_file(target, file) for target, file in targets.items())
    check_items(spec, split_dir)
    return [format_count(changed_count, "file")] if changed_count else []


def _revise_from_table(
    spec: TaskSpec, split_dir: Path, root: Path, files: list[Path], encoding: str | None
) -> TruthChanges:
    """Apply `files`, which are below `root`, in the first of these readings that is valid.

    1. If they have the original table's texts: as that table was read.
    2. As the task's own labels.
    3. As the original table's ids and labels.
    """
    reading = load_reading(split_dir)
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        if len(files) == 1:
            encoding = encoding or (reading.options.encoding if reading else None)
            files = [_convert_to_utf8(files[0], encoding, Path(directory))]
        if reading is None:
            return _revise_labels(spec, split_dir, files)
        source = files[0] if len(files) == 1 else root

        def revise_from_source(table: Table) -> TruthChanges:
            resolved_path = Path(directory, "resolved", f"{source.stem}.jsonl")
            write_resolved_table(spec, reading, table, resolved_path)
            changes = _revise_labels(spec, split_dir, [resolved_path])
            changes.notices.insert(0, "The file was read with the options of the table that this split was made from.")
            return changes

        errors = []
        with suppress(InputError):
            table = read_source_table(reading, source, has_texts=True)
            try:
                return revise_from_source(table)
            except InputError as error:
                errors.append(error)
        try:
            return _revise_labels(spec, split_dir, files)
        except InputError as error:
            errors.append(error)
        if len(files) == len(errors) == 1:
            with suppress(InputError):
                return revise_from_source(read_source_table(reading, source, has_texts=False))
        raise errors[0]


def _convert_to_utf8(path: Path, encoding: str | None, directory: Path) -> Path:
    """Return a copy in `directory` of the text file `path`, converted from `encoding`. Return a binary table as is."""
    if is_binary_table(path):
        return path
    with open_text(path, validate_encoding(encoding), has_encoding_option=True) as source:
        source.reconfigure(newline="")  # type: ignore[attr-defined]  # character offsets count a carriage return
        write_text(directory / path.name, iter(partial(source.read, 1 << 20), ""))
    return directory / path.name


def _revise_labels(spec: TaskSpec, split_dir: Path, files: list[Path]) -> TruthChanges:
    """Apply the labels, groups and slice values in `files`, and return the changes."""
    truth, records = load_truth(spec, split_dir, accept_source_ids=True), read_records(spec, split_dir)
    auxiliary_files = [file for file in files if file.name in (SEED_FILE, SUBGROUPS_FILE)]
    items = SplitItems(split_dir / "input" / ITEMS_FILE)
    items.add_records(chain(*records.values()))
    changes, cell_count, item_ids = TruthChanges(notices=items.notices), 0, _collect_ids(records)
    corrections = read_corrections(spec, [file for file in files if file not in auxiliary_files], items)
    for name, (table, keys, is_shared) in corrections.items():
        track = truth.get_track(name)
        target = track.spec.kind_declaration.target
        if is_shared and target.is_class:
            table = _remove_unlabelled_items(track.spec, records[name], table, keys[0], items, changes)
        elif is_shared:
            table = table.select_rows(find_track_rows(table, truth, name).nonzero()[0].tolist())
        _add_items(spec, name, records[name], table, items, changes)
        values = parse_targets(table, keys, track.spec)
        correctable_records = [record for record in records[name] if record["id"] not in items.ambiguous_ids]
        try:
            pairs = _pair_records(spec, track, correctable_records, table)
        except InputError as error:  # The notices name the rows that matched no item, such as one with an edited text.
            raise InputError(" ".join([str(error), *changes.notices])) from None
        for record, row in pairs:
            old_record = dict(record)
            record[target.field] = values[row]
            old_value = old_record.get(target.field)
            if old_value is None or _get_target_key(track.spec, record) != _get_target_key(track.spec, old_record):
                changes.add_label(record, track.spec, old_value, values[row])
        cell_count += sum(
            _revise_field(key, pairs, table) for key in list_metadata_fields(spec) if key in table.columns
        )
    if unlabelled_ids := sorted(item_ids - _collect_ids(records)):
        raise InputError(
            f"The new truth has no label in any track for {format_count(len(unlabelled_ids), 'item')} "
            f"({format_examples(unlabelled_ids)}). A correction cannot remove an item from the split."
        )
    write_json_lines(split_dir / TRUTH_FILE, chain(*records.values()))
    other_changes = [format_count(cell_count, "group or slice value")] * bool(cell_count)
    other_changes += [file.name for file in auxiliary_files if _overwrite_file(split_dir / file.name, file)]
    load_truth(spec, split_dir)
    if changes.label_count or other_changes:
        changes.descriptions = [format_count(changes.label_count, "label"), *other_changes]
    return changes


def _collect_ids(records: dict[str, list[Record]]) -> set[str]:
    return {record["id"] for record in chain(*records.values())}


def _remove_unlabelled_items(
    track: TrackSpec, records: list[Record], table: Table, key: str, items: SplitItems, changes: TruthChanges
) -> Table:
    """Remove from the `records` of `track` the items whose column `key` has no label. Return the other rows."""
    null_values = set(NOT_APPLICABLE) - set(map(normalise_spelling, track.labels))
    has_label = [normalise_spelling(cell) not in null_values for cell in table.columns[key]]
    unlabelled = (items.find_record(item_id) for item_id in compress(table.columns["id"], map(not_, has_label)))
    removed_ids = {record["id"] for record in unlabelled if record}
    for record in records:
        if record["id"] in removed_ids:
            changes.add_label(record, track, record[track.kind_declaration.target.field], None)
    records[:] = [record for record in records if record["id"] not in removed_ids]
    if not records:
        raise InputError(f"The new truth has no label for the track {quote_value(track.name)}. Remove its column.")
    return table.select_rows([index for index, is_labelled in enumerate(has_label) if is_labelled])


def _add_items(
    spec: TaskSpec, track: str, records: list[Record], table: Table, items: SplitItems, changes: TruthChanges
) -> None:
    """Append to the `records` of `track` one without a target for each row of `table` that only other tracks have."""
    track_ids, target_keys = {record["id"] for record in records}, {column.key for column in get_target_columns(spec)}
    matches = filter(None, map(items.find_record, table.columns["id"]))
    added = {record["id"]: record for record in matches if record["id"] not in track_ids}
    records += [
        {key: record[key] for key in record if key not in target_keys} | {"track": track} for record in added.values()
    ]
    if added:
        changes.notices.append(
            f"The track {quote_value(track)} gains {format_count(len(added), 'item')}. "
            "A run that has no prediction for one of them in that track becomes invalid."
        )


def _get_target_key(track: TrackSpec, record: Record) -> object:
    """Return a value that is equal for two records of `track` exactly if their targets are."""
    match record[track.kind_declaration.target.field]:
        case str(label):
            return normalise_label(label)
        case list(entries):
            return sorted(entries)
        case dict(probabilities):
            return {label: round(probability, 12) for label, probability in probabilities.items()}
        case value:
            return value


def _revise_field(key: str, pairs: list[tuple[Record, int]], table: Table) -> int:
    """Update the field `key` from `table`, and return how many values changed.

    A value that differs only in spelling keeps the stored spelling, so that it creates no new slice.
    """
    spellings = {normalise_label(record[key]): record[key] for record, _ in pairs if record.get(key)}
    changed_count = 0
    for record, row in pairs:
        value = normalise_cell(table.columns[key][row])
        if value and normalise_label(value) != normalise_label(record.get(key, "")):
            record[key], changed_count = spellings.setdefault(normalise_label(value), value), changed_count + 1
    return changed_count


def _pair_records(spec: TaskSpec, track: TrackTruth, records: list[Record], table: Table) -> list[tuple[Record, int]]:
    """Pair each of `records` with the index of the row of `table` that corrects it.

    `table` may cover only some partitions, since PAN has a truth.txt for each language.
    """
    if partition_field := spec.kind_declaration.partition_field:
        table_ids = set(map(normalise_id, table.get_required_cells("id")))
        partitions = {
            record[partition_field]
            for record in records
            if table_ids & {normalise_id(record["id"]), normalise_id(record.get("source_id", ""))}
        }
        records = [record for record in records if record[partition_field] in partitions] or records
    id_index = {record["id"].strip(): index for index, record in enumerate(records)}
    source_ids = tuple(record.get("source_id", "") for record in records) if track.source_ids else ()
    rows = align_rows(table, replace(track, id_index=id_index, source_ids=source_ids), subject="The new truth has")
    return list(zip(records, rows.tolist(), strict=True))


def _overwrite_file(target: Path, source: Path) -> bool:
    """Copy `source` to `target`, and return whether that changed the content."""
    differs = not (target.is_file() and filecmp.cmp(source, target, shallow=False))
    shutil.copyfile(source, target)
    return differs
