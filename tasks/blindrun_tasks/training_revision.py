"""Revising a task's training data: applying an upload, describing the changes, and updating the smoke split."""

import filecmp
import json
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import normalise_id, normalise_text
from blindrun_tasks.data.truth import load_truth, split_by_track
from blindrun_tasks.declarations.kinds import InputLayout
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_packed_directory, list_visible_files, open_unpacked
from blindrun_tasks.formats.tables import Column, Table, TableSchema, has_table_suffix, read_table
from blindrun_tasks.formats.tables.json_lines import iter_input_chunks
from blindrun_tasks.formats.writers import write_json_lines
from blindrun_tasks.spec import TaskSpec, TrackSpec, find_track
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, MAX_BUNDLE_BYTES, MAX_BUNDLE_FILES, SUBGROUPS_FILE, TRUTH_FILE
from blindrun_tasks.validation.items import TRAINING_FILES
from blindrun_tasks.validation.targets import read_target_values

MIN_SMOKE_ITEM_COUNT = 10  # on each track
_ITEM_LAYOUTS = (InputLayout.ITEMS, InputLayout.GRAPH)

type Record = dict[str, Any]


def revise_training_data(spec: TaskSpec, train_directory: Path, path: Path) -> None:
    """Apply the upload at `path` to the files in `train_directory`.

    A file with the name of an existing one replaces it, any other archive replaces all files, and any other table
    corrects or adds the items that it lists. The caller validates the result.
    """
    if (target := train_directory / path.name).is_file():
        shutil.copyfile(path, target)
    elif is_packed_directory(path):
        _replace_files(train_directory, path)
    elif has_table_suffix(path) and spec.kind_declaration.input_layout in _ITEM_LAYOUTS:
        _apply_corrections(spec, train_directory, path)
    else:
        names = format_examples([file.name for file in sorted(train_directory.iterdir()) if file.is_file()])
        raise InputError(
            f"Expected a zip of all the training files{f', or one of {names}' if names else ''}; "
            f"got {quote_value(path.name)}."
        )


def describe_changes(spec: TaskSpec, old_directory: Path, new_directory: Path) -> list[str]:
    """Return a sentence for each difference between two versions of the training data."""
    old_names, new_names = (set(_list_file_names(directory)) for directory in (old_directory, new_directory))
    changes, changed_names = [], []
    for name in sorted(old_names & new_names):
        if filecmp.cmp(old_directory / name, new_directory / name, shallow=False):
            continue
        has_items = name in TRAINING_FILES and spec.kind_declaration.input_layout in _ITEM_LAYOUTS
        if has_items and (item_changes := _describe_item_changes(spec, old_directory / name, new_directory / name)):
            changes += [f"{name}: {change}." for change in item_changes]
        else:
            changed_names.append(name)
    names_by_verb = {"changed": changed_names, "added": new_names - old_names, "removed": old_names - new_names}
    return changes + [f"{_describe_group(names, 'file', verb)}." for verb, names in names_by_verb.items() if names]


