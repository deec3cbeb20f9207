"""Validation of the data of the task kinds whose input is items.jsonl."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import find_duplicates, normalise_label, normalise_text
from blindrun_tasks.data.truth import TrackTruth, Truth, split_by_track
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_ignored_name
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.json_lines import iter_input_chunks
from blindrun_tasks.spec import RESERVED_FIELDS, TaskSpec
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, TRUTH_FILE, Bundle, TrainingSummary
from blindrun_tasks.validation.label_leaks import (
    CERTAIN_Z_SCORE,
    has_field_leak,
    has_id_leak,
    has_order_leak,
    is_label_determined,
    select_independent_rows,
)
from blindrun_tasks.validation.public_data_leaks import (
    HiddenData,
    check_public_files,
    check_text_overlap,
    count_words,
    read_label_table,
)
from blindrun_tasks.validation.target_classes import classify_targets
from blindrun_tasks.validation.targets import (
    SPANS_FIELD,
    check_span_offsets,
    is_plain_target,
    is_target_copy,
    read_target_values,
)

TRAINING_FILES = ("train.jsonl", "dev.jsonl", "shots.jsonl")
_SECRET_FILE = re.compile(r"truth|gold|label|answer|solution|^seed\.", re.IGNORECASE)
_SECRET_FIELD = re.compile(r"(.*[_ .])?(labels?|gold|truth)([_ ].*)?|group|source_id", re.IGNORECASE)
_MAX_FIELDS = 100
_MAX_NESTING = 5
_MIN_CONTEXT_WORD_COUNT = 3  # a shorter value is a category, such as a language
_MARKED_LABEL = re.compile(r"__label__(\S+)|^([^\t]{1,200})(?=\t)|\t([^\t]{1,200})$")

Fields = dict[str, list[Any]]


def check_data(bundle: Bundle, truths: Mapping[str, Truth], inputs: Iterable[str] = ()) -> list[str]:
    """Raise InputError for data in `bundle` that disagrees with `truths` or leaks them, and return warnings.

    `inputs` names the input files besides items.jsonl, which the kind checks itself.
    """
    training = bundle.training_summary or _check_training_data(bundle)
    public_texts, public_groups = training.texts, training.groups
    hidden = []
    warnings = [] if public_texts else ["train/ has no labelled items, so the baselines have nothing to learn from."]
    texts: dict[str, set[str]] = {}
    groups: dict[str, set[str]] = {}
    hidden_splits = [split for split in truths if not bundle.spec.splits[split].public_labels]
    for split, truth in truths.items():
        try:
            warnings += _check_other_inputs(bundle.get_input_directory(split), [ITEMS_FILE, *inputs])
            fields = _read_items(bundle.get_input_directory(split) / ITEMS_FILE)
            _check_items(fields, truth)
            table = _read_target_table(bundle.spec, bundle.split_dir(split) / TRUTH_FILE)
            targets = _check_targets(bundle.spec, table, fields)
            keys = list(map(normalise_text, fields["text"]))
            if split in hidden_splits:
                warnings += _reject_leaks(fields, keys, truth, targets, checks_ids=not bundle.has_random_ids)
        except InputError as error:
            raise InputError(t"In the split {quote_value(split)}: {error}") from None
        texts[split], groups[split] = set(keys) - {""}, set(table.columns.get("group", ())) - {""}
        if split in hidden_splits:
            label_maps = [
                dict(zip(track.id_index, map(_format_target, targets[name]), strict=True))
                for name, track in truth.tracks.items()
            ]
            hidden.append(HiddenData(split, texts[split], label_maps=label_maps))
    for split in (name for name in truths if name != "smoke"):
        _reject_shared_groups("train/", public_groups, groups[split], split)
        warnings += check_text_overlap(
            "train/", texts[split] & public_texts, texts[split], split, is_hidden=split in hidden_splits
        )
        for public_split in (name for name in truths if split in hidden_splits and name not in hidden_splits):
            shared_texts = (texts[split] & texts[public_split]) - public_texts
            if shared_texts and public_split == "smoke":
                raise InputError(
                    f"The smoke split, which teams see in full, has {format_count(len(shared_texts), 'text')} of the "
                    f"hidden split {quote_value(split)}. Create it from public data."
                )
            source_name = f"The public split {quote_value(public_split)}"
            warnings += check_text_overlap(source_name, shared_texts, texts[split], split, is_hidden=True)
            _reject_shared_groups(source_name, groups[public_split], groups[split], split)
    compared_paths = [bundle.train_dir / name for name in TRAINING_FILES]
    compared_paths += [bundle.get_input_directory(split) / ITEMS_FILE for split in truths]
    return warnings + check_public_files(bundle, hidden, compared_paths)


def get_context_key(value: str) -> str:
    """Return the normalised text of a further field's `value`, or "" if it is too short to disclose an item's text."""
    return normalise_text(value) if count_words(value) >= _MIN_CONTEXT_WORD_COUNT else ""


def is_secret_field(name: str, spec: TaskSpec) -> bool:
    """Return whether the inputs of a task with `spec` must not have a field called `name`."""
    return bool(_SECRET_FIELD.fullmatch(name)) or not set(name.casefold().split(".")).isdisjoint(
        _get_target_fields(spec)
    )


def _get_target_fields(spec: TaskSpec) -> dict[str, bool]:
    """Return whether each of the target fields of `spec` allows lists."""
    return {track.kind_declaration.target.field: track.kind_declaration.target.allows_lists for track in spec.tracks}


def _format_target(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _read_items(path: Path) -> Fields:
    """Return the values of each field in the JSON Lines file `path`, with None for a missing one."""
    if not path.is_file():
        raise InputError(f"input/{path.name} is missing.")
    fields: Fields = {"id": [], "text": []}
    for line_numbers, items in iter_input_chunks(path):
        for line_number, item in zip(line_numbers, items, strict=True):
            if type(item.get("id")) not in (str, int) or not isinstance(item.get("text"), str):
                raise InputError(f"Line {line_number} of {path.name} needs an 'id' and a 'text', both strings.")
        items = [_flatten_item(item) if dict in map(type, item.values()) else item for item in items]
        for name in sorted(set().union(*items) - fields.keys())[: _MAX_FIELDS + 1]:
            fields[name] = [None] * len(fields["id"])
        if len(fields) > _MAX_FIELDS:
            raise InputError(f"{path.name} has more than {_MAX_FIELDS} fields. Remove the unused ones.")
        for name, values in fields.items():
            values += [item.get(name) for item in items]
    fields["id"] = [str(item_id).strip() for item_id in fields["id"]]
    return fields


def _flatten_item(item: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Flatten `item`, so that a nested field is checked like any other: `{"meta": {"a": 1}}` gives `{"meta.a": 1}`."""
    flat: dict[str, Any] = {}
    for name, value in item.items():
        if isinstance(value, dict) and depth < _MAX_NESTING:
            flat |= {
                f"{name}.{inner_name}": inner_value
                for inner_name, inner_value in _flatten_item(value, depth + 1).items()
            }
        else:
            flat[name] = value
    return flat


