"""Loading a split's ground truth into the arrays that every run is scored against."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import MappingProxyType
from typing import Any

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples, quote_value
from blindrun_tasks.core.normalisation import (
    expand_scientific_notation,
    find_duplicates,
    index_values,
    normalise_label,
    normalise_spelling,
)
from blindrun_tasks.data.id_index import IdIndex
from blindrun_tasks.data.subgroups import locate_subgroups, read_subgroups
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, Table, TableSchema, read_table
from blindrun_tasks.formats.tables.cells import convert_to_list, count_characters, encode_cells, has_values, hash_cells
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.spec.bundle_layout import SEED_FILE, TRUTH_FILE
from blindrun_tasks.statistics.resampling import Resampling, make_read_only
from blindrun_tasks.statistics.slicing import Slicing
from blindrun_tasks.statistics.subgroups import Subgroups

MAX_SLICE_CELLS = 4000  # slices x labels, in one slicing
MAX_SPLIT_CELLS = 20_000  # the same in all of a split's slicings and tracks; each takes 24 KB
MAX_SLICE_NAME_LENGTH = 1000
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

_Slices = tuple[tuple[str, ...], np.ndarray]  # the slice names, and each item's slice index


@dataclass(frozen=True)
class TrackTruth:
    """The ground truth of one track of a split, with its slicings and bootstrap weights."""

    spec: TrackSpec
    id_index: Mapping[str, int]  # maps each id to its index in the arrays
    source_ids: tuple[str, ...]  # empty unless `accept_source_ids` is set and `prepare` replaced the ids
    label: np.ndarray  # each item's class index; 0 throughout if the kind's target is not a class
    group: np.ndarray  # each item's group index
    slicings: tuple[Slicing, ...]  # the whole split first
    subgroups: Subgroups | None = None  # of a bias task
    targets: Any = None  # the result of `Target.reader`, if the kind's target is not a class
    partition_count: int = 0  # the distinct values of the kind's `partition_field`

    @cached_property
    def id_character_count(self) -> int:
        return count_characters(self.id_index.ids if isinstance(self.id_index, IdIndex) else list(self.id_index))

    def format_target(self, item_id: str) -> str:
        """Return the true target of `item_id` as text. The kind must have item outcomes."""
        formatter, index = self.spec.kind_declaration.target.formatter, self.id_index[item_id]
        return str(resolve_name(formatter)(self, index) if formatter else self.spec.labels[self.label[index]])


@dataclass(frozen=True)
class Truth:
    """The ground truth of a split. It is immutable, so threads can share it."""

    spec: TaskSpec
    tracks: Mapping[str, TrackTruth]

    def get_track(self, name: str) -> TrackTruth:
        """Return the truth of the track `name`. Raise InputError if this split has no items for it."""
        if name not in self.tracks:
            raise InputError(f"This split has no items for the track {quote_value(name)}. Remove its rows.")
        return self.tracks[name]


def load_truth(spec: TaskSpec, split_dir: Path, *, accept_source_ids: bool = False, new: bool = False) -> Truth:
    """Load the ground truth from the files in `split_dir`, outside input/.

    `accept_source_ids` lets predictions use the original ids where `prepare` replaced them because they leaked labels.
    Use it only on the organiser's machine: a participant could guess such ids, and their labels with them. `new` also
    enforces the limits on slices, which an already stored split may exceed.
    """
    fields = dict.fromkeys(field for fields in spec.slice_fields for field in fields)
    columns = [Column("id"), *get_target_columns(spec), Column("track", required=len(spec.tracks) > 1)]
    columns += [Column(key, required=False) for key in ("group", *fields, *["source_id"] * accept_source_ids)]
    try:
        table = read_table(split_dir / TRUTH_FILE, TableSchema(columns))
        seed = _read_seed(split_dir)
        tables = split_by_track(spec, table)
        slices = {name: _compute_track_slices(spec, spec.get_track(name), rows) for name, rows in tables.items()}
        if new:
            _check_slices(spec, slices)
        tracks = {
            name: _build_track_truth(spec.get_track(name), rows, slices[name], seed) for name, rows in tables.items()
        }
        if spec.kind_declaration.has_subgroups:
            subgroups = read_subgroups(split_dir)
            _check_slice_names(subgroups if new else ())
            members = locate_subgroups(subgroups, {name: track.id_index for name, track in tracks.items()})
            min_class_sizes = [subgroup.min_class_size for subgroup in subgroups.values()]
            tracks = {name: _attach_subgroups(track, members[name], min_class_sizes) for name, track in tracks.items()}
    except InputError as error:
        raise InputError(t"In the split {quote_value(split_dir.name)}: {error}") from None
    return Truth(spec.model_copy(deep=True), MappingProxyType(tracks))


def get_target_columns(spec: TaskSpec) -> list[Column]:
    """Return the columns of truth.jsonl or a training file that hold the targets: one for each kind of track."""
    targets = dict.fromkeys(track.kind_declaration.target for track in spec.tracks)
    return [Column(target.field, required=len(targets) == 1, allows_lists=target.allows_lists) for target in targets]


def check_target_cells(table: Table, track: TrackSpec) -> None:
    """Raise InputError unless each row of `table`, which `get_target_columns` describes, has the field of `track`."""
    field = track.kind_declaration.target.field
    if field not in table.columns:
        table.reject_rows(range(len(table.rows)), f"no {field}", f"The track {quote_value(track.name)} needs it.")
    if not track.kind_declaration.target.is_class:  # An empty list is written out, so that no omission passes for one.
        table.get_required_cells(field)


def split_by_track(spec: TaskSpec, table: Table, default: str | None = None, *, option: str = "") -> dict[str, Table]:
    """Return the rows of `table` for each track that has any, in the order of `spec.tracks`.

    `default` names the track of a table that has no track values. `option` sets it, and is named in the error.
    """
    if not has_values(table.get_cells("track")):
        hint = "a 'track' field in each row" + f", or with {option}" * bool(option)
        return {spec.get_track(default, option=hint).name: table}
    spellings, codes = encode_cells(table.strip_required_cells("track"))
    track_names = np.array([spec.get_track(spelling).name for spelling in spellings])
    row_indices = {track.name: np.flatnonzero((track_names == track.name)[codes]) for track in spec.tracks}
    return {name: table.select_rows(indices.tolist()) for name, indices in row_indices.items() if len(indices)}


def find_labels(table: Table, track: TrackSpec, key: str = "label") -> np.ndarray:
    """Return each row's label as its index among the labels of `track`, or -1 if it is none of them."""
    spellings, codes = encode_cells(table.get_cells(key))
    exact_indices = {normalise_label(label): index for index, label in enumerate(track.labels)}
    indices = {spelling: exact_indices.get(normalise_label(spelling), -1) for spelling in spellings}
    keys = [normalise_spelling(label) for label in track.labels]
    loose_indices = {key: index for index, key in enumerate(keys)} | dict.fromkeys(find_duplicates(keys), -1)
    indices |= {
        spelling: loose_indices.get(normalise_spelling(expand_scientific_notation(spelling)), -1)
        for spelling, index in indices.items()
        if index < 0
    }
    return encode_values(spellings, indices)[codes]