def update_smoke_split(
    spec: TaskSpec, old_directory: Path, new_directory: Path, split_directory: Path, *, can_remove_items: bool
) -> list[str]:
    """Carry the changes between two versions of the training data over to the smoke split in `split_directory`.

    Smoke items are copies of training items under other ids, so they are matched by text. Return what was done.
    """
    layout, items_path = spec.kind_declaration.input_layout, split_directory / "input" / ITEMS_FILE
    if layout not in _ITEM_LAYOUTS:
        return []
    try:
        items, records = list(_read_records(items_path)), list(_read_records(split_directory / TRUTH_FILE))
    except InputError:  # a truth in another table format
        return []
    texts = {_get_id(item): normalise_text(item["text"]) for item in items}
    old, new = (_index_targets(spec, directory, set(texts.values())) for directory in (old_directory, new_directory))
    corrected_count, removed_ids = 0, set()
    for record in records:
        track = _get_track(spec, record)
        key, field = (track.name, texts.get(_get_id(record), "")), track.kind_declaration.target.field
        target_key = _get_target_key(record.get(field))
        if old[key] and not new[key]:
            removed_ids.add(_get_id(record))
        elif target_key in old[key].keys() - new[key].keys():
            candidates = new[key].keys() - old[key].keys() or new[key].keys()
            record[field], corrected_count = new[key][min(candidates)], corrected_count + 1
    changes = [f"Smoke split: {format_count(corrected_count, 'label')} changed."] if corrected_count else []
    retained_records = [record for record in records if _get_id(record) not in removed_ids]
    counts = Counter(_get_track(spec, record).name for record in retained_records)
    is_large_enough = all(counts[_get_track(spec, record).name] >= MIN_SMOKE_ITEM_COUNT for record in records)
    has_references = layout is InputLayout.GRAPH or (split_directory / SUBGROUPS_FILE).exists()
    item_count = format_count(len(removed_ids), "item")
    if removed_ids and can_remove_items and is_large_enough and not has_references:
        records = retained_records
        write_json_lines(items_path, (item for item in items if _get_id(item) not in removed_ids))
        changes.append(f"Smoke split: {item_count} removed.")
    elif removed_ids:
        changes.append(f"The smoke split keeps {item_count} that the training data no longer has.")
    if corrected_count or records is retained_records:
        write_json_lines(split_directory / TRUTH_FILE, records)
        load_truth(spec, split_directory)
    return changes