def _check_training_data(bundle: Bundle) -> TrainingSummary:
    """Validate the training files of `bundle`, and return their normalised texts and their groups."""
    texts: set[str] = set()
    groups: set[str] = set()
    for path in (bundle.train_dir / name for name in TRAINING_FILES):
        if not path.is_file() or not (fields := _read_items(path))["id"]:
            continue
        table = _read_target_table(bundle.spec, path)
        if "track" in table.columns or len(bundle.spec.tracks) == 1:
            table.columns["text"] = fields["text"]
            _require_plain_targets(bundle.spec, path, table, _check_targets(bundle.spec, table, fields))
        texts.update(map(normalise_text, fields["text"]))
        for name in fields.keys() - {*RESERVED_FIELDS, *_get_target_fields(bundle.spec)}:
            contexts = {value for value in fields[name] if isinstance(value, str)}
            texts.update(filter(None, map(get_context_key, contexts)))
        groups.update(table.columns.get("group", ()))
    return TrainingSummary(texts, groups - {""})


def _require_plain_targets(spec: TaskSpec, path: Path, table: Table, targets: Mapping[str, list[Any]]) -> None:
    """Raise InputError unless the training file `path` has `targets`, those parsed from `table`, in their plain form.

    Systems read the file with a JSON parser alone, and would misread `"a,b"` or a flat list of offsets.
    """
    expected = {
        line_number: (target.field, value)
        for name, rows in split_by_track(spec, table).items()
        if not (target := spec.get_track(name).kind_declaration.target).is_class
        for line_number, value in zip(rows.rows, targets[name], strict=True)
    }
    for line_numbers, items in iter_input_chunks(path) if expected else ():
        for line_number, item in zip(line_numbers, items, strict=True):
            field, value = expected.get(line_number, ("", None))
            if field and not is_plain_target(item.get(field), value):
                raise InputError(
                    f"Line {line_number} of {path.name} has {field!r} in a form that systems would misread. Write it "
                    f"as {json.dumps(value, ensure_ascii=False)[:200]}, or let `blindrun prepare table` convert it."
                )


