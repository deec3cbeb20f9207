"""Leak checks of a draft, which let `prepare` replace the ids or omit a field before it writes the bundle."""

from collections.abc import Sequence
from itertools import compress

from blindrun_tasks.sources.base.draft import BundleDraft, Item
from blindrun_tasks.sources.base.target_values import decode_targets
from blindrun_tasks.spec import TrackSpec
from blindrun_tasks.validation.label_leaks import (
    SUSPICIOUS_Z_SCORE,
    has_field_leak,
    has_id_leak,
    is_label_determined,
    select_independent_rows,
)
from blindrun_tasks.validation.target_classes import TargetClasses, classify_targets


def has_leaking_ids(draft: BundleDraft) -> bool:
    """Return whether the test ids predict the label.

    They are tested alone, together with the public ids, and against public items that have the same id.
    """
    identified_items = [item for items in draft.public_parts.values() for item in items if item.id]
    for track in draft.spec.tracks:
        test, test_labels = _select_labelled(draft, draft.test, track, training=False)
        public, public_labels = _select_labelled(draft, identified_items, track, training=True)
        all_classes = _classify_labels(track, public_labels + test_labels)
        for items, classes in ((test, _classify_labels(track, test_labels)), (public + test, all_classes)):
            rows = select_independent_rows([item.group for item in items], classes.primary)
            tested = classes.select_rows(rows)
            if has_id_leak([items[row].id for row in rows], tested.primary, SUSPICIOUS_Z_SCORE, tested.secondary):
                return True
        public_rows = {item.id: row for row, item in enumerate(public)}
        pairs = [(public_rows[item.id], row) for row, item in enumerate(test, len(public)) if item.id in public_rows]
        if is_label_determined(*([all_classes.primary[pair[side]] for pair in pairs] for side in (0, 1))):
            return True
    return False


def has_leaking_field(draft: BundleDraft, name: str) -> bool:
    """Return whether the field `name` of the test items predicts their label in any track."""
    for track in draft.spec.tracks:
        items, labels = _select_labelled(draft, draft.test, track, training=False)
        classes = _classify_labels(track, labels)
        rows = select_independent_rows([item.group for item in items], classes.primary)
        tested = classes.select_rows(rows)
        if has_field_leak(
            [items[row].fields[name] for row in rows], tested.primary, SUSPICIOUS_Z_SCORE, tested.secondary
        ):
            return True
    return False


def _select_labelled(
    draft: BundleDraft, items: Sequence[Item], track: TrackSpec, *, training: bool
) -> tuple[list[Item], list[str]]:
    labels = draft.get_labels(items, track, training=training)
    return list(compress(items, labels)), list(filter(None, labels))


def _classify_labels(track: TrackSpec, labels: list[str]) -> TargetClasses:
    target = track.kind_declaration.target
    return classify_targets(target, labels if target.is_class else decode_targets(labels))