def _replace_files(train_directory: Path, archive: Path) -> None:
    with open_unpacked(archive, max_bytes=MAX_BUNDLE_BYTES, max_files=MAX_BUNDLE_FILES) as root:
        names = _list_file_names(root)
        if not names:
            raise InputError("The archive holds no files.")
        if any(Path(name).name == "task.yaml" for name in names):
            raise InputError("This archive is a task bundle. Zip only its train/ directory, or push the bundle.")
        # Zipping the directory itself adds an enclosing directory, which the current version does not have.
        top_names = {name.partition("/")[0] for name in names}
        if len(top_names) == 1 and (root / min(top_names)).is_dir() and not (train_directory / min(top_names)).exists():
            root /= min(top_names)
        shutil.rmtree(train_directory)
        for name in _list_file_names(root):
            (train_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(root / name, train_directory / name)


def _apply_corrections(spec: TaskSpec, train_directory: Path, path: Path) -> None:
    """Set the target, and the text and group if given, of each row's item. A row with a new id extends train.jsonl."""
    files = {name: list(_read_records(train_directory / name)) for name in TRAINING_FILES}
    records_by_id: dict[str, list[Record]] = defaultdict(list)
    for record in (record for records in files.values() for record in records):
        records_by_id[_get_id(record)].append(record)
    original_lines = {name: json.dumps(records) for name, records in files.items()}
    for track_name, table in split_by_track(spec, _read_corrections(spec, path)).items():
        track = spec.get_track(track_name)
        field, ids = track.kind_declaration.target.field, table.get_required_cells("id")
        if field not in table.columns:
            raise InputError(
                f"{quote_value(path.name)} has no column {field!r} for the track {quote_value(track_name)}."
            )
        targets, counts = read_target_values(table, track), Counter(map(normalise_id, ids))
        repeated_rows = (row for row, item_id in enumerate(ids) if counts[normalise_id(item_id)] > 1)
        table.reject_rows(repeated_rows, "a repeated id", "List each item once for each track.")
        unknown_rows = []
        for row, (item_id, target) in enumerate(zip(ids, targets, strict=True)):
            cells = {key: table.columns[key][row] for key in ("text", "group") if key in table.columns}
            cells = {key: cell for key, cell in cells.items() if cell.strip()}
            records = records_by_id[normalise_id(item_id)]
            if not records and "text" not in cells:
                unknown_rows.append(row)
                continue
            if not any(_get_track(spec, record) is track for record in records):
                shared = {key: records[0][key] for key in ("id", "text", "group") if records and key in records[0]}
                track_field = {"track": track.name} if len(spec.tracks) > 1 else {}
                records.append({"id": item_id.strip()} | shared | track_field)
                files[TRAINING_FILES[0]].append(records[-1])
            for record in records:
                record |= cells
                if _get_track(spec, record) is track and _get_target_key(record.get(field)) != _get_target_key(target):
                    record[field] = target
        hint = "Use the ids in the training files, or add a `text` column for new items."
        table.reject_rows(unknown_rows, "an id that the training data does not have", hint)
    for name, records in files.items():
        if json.dumps(records) != original_lines[name]:
            write_json_lines(train_directory / name, records)


def _read_corrections(spec: TaskSpec, path: Path) -> Table:
    targets = {track.kind_declaration.target.field: track.kind_declaration.target for track in spec.tracks}
    columns = [Column("id", ("id", spec.id_column), fallback_pattern="* id")]
    columns += [
        Column(
            field,
            (field, spec.label_column) if len(targets) == 1 else (),
            required=len(targets) == 1,
            allows_lists=target.allows_lists,
        )
        for field, target in targets.items()
    ]
    columns += [Column(key, required=False) for key in ("text", "track", "group")]
    table = read_table(path, TableSchema(columns))
    if not table.rows:
        raise InputError(f"{quote_value(path.name)} has no rows.")
    return table


def _describe_item_changes(spec: TaskSpec, old_path: Path, new_path: Path) -> list[str]:
    old, new = (
        {(_get_id(record), _get_track(spec, record).name): record for record in _read_records(path)}
        for path in (old_path, new_path)
    )
    old_ids, new_ids = ({item_id for item_id, _ in records} for records in (old, new))
    ids_by_verb = {"added": new_ids - old_ids, "removed": old_ids - new_ids, "relabelled": set(), "edited": set()}
    for key in (key for key in old.keys() | new.keys() if old.get(key) != new.get(key)):
        if key[0] not in old_ids or key[0] not in new_ids:
            continue
        field, before, after = spec.get_track(key[1]).kind_declaration.target.field, old.get(key, {}), new.get(key, {})
        if _get_target_key(before.get(field)) != _get_target_key(after.get(field)):
            ids_by_verb["relabelled"].add(key[0])
        if before and after and before | {field: None} != after | {field: None}:
            ids_by_verb["edited"].add(key[0])
    return [_describe_group(ids, "item", verb) for verb, ids in ids_by_verb.items() if ids]


def _describe_group(names: Iterable[str], noun: str, verb: str) -> str:
    sorted_names = sorted(names)
    return f"{format_count(len(sorted_names), noun)} {verb} ({format_examples(sorted_names)})"


def _index_targets(spec: TaskSpec, directory: Path, texts: set[str]) -> dict[tuple[str, str], dict[str, Any]]:
    """Return the targets of the training items with one of the normalised `texts`, by track, text and target key."""
    targets: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)
    for record in (record for name in TRAINING_FILES for record in _read_records(directory / name)):
        if (text := normalise_text(str(record.get("text", "")))) and text in texts:
            track = _get_track(spec, record)
            if (target := record.get(track.kind_declaration.target.field)) is not None:
                targets[track.name, text][_get_target_key(target)] = target
    return targets


def _get_target_key(target: Any) -> str:
    """Return a string that is equal for equal targets. A label may be written as an integer."""
    return json.dumps(target, sort_keys=True) if isinstance(target, list | dict) else str(target)


def _get_track(spec: TaskSpec, record: Record) -> TrackSpec:
    return find_track(spec.tracks, str(record.get("track", ""))) or spec.tracks[0]


def _get_id(record: Record) -> str:
    return normalise_id(str(record.get("id", "")))


def _read_records(path: Path) -> Iterator[Record]:
    for _, records in iter_input_chunks(path) if path.is_file() else ():
        yield from records


def _list_file_names(directory: Path) -> list[str]:
    return [path.relative_to(directory).as_posix() for path in list_visible_files(directory)]