def _read_target_table(spec: TaskSpec, path: Path) -> Table:
    """Return the ids, groups, tracks and targets in `path`, a training file or a truth."""
    fields = _get_target_fields(spec)
    columns = [Column(field, required=len(fields) == 1, allows_lists=fields[field]) for field in fields]
    columns += [Column("id"), Column("group", required=False), Column("track", required=False)]
    return read_table(path, TableSchema(columns))


def _check_targets(spec: TaskSpec, table: Table, fields: Fields) -> dict[str, list[Any]]:
    """Validate the targets in `table`, and return them by track. `fields` has the texts that `table` lacks."""
    targets = {}
    for name, rows in split_by_track(spec, table).items():
        track = spec.get_track(name)
        if (field := track.kind_declaration.target.field) not in rows.columns:
            raise InputError(f"{quote_value(table.name)} has no field {field!r} for the track {quote_value(name)}.")
        targets[name] = read_target_values(rows, track)
        if field == SPANS_FIELD:
            text_by_id = dict(zip(fields["id"], fields["text"], strict=True))
            texts = rows.columns.get("text") or [text_by_id[item_id] for item_id in rows.get_required_cells("id")]
            check_span_offsets(rows, targets[name], texts)
    return targets


def _check_other_inputs(directory: Path, expected: list[str]) -> list[str]:
    other_paths = sorted(
        {path for path in directory.rglob("*") if path.is_file()} - {directory / name for name in expected}
    )
    for path in other_paths:
        if _SECRET_FILE.search(path.name) or read_label_table(path):
            raise InputError(
                f"input/ holds {quote_value(path.name)}, which looks like labels that submissions could read."
            )
    names = [path.name for path in other_paths if not is_ignored_name(path.name)]
    return (
        [f"Submissions on {quote_value(directory.parent.name)} can also read {format_examples(names)}."]
        if names
        else []
    )


def _check_items(fields: Fields, truth: Truth) -> None:
    if secret_fields := [name for name in fields if is_secret_field(name, truth.spec)]:
        raise InputError(
            f"{ITEMS_FILE} has the field {format_examples(secret_fields)}, which belongs in {TRUTH_FILE} alone."
        )
    ids = dict.fromkeys(fields["id"])
    truth_ids = dict.fromkeys(item_id for track in truth.tracks.values() for item_id in track.id_index)
    if len(ids) == len(fields["id"]) and ids.keys() == truth_ids.keys():
        return
    _reject_ids(find_duplicates(fields["id"]), f"{ITEMS_FILE} repeats")
    _reject_ids((item_id for item_id in ids if item_id not in truth_ids), f"{TRUTH_FILE} has no line for")
    _reject_ids((item_id for item_id in truth_ids if item_id not in ids), f"{ITEMS_FILE} has no line for")


def _reject_ids(ids: Iterable[str], problem: str) -> None:
    if invalid_ids := list(ids):
        raise InputError(f"{problem} {format_count(len(invalid_ids), 'id')}: {format_examples(invalid_ids)}.")


