"""The counts and notices that `prepare` reports about a draft of labelled texts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice

import numpy as np

from blindrun_tasks.core.formatting import format_count, format_examples
from blindrun_tasks.sources.base.draft import BundleDraft, Item
from blindrun_tasks.sources.base.group_sampling import find_first_indices
from blindrun_tasks.sources.base.target_values import TARGET_HANDLERS, decode_targets


def count_labels(
    draft: BundleDraft, public_parts: Mapping[str, list[Item]], splits: Mapping[str, list[Item]]
) -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    """Return the `counts` and `item_counts` of a `PreparationReport`."""
    parts, counts, item_counts = {**public_parts, **splits}, {}, {}
    for track in draft.spec.tracks:
        labels = {
            part: list(filter(None, draft.get_labels(items, track, training=part in public_parts)))
            for part, items in parts.items()
        }
        handler = TARGET_HANDLERS.get(track.kind_declaration.target.field)
        summaries = iter(handler.summarise_values(decode_targets(chain(*labels.values()))) if handler else ())
        for part, cells in labels.items():
            names = chain.from_iterable(islice(summaries, len(cells))) if handler else cells
            counts[part, track.name], item_counts[part, track.name] = dict(Counter(names)), len(cells)
    keys = {
        f"{part}/{track.name}" if draft.tracks else part: (part, track.name)
        for part in parts
        for track in draft.spec.tracks
        if item_counts[part, track.name]
    }
    return {name: counts[key] for name, key in keys.items()}, {
        name: item_counts[key] for name, key in keys.items() if item_counts[key] != sum(counts[key].values())
    }


def report_text_anomalies(draft: BundleDraft) -> Iterator[str]:
    """Yield notices for empty and duplicate texts."""
    items = list(chain(*draft.public_parts.values(), draft.test))
    keys = [item.text_key for item in items]
    if blank_count := keys.count(""):
        yield f"Kept {format_count(blank_count, 'row')} with an empty text."
    first_indices = find_first_indices(keys)
    labels_by_text = defaultdict(list)
    for index in np.flatnonzero(np.bincount(first_indices)[first_indices] > 1).tolist():
        labels_by_text[keys[index]].append(items[index].labels or {"": items[index].label})
    if repeated := [labels for key, labels in labels_by_text.items() if key]:
        conflict_count = sum(
            len({pair for row in rows for pair in row.items()}) > len(set().union(*rows)) for rows in repeated
        )
        text_count = format_count(len(repeated), "text")
        yield f"Kept the repeats of {text_count}; {conflict_count:,} with contradictory labels."


def report_missing_labels(draft: BundleDraft) -> Iterator[str]:
    public = list(chain(*draft.public_parts.values()))
    for part, items, training in (("training data", public, True), ("test split", draft.test, False)):
        for track in draft.spec.tracks if items else ():
            present = set(draft.get_labels(items, track, training=training)) - {""}
            if handler := TARGET_HANDLERS.get(track.kind_declaration.target.field):
                present = {label for value in decode_targets(present) for label in handler.get_labels(value)}
            if missing := [label for label in track.labels if label not in present]:
                scope = f" of {track.name}" if draft.tracks else ""
                yield f"The {part}{scope} has no item labelled {format_examples(missing)}."
