"""The profiling kind, in PAN's formats. The input is a feed for each author, and the output a prediction for each."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.core.normalisation import normalise_id
from blindrun_tasks.data.prediction_scores import read_scores
from blindrun_tasks.data.predictions import align_rows
from blindrun_tasks.data.results import UNPREDICTED, Interval, TrackScore
from blindrun_tasks.data.truth import TrackTruth, Truth, encode_labels
from blindrun_tasks.declarations.metrics import MEAN_ACCURACY
from blindrun_tasks.errors import PredictionError
from blindrun_tasks.formats.archives import list_visible_files
from blindrun_tasks.formats.tables import Table, has_table_suffix
from blindrun_tasks.kinds import classification
from blindrun_tasks.kinds.profiling.inputs import check_data, get_language_slicing, list_languages
from blindrun_tasks.kinds.profiling.predictions import AuthorPredictions, read_author_predictions
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.statistics.confusion import compute_accuracy, compute_confusion_matrix, compute_mean_accuracy
from blindrun_tasks.statistics.intervals import MetricResult

__all__ = ["check_data", "check_format", "score_predictions"]


def check_format(spec: TaskSpec, predictions: Path, track: str | None) -> None:
    if sum(has_table_suffix(path) for path in list_visible_files(predictions)) > 1:
        return  # Which tables are read depends on the truth's languages.
    table = read_author_predictions(spec, predictions, (), classification.UNKNOWN_ITEM_COUNT)
    authors = zip(table.columns["lang"], table.get_required_cells("id"), strict=True)
    keys = [f"{lang.strip()}/{author}".removeprefix("/") for lang, author in authors]
    classification.check_rows(spec.tracks[0], table, keys)


def score_predictions(truth: Truth, predictions: Path, track: str | None) -> list[TrackScore]:
    [track_truth] = truth.tracks.values()
    table = read_author_predictions(truth.spec, predictions, list_languages(track_truth), len(track_truth.id_index))
    labels = encode_labels(table, track_truth.spec)
    scores = read_scores(table, track_truth.spec, labels, np.ones(len(labels), bool))
    rows = _align_by_language(table, track_truth)
    ordered = classification.order_predictions(track_truth, labels, scores, rows)
    result = classification.score_track(track_truth, ordered)
    # `blindrun score` tabulates the slices' first metrics, and only the languages have this one, so it goes last.
    for metrics in result.slices.values():
        if MEAN_ACCURACY.name in metrics:
            metrics[MEAN_ACCURACY.name] = metrics.pop(MEAN_ACCURACY.name)
    is_predicted = rows != UNPREDICTED
    return [
        result if is_predicted.all() else _restrict_to_predicted(result, track_truth, ordered.predicted, is_predicted)
    ]


def _align_by_language(table: AuthorPredictions, truth: TrackTruth) -> np.ndarray:
    """Return each author's row index in `table`, or UNPREDICTED. A language must be complete or absent."""
    author_languages, ids = get_language_slicing(truth).slice_indices, list(truth.id_index)
    row_languages = _find_row_languages(table, truth)
    rows = np.full(len(ids), UNPREDICTED)
    for language_index, lang in enumerate(list_languages(truth)):
        if not len(language_rows := np.flatnonzero(row_languages == language_index)):
            continue
        authors = np.flatnonzero(author_languages == language_index).tolist()
        language_truth = replace(
            truth,
            id_index={ids[author]: index for index, author in enumerate(authors)},
            source_ids=tuple(truth.source_ids[author] for author in authors if truth.source_ids),
        )
        language_table = Table(
            table.name, {"id": [table.columns["id"][row] for row in language_rows]}, language_rows.tolist()
        )
        try:
            rows[authors] = language_rows[align_rows(language_table, language_truth)]
        except PredictionError as error:
            raise PredictionError(t"Language {lang}: {error}") from None
    return rows


def _find_row_languages(table: AuthorPredictions, truth: TrackTruth) -> np.ndarray:
    """Return the language index of each row of `table`: its `lang`, or else that of its author."""
    language_indices = {lang: index for index, lang in enumerate(list_languages(truth))}
    stated = [lang.strip().lower() for lang in table.columns["lang"]]
    unknown = sorted(set(stated) - {"", *language_indices})
    hint = f"The languages are {format_examples(language_indices, 20)}."
    unknown_rows = (row for row, lang in enumerate(stated) if lang and lang not in language_indices)
    table.reject_rows(unknown_rows, f"an unknown language ({format_examples(unknown)})", hint)

    languages_by_author = defaultdict(set)
    for ids in (truth.id_index, truth.source_ids):
        for author, index in zip(ids, get_language_slicing(truth).slice_indices.tolist(), strict=False):
            languages_by_author[normalise_id(author)].add(index)
    possible = [languages_by_author.get(normalise_id(author), set()) for author in table.get_required_cells("id")]
    pairs = list(enumerate(zip(stated, possible, strict=True)))
    mismatched_rows = (
        row for row, (lang, candidates) in pairs if lang and candidates and language_indices[lang] not in candidates
    )
    table.reject_rows(
        mismatched_rows, "a language that is not the author's", "Use the language of the author's input directory."
    )
    ambiguous_rows = (row for row, (lang, candidates) in pairs if not lang and len(candidates) > 1)
    table.reject_rows(ambiguous_rows, "an id that several languages use", "Add a 'lang' to each prediction.")

    indices = np.array(
        [language_indices[lang] if lang else min(candidates, default=-1) for _, (lang, candidates) in pairs]
    )
    # An unknown id is assigned to a submitted language, whose alignment reports it.
    return np.where(indices < 0, max(indices.max(), 0), indices)


def compute_language_accuracy(sample: classification.LabelSample) -> MetricResult | None:
    """Return each language's accuracy, or their unweighted mean for the whole split. Other slicings have none."""
    by_language = get_language_slicing(sample.truth)
    if sample.slicing.is_whole_split:
        return compute_mean_accuracy(replace(sample, slicing=by_language))
    return compute_accuracy(sample) if sample.slicing is by_language else None


def _restrict_to_predicted(
    result: TrackScore, truth: TrackTruth, predicted: np.ndarray, is_predicted: np.ndarray
) -> TrackScore:
    """Return `result` without the values that depend on an author of a language that has no predictions."""
    incomplete_slices = {
        slicing.names[index] for slicing in truth.slicings for index in set(slicing.slice_indices[~is_predicted])
    }
    counts = compute_confusion_matrix(truth.label[is_predicted], predicted[is_predicted], len(truth.spec.labels))
    return TrackScore(
        result.track,
        metrics=dict.fromkeys(result.metrics, Interval(None, None, None)),
        slices={name: metrics for name, metrics in result.slices.items() if name not in incomplete_slices},
        sizes={name: size for name, size in result.sizes.items() if not name or name not in incomplete_slices},
        confusion=result.confusion | {"counts": counts},
        outcomes=np.where(is_predicted, predicted == truth.label, UNPREDICTED).astype(np.int8),
    )
