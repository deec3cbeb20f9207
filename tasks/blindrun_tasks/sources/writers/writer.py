"""The writer of bundles of labelled texts. The same draft always gives the same bytes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, filterfalse, repeat
from json.encoder import encode_basestring as encode
from pathlib import Path

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_encoded_lines, write_text
from blindrun_tasks.sources.base.draft import BundleDraft, Item, PreparationReport
from blindrun_tasks.sources.base.group_sampling import sample_groups
from blindrun_tasks.sources.base.seeded_random import SeededRandom
from blindrun_tasks.sources.writers.builder import build_draft_bundle, write_seed
from blindrun_tasks.sources.writers.draft_leaks import has_leaking_ids
from blindrun_tasks.sources.writers.report import count_labels, report_missing_labels, report_text_anomalies
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.spec.bundle_layout import ITEMS_FILE, READING_FILE, TRUTH_FILE, Bundle, TrainingSummary
from blindrun_tasks.validation.items import get_context_key

SMOKE_ITEM_COUNT = 120
# Shuffling a large pool is slow, so the smoke items of one are drawn from a random subset of it.
_MAX_SMOKE_POOL_SIZE = 50_000
_SMOKE_SUBSET_SIZE = 5000


def write_bundle(draft: BundleDraft, output: Path) -> PreparationReport:
    """Write `draft` to `output`, as a zip file if it ends in .zip and otherwise as a directory."""
    public = {name: items for name, items in draft.public_parts.items() if items}
    pool = draft.smoke_pool or draft.shots or draft.dev or draft.train
    if not pool or ("test" in draft.spec.splits and not draft.test):
        missing_data = "public items, from which the smoke split is drawn" if draft.test else "items to test on"
        raise InputError(f"This leaves no {missing_data}. Add data, or split it differently.")
    splits = ({"test": draft.test} if draft.test else {}) | {"smoke": _sample_smoke_items(draft, pool)}
    counts, item_counts = count_labels(draft, public, splits)
    keep_ids = all(item.id for item in draft.test)
    summary = _summarise_training_data(draft)
    notices = [*draft.notices, *report_text_anomalies(draft), *report_missing_labels(draft)]
    if keep_ids and draft.test and has_leaking_ids(draft):
        keep_ids = False
        notices.append(
            "The ids leak the label (similar ids tend to share a label), so the bundle has random ones. "
            "The originals are kept as source_id in the truth, and `blindrun score` accepts either."
        )

    with build_draft_bundle(draft, output, notices, summary, has_random_ids=not keep_ids) as bundle:
        for name, items in ({"train": draft.train} | public).items():
            prefixes = (
                f'{{"id": {encode(item.id)}, "text": {encode(item.text)}'
                if keep_ids and item.id
                else f'{{"id": "{name}-{number}", "text": {encode(item.text)}'
                for number, item in enumerate(items, 1)
            )
            lines = _format_target_lines(draft, items, prefixes, repeat("", len(items)), training=True)
            write_encoded_lines(bundle.train_dir / f"{name}.jsonl", lines)
        for name, items in splits.items():
            _write_split(bundle, name, draft, items, keep_ids=keep_ids and name == "test")
        if draft.reading and draft.test:
            write_text(bundle.split_dir("test") / READING_FILE, [draft.reading])
    return PreparationReport(counts, notices, item_counts)


def _summarise_training_data(draft: BundleDraft) -> TrainingSummary:
    """Return what validation would read from the training files of `draft`, where "?" replaces a lone surrogate."""
    items = list(chain.from_iterable(draft.public_parts.values()))
    contexts = {item.fields.get(name, "") for name in draft.public_fields for item in items}
    keys = [item.text_key for item in items] + list(filter(None, map(get_context_key, contexts)))
    texts = {*keys, *(key.encode(errors="replace").decode() for key in filterfalse(str.isascii, keys))}
    return TrainingSummary(texts, {item.group for item in items if item.group})


def _sample_smoke_items(draft: BundleDraft, pool: list[Item]) -> list[Item]:
    """Return the smoke items, sampled from `pool`, or from the training data for a track that this leaves empty."""

    def sample_items(items: list[Item], tracks: Sequence[TrackSpec], item_count: float) -> list[Item]:
        labels = zip(*(draft.get_labels(items, track, training=False) for track in tracks), strict=True)
        candidates = list(compress(items, map(any, labels))) if draft.tracks else items
        if len(candidates) > _MAX_SMOKE_POOL_SIZE:
            digests = SeededRandom.from_items([]).generate_digests("smoke subset", _SMOKE_SUBSET_SIZE)
            candidates = [
                candidates[index] for index in sorted({int.from_bytes(digest) % len(candidates) for digest in digests})
            ]
        fraction = min(1, item_count / max(len(candidates), 1))
        rng = SeededRandom.from_items(candidates)
        return sample_groups(candidates, fraction, rng)[0] or candidates[:SMOKE_ITEM_COUNT]

    sampled = sample_items(pool, draft.spec.tracks, SMOKE_ITEM_COUNT)
    for track in draft.spec.tracks:
        if not any(draft.get_labels(sampled, track, training=False)):
            sampled += sample_items(draft.train, [track], SMOKE_ITEM_COUNT / len(draft.spec.tracks))
    return [replace(item, id="") for item in sampled]


def _write_split(bundle: Bundle, split: str, draft: BundleDraft, items: list[Item], *, keep_ids: bool) -> None:
    rng = SeededRandom.from_items(items)
    items = rng.permute("order", items)
    if keep_ids:
        ids = [item.id for item in items]
    else:  # The leading letter stops spreadsheets from reading an id as a number.
        ids = [split[0] + digest.hex()[:15] for digest in rng.generate_digests("id", len(items))]
    prefixes = [f'{{"id": {encode(id_)}' for id_ in ids]
    inputs = (
        f'{prefix}, "text": {encode(item.text)}{fields}}}\n'
        for prefix, item, fields in zip(prefixes, items, _format_input_fields(draft, items), strict=True)
    )
    suffixes = (
        f', "source_id": {encode(item.id)}' if item.id not in ("", id_) else ""
        for id_, item in zip(ids, items, strict=True)
    )
    write_encoded_lines(bundle.get_input_directory(split) / ITEMS_FILE, inputs)
    truth = _format_target_lines(draft, items, prefixes, suffixes, training=False)
    write_encoded_lines(bundle.split_dir(split) / TRUTH_FILE, truth)
    write_seed(bundle.split_dir(split), rng)


def _format_input_fields(draft: BundleDraft, items: list[Item]) -> Iterator[str]:
    """Yield the JSON members that follow the text of each of `items` in items.jsonl."""
    lists_tracks = any(track.test_subset for track in draft.tracks)
    for item in items:
        members = "".join([_format_member(name, item.fields.get(name, "")) for name in draft.public_fields])
        if lists_tracks:
            # List tracks by subset only: whether an item has a label in one track can be its label in another.
            names = [track.name for track in draft.tracks if track.contains_item(item, training=False)]
            members += f', "tracks": {json.dumps(names)}'
        yield members


def _format_target_lines(
    draft: BundleDraft, items: list[Item], prefixes: Iterable[str], suffixes: Iterable[str], *, training: bool
) -> Iterator[str]:
    """Return a line of training data or truth for each of `items` in each of its tracks.

    `prefixes` and `suffixes` have each item's JSON text before its target and after its fields.
    """
    targets = []
    for track in draft.spec.tracks:
        labels, target = draft.get_labels(items, track, training=training), track.kind_declaration.target
        start = f'{_format_member("track", track.name) if draft.tracks else ""}, "{target.field}": '
        members = {label: label and start + (encode(label) if target.is_class else label) for label in set(labels)}
        targets.append(map(members.__getitem__, labels))
    omitted = () if training else draft.context_fields
    # By identity, since items with equal fields usually share one mapping.
    mappings = [item.fields for item in items]
    formatted_fields = {
        key: "".join(_format_member(*member) for member in fields.items() if member[0] not in omitted)
        for key, fields in dict(zip(map(id, mappings), mappings, strict=True)).items()
    }
    groups, fields = (encode(item.group) for item in items), map(formatted_fields.__getitem__, map(id, mappings))
    rows = zip(prefixes, zip(*targets, strict=True), groups, fields, suffixes, strict=True)
    return (
        f'{prefix}{member}, "group": {group}{item_fields}{suffix}}}\n'
        for prefix, item_targets, group, item_fields, suffix in rows
        for member in item_targets
        if member
    )


def _format_member(name: str, value: str) -> str:
    return f", {encode(name)}: {encode(value)}"