def _reject_leaks(
    fields: Fields, texts: list[str], truth: Truth, targets: Mapping[str, list[Any]], *, checks_ids: bool
) -> list[str]:
    visible_fields = {
        f"The field {quote_value(name)}": values for name, values in fields.items() if name not in ("id", "text")
    }
    if "track" in fields:
        tracks_by_text = defaultdict(set)
        for text, track in zip(texts, fields["track"], strict=True):
            tracks_by_text[text].add(str(track))
        visible_fields["The set of tracks that include a text"] = [sorted(tracks_by_text[text]) for text in texts]
    return [
        warning
        for name, track in truth.tracks.items()
        for warning in _check_track(fields, visible_fields, track, targets[name], checks_ids=checks_ids)
    ]


def _check_track(
    fields: Fields, visible_fields: Fields, truth: TrackTruth, targets: list[Any], *, checks_ids: bool
) -> list[str]:
    """Raise InputError if `visible_fields`, the order, the ids or the texts leak `targets`, those of `truth`."""
    index_by_id = {item_id: index for index, item_id in enumerate(truth.id_index)}
    indices = np.array([index_by_id.get(item_id, -1) for item_id in fields["id"]])
    rows, target = np.flatnonzero(indices >= 0), truth.spec.kind_declaration.target
    classes = classify_targets(target, [targets[index] for index in indices[rows].tolist()])
    independent_rows = select_independent_rows(truth.group[indices[rows]].tolist(), classes.primary)
    classes, tested_rows = classes.select_rows(independent_rows), rows[independent_rows].tolist()
    labels = classes.primary

    def is_copy(cells: list[Any]) -> bool:
        row_cells, row_texts = ([column[row] for row in rows.tolist()] for column in (cells, fields["text"]))
        return is_target_copy(row_cells, [targets[index] for index in indices[rows].tolist()], row_texts, truth.spec)

    for name, values in visible_fields.items():
        if has_field_leak([values[row] for row in tested_rows], labels, CERTAIN_Z_SCORE, classes.secondary) or (
            not target.is_class and is_copy(values)
        ):
            raise InputError(f"{name} in {ITEMS_FILE} leaks the label. Remove it from the inputs.")
    if has_order_leak(labels, CERTAIN_Z_SCORE, classes.secondary):
        raise InputError(f"The order of {ITEMS_FILE} leaks labels. Shuffle its lines.")
    if checks_ids and has_id_leak(
        [fields["id"][row] for row in tested_rows], labels, CERTAIN_Z_SCORE, classes.secondary
    ):
        raise InputError("The ids leak labels. Use random ones, as `blindrun prepare` does.")
    for side in () if target.is_class else (0, -1):
        if is_copy([text.split("\t")[side] if "\t" in text else "" for text in fields["text"]]):
            raise InputError("The texts hold their labels, beside a tab. Remove them.")
    texts = [fields["text"][row].strip() for row in tested_rows]
    marks = (_MARKED_LABEL.findall(text) if "\t" in text or "__" in text else () for text in texts)
    label_keys = set(map(normalise_label, truth.spec.labels))
    if is_label_determined(
        [
            frozenset(label_keys & {normalise_label("".join(mark)) for mark in matches}) if matches else frozenset()
            for matches in marks
        ],
        labels,
    ):
        raise InputError("The texts hold their labels, beside a tab or after __label__. Remove them.")
    for position, words in (
        ("start", (text.partition(" ")[0] for text in texts)),
        ("end", (text.rpartition(" ")[2] for text in texts)),
    ):
        if is_label_determined(list(words), labels):
            return [
                f"The word at the {position} of each hidden text determines its label. Is the label part of the text?"
            ]
    return []


def _reject_shared_groups(source_name: str, public_groups: set[str], groups: set[str], split: str) -> None:
    if shared := sorted(public_groups & groups):
        raise InputError(
            f"{source_name} has items of {format_count(len(shared), 'group')} of the split {quote_value(split)}: "
            f"{format_examples(shared)}. Keep each group in one split."
        )