def encode_labels(table: Table, track: TrackSpec, key: str = "label") -> np.ndarray:
    """Return each row's label as its index among the labels of `track`. Raise InputError for an unknown one."""
    encoded = find_labels(table, track, key)
    if len(unknown_rows := np.flatnonzero(encoded < 0)):
        table.get_required_cells(key)
        unknown = dict.fromkeys(table.columns[key][row] for row in unknown_rows)
        hint = f"The labels are {format_examples(track.labels, 20)}."
        table.reject_rows(unknown_rows, f"an unknown label ({format_examples(unknown)})", hint)
    return encoded


def encode_values(values: Sequence[str], indices: Mapping[str, int]) -> np.ndarray:
    """Return the index in `indices` of each of `values`, as an array."""
    return np.fromiter(map(indices.__getitem__, values), np.int64, len(values))


def _read_seed(split_dir: Path) -> bytes:
    """Return the digest of seed.txt or, in a bundle without one, of the truth, which is as secret and as stable."""
    path = split_dir / SEED_FILE
    with (path if path.is_file() else split_dir / TRUTH_FILE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _build_track_truth(track: TrackSpec, table: Table, slices: list[_Slices], seed: bytes) -> TrackTruth:
    ids = table.strip_required_cells("id")
    id_index = IdIndex(ids)
    if not id_index.has_distinct_hashes and (duplicates := find_duplicates(convert_to_list(ids))):
        raise InputError(f"{TRUTH_FILE} repeats {format_count(len(duplicates), 'id')}: {format_examples(duplicates)}.")
    kind = track.kind_declaration
    check_target_cells(table, track)
    if kind.target.reader:
        label, targets = np.zeros(len(ids), np.int64), resolve_name(kind.target.reader)(table, track)
    else:
        label, targets = encode_labels(table, track, kind.target.field), None
    label, group = make_read_only(label), make_read_only(_encode_groups(table))
    resampling = Resampling.draw(group, seed)
    class_count = len(track.labels) if kind.target.is_class else 1
    slicings = tuple(
        Slicing.build(names, slice_indices, label=label, class_count=class_count, group=group, resampling=resampling)
        for names, slice_indices in slices
    )
    source_ids = tuple(table.columns.get("source_id", ()))
    partition_count = len(set(table.columns.get(kind.partition_field, ()))) if kind.partition_field else 0
    return TrackTruth(
        track, id_index, source_ids, label, group, slicings, targets=targets, partition_count=partition_count
    )


def _count_classes(track: TrackSpec) -> int:
    """Return the number of labels for which scoring `track` keeps counts in each slice."""
    target = track.kind_declaration.target
    return len(track.labels) if target.is_class or target.has_label_columns else 1


def _attach_subgroups(truth: TrackTruth, members: Mapping[str, np.ndarray], min_class_sizes: list[int]) -> TrackTruth:
    if truth.spec.positive is None or not members:
        return truth
    is_positive, resampling = truth.label == truth.spec.labels.index(truth.spec.positive), truth.slicings[0].resampling
    subgroups = Subgroups.build(
        members, is_positive=is_positive, group=truth.group, resampling=resampling, min_class_sizes=min_class_sizes
    )
    return replace(truth, subgroups=subgroups)


def _encode_groups(table: Table) -> np.ndarray:
    """Return each row's group index, in order of first appearance. A row without a group is a singleton group."""
    hashes = np.sort(hash_cells(table.get_cells("group")))
    rows = np.arange(len(table.rows))
    if (hashes[1:] != hashes[:-1]).all():
        return rows
    names, codes = encode_cells(table.get_cells("group"))
    is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0
    is_singleton = codes == (names.index("") if "" in names else -1)
    return (np.cumsum(is_first | is_singleton) - 1)[np.where(is_singleton, rows, rows[is_first][codes])]


def _check_slices(spec: TaskSpec, slices: Mapping[str, list[_Slices]]) -> None:
    cell_count = sum(
        len(names) * _count_classes(spec.get_track(track)) for track in slices for names, _ in slices[track]
    )
    if cell_count > MAX_SPLIT_CELLS:
        raise InputError(
            f"The number of slices times labels is {cell_count:,} over all tracks, and the maximum is "
            f"{MAX_SPLIT_CELLS:,}. Slice by fewer fields."
        )
    _check_slice_names(name for slicings in slices.values() for names, _ in slicings for name in names)


def _check_slice_names(names: Iterable[str]) -> None:
    """Raise InputError for slice `names` that cannot be stored: PostgreSQL rejects NUL and lone surrogates."""
    if invalid_names := [name for name in names if len(name) > MAX_SLICE_NAME_LENGTH or _UNSTORABLE.search(name)]:
        raise InputError(
            f"A slice's name has at most {MAX_SLICE_NAME_LENGTH:,} characters, and no NUL or lone surrogate: "
            f"{format_examples(invalid_names)}. Fix those values."
        )


def _compute_track_slices(spec: TaskSpec, track: TrackSpec, table: Table) -> list[_Slices]:
    present = (fields for fields in [(), *spec.slice_fields] if all(field in table.columns for field in fields))
    return [_compute_slices(table, fields, _count_classes(track)) for fields in present]


def _compute_slices(table: Table, fields: tuple[str, ...], class_count: int) -> _Slices:
    """Return the names of the slices that crossing `fields` gives, and each row's slice index."""
    names, slice_indices = [""], np.zeros(len(table.rows), np.int64)
    for field in fields:
        unsorted_values, codes = encode_cells(table.get_cells(field))
        values = sorted(unsorted_values)
        crossed = slice_indices * len(values) + encode_values(unsorted_values, index_values(values))[codes]
        present = np.flatnonzero(np.bincount(crossed)) if len(values) <= MAX_SLICE_CELLS else crossed
        if len(present) * class_count > MAX_SLICE_CELLS:
            raise InputError(
                f"Slicing by {quote_value(','.join(fields))} gives too many slices: with {class_count} labels, "
                f"the maximum is {MAX_SLICE_CELLS // class_count:,}. Slice by a field with fewer values."
            )
        pairs = (divmod(code, len(values)) for code in present.tolist())
        names = [f"{names[outer]}{',' if names[outer] else ''}{field}={values[inner]}" for outer, inner in pairs]
        slice_indices = np.searchsorted(present, crossed)
    return tuple(names), slice_indices
