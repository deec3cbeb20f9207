"""Prediction with one model per track. An example or item that names no track belongs to every track."""

from collections.abc import Callable, Collection, Sequence

from blindrun_baselines.core.console import print_status
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import Example, Item, Prediction
from blindrun_baselines.systems.base import System
from blindrun_baselines.systems.multi_target_base import MultiTargetSystem
from blindrun_tasks.core.positive_label import resolve_positive_label


def group_by_track(examples: Sequence[Example]) -> dict[str | None, list[Example]]:
    """Return `examples` by track. An example without a track is in every group, and under None.

    A track's own examples decide its target field, and an example without a track joins only groups with its field.
    """
    fields: dict[str | None, str] = {}
    for example in examples:
        if (field := fields.setdefault(example.track or None, example.field)) != example.field:
            scope = f"of the track {example.track!r}" if example.track else "without a track"
            raise BaselineError(
                f'The training lines {scope} have both "{field}" and "{example.field}" as targets. '
                'Give each line the "track" that it belongs to.'
            )
    return {
        track: [example for example in examples if (example.track or track) == track and example.field == fields[track]]
        for track in sorted(fields, key=str)
    }


def check_positive(positive: str | None, labels: Collection[str]) -> None:
    """Raise BaselineError unless `positive` is one of `labels`, or a comma-separated list of them."""
    if positive is not None and len(labels) > 1 and positive not in labels and set(positive.split(",")) - set(labels):
        raise BaselineError(f"positive={positive} is not a training label. Choose from {sorted(labels)[:20]}.")


def predict_tracks(
    get_model: Callable[[str | None], System],
    trained_tracks: Sequence[str | None],
    items: Sequence[Item],
    *,
    positive: str | None = None,
) -> list[Prediction]:
    """Return a prediction for each item in each of its tracks. `get_model` returns a track's trained model."""
    tracks: list[str | None] = [*sorted(filter(None, {*trained_tracks, *(item.track for item in items)}))]
    predictions = []
    for track in tracks or [None]:
        track_items = [item for item in items if item.is_in_track(track)]
        if not track_items:
            continue
        model = get_model(track)
        if isinstance(model, MultiTargetSystem) and hasattr(model, "target_model_"):
            targets = model.predict_targets([item.text for item in track_items])
            predictions += [
                Prediction(item.id, target, track=track, field=model.target_model_.field)
                for item, target in zip(track_items, targets, strict=True)
            ]
            continue
        scored_label = resolve_positive_label(model.classes_, positive) or (
            positive if len(model.classes_) == 1 else None
        )
        if scored_label is None and len(model.classes_) == 2:
            print_status(f"Writing no scores: name one of {model.classes_} with --set positive=LABEL to get them.")
        predictions += _predict_items(model, track_items, scored_label, track)
    return predictions


def _predict_items(model: System, items: Sequence[Item], positive: str | None, track: str | None) -> list[Prediction]:
    predictions = []
    for item, row in zip(items, model.predict_scores([item.text for item in items]).tolist(), strict=True):
        scores = dict(zip(model.classes_, row, strict=True))
        score = None if positive is None else scores.get(positive, 0.0)
        predictions.append(Prediction(item.id, max(scores, key=scores.__getitem__), score, track))
    return predictions
