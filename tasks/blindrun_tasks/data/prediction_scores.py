"""Finding the positive class's scores in a table of predictions, and checking them against its predicted labels.

Every check here depends on the participant's file and task.yaml alone, never on the truth.
"""

import math
from collections.abc import Sequence

import numpy as np

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.data.truth import encode_labels, find_labels
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.formats.tables.cells import has_values, parse_numbers
from blindrun_tasks.formats.tables.model import EXTRA_PREFIX, split_name
from blindrun_tasks.spec import TaskSpec, TrackSpec
from blindrun_tasks.statistics.abstention import ABSTENTION_SCORE

_CONFIDENCE_WORDS = frozenset({"confidence", "conf"})
SCORE_WORDS = _CONFIDENCE_WORDS | {
    *("score", "scores", "p", "prob", "probs", "proba", "probas", "probability", "probabilities"),
    *("logit", "logits", "logprob", "softmax", "sigmoid"),
}
_FILLER_WORDS = frozenset({"y", "pred", "predict", "predicted", "prediction", "model", "class", "label", "of", "log"})
_MAX_SCORE_COLUMNS = 50
_MIN_FOLLOWING_AUC = 0.95
_MIN_NEGATIVE_COUNT = 4  # rows with another label than the positive, below which their scores show no pattern
# Scores are inverted if their AUC against the predicted labels is both low and significantly below 0.5 ...
_MAX_INVERTED_AUC = 0.4
_MAX_INVERTED_Z_SCORE = -4
# ... or, in a small file, if they put the labels in exactly the wrong order, out of this many possible orders.
_MIN_ORDER_COUNT = 100


def select_score_columns(spec: TaskSpec, names: Sequence[str]) -> list[str]:
    """Return those of the column `names` that may hold scores for a track of `spec`, the positive class's first."""
    priorities = {
        name: label not in ("", track.positive)
        for track in filter(_is_scored, spec.tracks)
        for name, label in _match_score_columns(track, names).items()
    }
    return sorted(priorities, key=priorities.__getitem__)[:_MAX_SCORE_COLUMNS]


def read_labels(table: Table, track: TrackSpec) -> np.ndarray:
    """Return each row's predicted label as its index. Raise InputError for an unknown one.

    A row whose `score` abstains needs no valid label, and without one counts as the negative class.
    """
    if track.positive is None or not allows_abstention(track) or "score" not in table.columns:
        return encode_labels(table, track)
    labels = find_labels(table, track)
    labels = np.where(labels < 0, 1 - track.labels.index(track.positive), labels)
    if len(answered_rows := np.flatnonzero(parse_numbers(table.get_cells("score")) != ABSTENTION_SCORE)):
        encode_labels(table.select_rows(answered_rows.tolist()), track)
    return labels


def read_scores(table: Table, track: TrackSpec, labels: np.ndarray, required: np.ndarray) -> np.ndarray | None:
    """Return the positive class's score in each row of `table`, or None if it has no scores.

    `labels` are the rows' predicted labels, from `find_labels`. Rows outside the mask `required` may lack a score.
    """
    if track.positive is None:
        return None
    is_positive = labels == track.labels.index(track.positive)
    if has_values(table.get_cells("score")):
        name, key, is_explicit = "score", "score", False
        scores = parse_numbers(table.get_cells(key))
    elif _is_scored(track) and (match := _find_other_scores(table, track, is_positive)):
        name, scores, is_explicit = match
        key = EXTRA_PREFIX + name
    elif track.declared_metrics[0].needs_scores:
        raise InputError(
            f"Ranking by {track.metrics[0]} needs a 'score' in each row: that of {quote_value(track.positive)}."
        )
    else:
        return None
    is_finite = np.isfinite(scores)
    invalid = np.flatnonzero(required & ~is_finite)
    problem = f"a score that is not a finite number ({format_examples([table.columns[key][row] for row in invalid])})"
    table.reject_rows(invalid, problem, "Give every row the positive class's score, or omit the column.")
    is_checked = is_finite & (labels >= 0)
    if allows_abstention(track):
        invalid = np.flatnonzero(is_finite & ((scores < 0) | (scores > 1)))
        examples = format_examples([table.columns[key][row] for row in invalid])
        problem = f"a score that is not a probability ({examples})"
        table.reject_rows(invalid, problem, "Give the positive class's probability, from 0 to 1, or 0.5 to abstain.")
        is_checked &= scores != ABSTENTION_SCORE
    if _is_scored(track):
        positives, negatives = scores[is_checked & is_positive], scores[is_checked & ~is_positive]
        _check_direction(track, name, positives, negatives, is_explicit=is_explicit)
    return scores


def _is_scored(track: TrackSpec) -> bool:
    return track.positive is not None and any(metric.needs_scores for metric in track.declared_metrics)


def allows_abstention(track: TrackSpec) -> bool:
    """Return whether `track` has a metric for which scores are probabilities, and 0.5 abstains."""
    return any(metric.allows_abstention for metric in track.declared_metrics)


def _match_score_columns(track: TrackSpec, names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` that denotes scores to the label that it names, or to "" if it names none."""
    labels = {_join_words(split_name(normalise_label(label))): label for label in track.labels}
    labels = dict.fromkeys(("pos", "positive"), track.positive or "") | labels | {"": ""}
    matches = {}
    for name in names:
        words = split_name(name)
        key = _join_words(words)
        if key in labels and (not SCORE_WORDS.isdisjoint(words) or (key and len(key.split()) == len(words))):
            matches[name] = labels[key]
    return matches


def _join_words(words: Sequence[str]) -> str:
    return " ".join(normalise_label(word) for word in words if word not in SCORE_WORDS and word not in _FILLER_WORDS)


def _find_other_scores(table: Table, track: TrackSpec, is_positive: np.ndarray) -> tuple[str, np.ndarray, bool] | None:
    """Return the name of the column that replaces `score`, the scores, and whether the name states their class."""
    columns: dict[str, dict[str, np.ndarray]] = {}
    for name, label in _match_score_columns(track, list(table.extra_columns)).items():
        if np.isfinite(values := parse_numbers(table.get_cells(EXTRA_PREFIX + name))).any():
            columns.setdefault(label, {})[name] = values
    generic = columns.pop("", {})
    confidences = {name: generic.pop(name) for name in list(generic) if _CONFIDENCE_WORDS & set(split_name(name))}
    if track.positive in columns:
        name, scores = _choose_column(table, columns.pop(track.positive))
        is_logit = "logit" in name.lower() or bool((scores < 0).any())
        if is_logit and len(columns) == len(track.labels) - 1:  # A logit ranks only relative to the other classes'.
            with np.errstate(invalid="ignore", over="ignore"):
                scores = scores - np.logaddexp.reduce(
                    [_choose_column(table, class_columns)[1] for class_columns in columns.values()]
                )
        return name, scores, True
    if generic:
        return *_choose_column(table, generic), False
    if columns and len(track.labels) == 2:
        name, scores = _choose_column(table, *columns.values())
        return name, 1 - scores if allows_abstention(track) else -scores, True
    if confidences:
        name, scores = _choose_column(table, confidences)
        if len(track.labels) == 2 and ((scores >= 0.5) & (scores <= 1)).all():
            return name, np.where(is_positive, scores, 1 - scores), True
        if _compute_auc(scores[is_positive], scores[~is_positive]) >= _MIN_FOLLOWING_AUC:
            return name, scores, True
    return None


def _choose_column(table: Table, columns: dict[str, np.ndarray]) -> tuple[str, np.ndarray]:
    """Return the one of `columns` with the most distinct values. The others must rank the rows in the same order."""
    name = max(columns, key=lambda name: len(np.unique(columns[name]))) if len(columns) > 1 else next(iter(columns))
    for other_name in columns.keys() - {name}:
        ordered = columns[other_name][np.lexsort((columns[other_name], columns[name]))]
        if (ordered[1:] < ordered[:-1]).any():
            raise InputError(
                f"{quote_value(table.name)} has several columns that could be the score, and they rank the rows "
                f"differently: {format_examples(list(columns))}. Name that of the positive class 'score'."
            )
    return name, columns[name]


def _check_direction(
    track: TrackSpec, name: str, positives: np.ndarray, negatives: np.ndarray, *, is_explicit: bool
) -> None:
    """Raise InputError if the scores in the column `name` look like another class's, or like the predicted label's.

    `positives` are the scores of the rows predicted as positive, and `negatives` those of the others.
    """
    if not len(positives) or not len(negatives) or positives.min() >= negatives.max():
        return
    auc, positive = _compute_auc(positives, negatives), quote_value(track.positive)
    if not is_explicit and auc < _MIN_FOLLOWING_AUC and _is_confidence(positives, negatives, len(track.labels)):
        problem = (
            f"rows with other labels than {positive} have high scores too. They could be the confidence in each row's "
            "own label, or the positive class's scores from another model than the labels"
        )
        hint = f" If they are that already, name the column {quote_value(f'score_{track.positive}')}."
    elif _is_inverted(positives, negatives, auc):
        problem = f"rows labelled {positive} have the lower scores. The scores or the labels could be another class's"
        hint = ""
    else:
        return
    raise InputError(
        f"The scores in the column {quote_value(name)} do not follow the file's own labels: "
        f"{problem}. In every row, 'score' must be the score of the positive class, {positive}.{hint}"
    )


def _is_confidence(positives: np.ndarray, negatives: np.ndarray, class_count: int) -> bool:
    """Return whether the scores could be each row's probability of its own label, as such, in percent or as a log.

    With two classes and a decision threshold t, that is at least t in positive rows and at least 1 - t in the others.
    With more classes it is at least 1 / `class_count`.
    """
    values = np.array([positives.min(), negatives.min(), np.median(negatives), max(positives.max(), negatives.max())])
    if len(negatives) < _MIN_NEGATIVE_COUNT or values[-1] > 100:
        return False
    values = np.exp(values) if values[-1] <= 0 else values / 100 if values[-1] > 1 else values
    min_positive, min_negative, median_negative, _ = values * class_count
    min_value = (min_positive + min_negative) / 2 if class_count == 2 else min(min_positive, min_negative)
    return bool(min_value >= 1 - 1e-6 and median_negative > 1)


def _is_inverted(positives: np.ndarray, negatives: np.ndarray, auc: float) -> bool:
    row_count, pair_count = len(positives) + len(negatives), len(positives) * len(negatives)
    z_score = (auc - 0.5) / math.sqrt((row_count + 1) / (12 * pair_count))  # Mann-Whitney
    if auc < _MAX_INVERTED_AUC and z_score < _MAX_INVERTED_Z_SCORE:
        return True
    order_count = math.comb(row_count, min(len(positives), len(negatives), 10))
    return bool(
        positives.max() <= negatives.min() and auc <= 1 - _MIN_FOLLOWING_AUC and order_count >= _MIN_ORDER_COUNT
    )


def _compute_auc(positives: np.ndarray, negatives: np.ndarray) -> float:
    """Return the fraction of pairs in which the positive has the higher score. Ties count half; no pairs give 0.5."""
    if not len(positives) or not len(negatives):
        return 0.5
    positives, negatives = np.sort(positives), np.sort(negatives)
    rank_sum = (
        np.searchsorted(negatives, positives, "left").sum() + np.searchsorted(negatives, positives, "right").sum()
    )
    return float(rank_sum / (2 * len(positives) * len(negatives)))
