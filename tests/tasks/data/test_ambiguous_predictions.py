"""Prediction files that could mean two things are rejected, and similar unambiguous ones are scored."""

import csv
import gzip
import json
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from blindrun_tasks.errors import PredictionError
from blindrun_tasks.kinds.evaluator import copy_predictions
from blindrun_tasks.scoring import score
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.truth_revision import revise_truth
from tests.tasks.bundles import generate_truth, load_test_truth, read_directory, write_lines, write_manual_bundle

LINES = generate_truth(120)
IDS = [line["id"] for line in LINES]
GOLD = np.array([int(line["label"]) for line in LINES])
NOISE = np.random.default_rng(0).normal(size=len(GOLD))
LOGITS = 2 * GOLD - 1 + np.random.default_rng(1).normal(size=len(GOLD))
PROBABILITIES = expit(LOGITS)
LABELS = (LOGITS > 0).astype(int)
CONFIDENCES = np.maximum(PROBABILITIES, 1 - PROBABILITIES)
EVALUATOR_SPEC = {"title": "T", "kind": "evaluator", "evaluator": {"convention": "tira", "metrics": {"a": "higher"}}}


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return load_test_truth(write_manual_bundle(tmp_path_factory.mktemp("task"), LINES, positive=1))


def write_table(path, columns, *, has_header=True):
    columns = {"id": IDS} | {name: np.asarray(cells).tolist() for name, cells in columns.items()}
    rows = list(zip(*columns.values(), strict=True))
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    if path.suffix == ".jsonl":
        return write_lines(path, records)
    with path.open("w", newline="") as file:
        if path.suffix == ".json":
            json.dump(records, file)
        else:
            csv.writer(file).writerows([list(columns)] * has_header + rows)
    return path


def compute_metrics(truth, path):
    return {name: interval.value for name, interval in score(truth, path)[0].metrics.items()}


@pytest.mark.parametrize("name", ["score", "probability"])
@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (LABELS, CONFIDENCES),
        (LABELS, CONFIDENCES.round(1)),
        (LABELS, 100 * CONFIDENCES),
        (LABELS, np.log(CONFIDENCES)),
        (PROBABILITIES > 0.3, np.where(PROBABILITIES > 0.3, PROBABILITIES, 1 - PROBABILITIES)),
        (LABELS, 1 - PROBABILITIES),
        (LABELS, -LOGITS),
        (LABELS, 1 - LABELS),
        (LABELS, NOISE / 2 - LOGITS),
    ],
)
def test_scores_of_another_class_or_of_predicted_label_are_rejected(truth, tmp_path, name, labels, scores):
    with pytest.raises(PredictionError, match=r"do not follow the file's own labels.* positive class, '1'"):
        score(truth, write_table(tmp_path / "p.csv", {"label": labels, name: scores}))


def test_confidence_among_three_labels_is_rejected(tmp_path):
    truth = load_test_truth(write_manual_bundle(tmp_path, LINES, labels=[0, 1, 2], positive=1))
    probabilities = np.random.default_rng(2).dirichlet([1, 1, 1], len(IDS))
    columns = {"label": probabilities.argmax(axis=1), "score": probabilities[:, 1]}
    actual = compute_metrics(truth, write_table(tmp_path / "p.csv", columns))["roc_auc"]
    assert actual == pytest.approx(roc_auc_score(GOLD, probabilities[:, 1]))
    with pytest.raises(PredictionError, match="confidence in each row's own label"):
        score(truth, write_table(tmp_path / "p.csv", columns | {"score": probabilities.max(axis=1)}))


def test_score_check_does_not_depend_on_the_items_of_a_track(tmp_path):
    path = write_table(tmp_path / "p.csv", {"label": LABELS, "score": CONFIDENCES, "track": ["b"] * len(IDS)})
    messages = set()
    for item_count in (2, 100):
        lines = [line | {"track": "a"} for line in LINES] + [line | {"track": "b"} for line in LINES[:item_count]]
        truth = load_test_truth(
            write_manual_bundle(tmp_path / "task", lines, positive=1, tracks=[{"name": "a"}, {"name": "b"}])
        )
        with pytest.raises(PredictionError, match="do not follow") as caught:
            score(truth, path)
        messages.add(str(caught.value))
    assert len(messages) == 1


TRANSFORMS = [
    lambda logits: logits,
    expit,
    lambda logits: expit(logits).round(1),
    lambda logits: (100 * expit(logits)).round(),
    lambda logits: np.log(expit(logits)),
    lambda logits: (logits > 0).astype(float),
    lambda logits: np.full(len(logits), 0.9),
]


@settings(max_examples=150, derandomize=True)
@given(
    seed=st.integers(0, 2**16),
    transform=st.sampled_from(TRANSFORMS),
    quantile=st.floats(0, 1),
    strength=st.floats(0, 4),
    is_other_model=st.booleans(),
    offset=st.floats(-6, 6),
)
def test_unambiguous_scores_are_accepted(
    truth, tmp_path_factory, seed, transform, quantile, strength, is_other_model, offset
):
    logits, other_logits = strength * (GOLD - 0.5) + np.random.default_rng(seed).normal(size=(2, len(GOLD)))
    labels = (
        other_logits > np.quantile(other_logits, 0.2 + 0.7 * quantile)
        if is_other_model
        else logits > np.quantile(logits, quantile)
    )
    scores = transform(logits if is_other_model else logits + offset)
    path = write_table(tmp_path_factory.getbasetemp() / "honest.csv", {"label": labels, "score": scores})
    assert compute_metrics(truth, path)["roc_auc"] == pytest.approx(roc_auc_score(GOLD, scores))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    "columns",
    [
        {"Probability": PROBABILITIES},
        {"y_pred_proba": PROBABILITIES, "logit": LOGITS},
        {"prob_0": 1 - PROBABILITIES, "prob_1": PROBABILITIES, "score_lexicon": NOISE},
        {"P(1)": PROBABILITIES, "confidence": CONFIDENCES},
        {"0": 1 - PROBABILITIES, "1": PROBABILITIES},
        {"logit0": 3 * NOISE, "logit1": 3 * NOISE + LOGITS},
        {"probPositive": PROBABILITIES},
        {"p0": 1 - PROBABILITIES},
        {"confidence": CONFIDENCES},
        {"confidence": PROBABILITIES},
        {"score": PROBABILITIES, "probability": CONFIDENCES},
    ],
    ids=",".join,
)
def test_probability_columns_give_roc_auc(truth, tmp_path, suffix, columns):
    actual = compute_metrics(truth, write_table(tmp_path / f"p{suffix}", {"label": LABELS} | columns))
    assert actual["roc_auc"] == pytest.approx(roc_auc_score(GOLD, LOGITS))


def test_column_that_names_its_class_is_never_taken_for_confidence(truth, tmp_path):
    path = write_table(tmp_path / "p.csv", {"label": LABELS, "score_1": CONFIDENCES})
    assert compute_metrics(truth, path)["roc_auc"] == pytest.approx(roc_auc_score(GOLD, CONFIDENCES))


def test_two_different_probability_columns_are_rejected(truth, tmp_path):
    with pytest.raises(PredictionError, match=r"could be the score.*'logit', 'prob'"):
        score(truth, write_table(tmp_path / "p.csv", {"label": LABELS, "logit": NOISE, "prob": PROBABILITIES}))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, LABELS) for name in ("label_pred", "predLabel", "y_hat", "model output", "roberta", "label.1")),
        ("predicted_class", np.zeros(len(IDS))),
        ("label_pred", PROBABILITIES),
        ("bert_prediction", np.where(LABELS, "LABEL_1", "LABEL_0")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_truth_beside_predictions_is_rejected(truth, tmp_path, suffix, name, cells):
    with pytest.raises(PredictionError, match=f"the column 'label' or '{name}'"):
        score(truth, write_table(tmp_path / f"p{suffix}", {"label": GOLD, name: cells}))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_unrelated_columns_are_ignored(truth, tmp_path, suffix):
    columns = {"label": LABELS, "gold_label": GOLD, "label_pred": LABELS, "is_reply": NOISE > 0, "seed": GOLD * 0}
    columns |= {"predicted_label_name": np.where(LABELS, "rude", "kind"), "predicted_at": NOISE}
    columns |= {"confidence": np.where(NOISE > 0, "high", "low"), "probs": np.c_[NOISE, NOISE], "top": np.c_[GOLD]}
    actual = compute_metrics(truth, write_table(tmp_path / f"p{suffix}", columns))
    assert actual["accuracy"] == (LABELS == GOLD).mean()
    assert "roc_auc" not in actual


def test_third_column_of_other_labels_needs_a_header(truth, tmp_path):
    with pytest.raises(PredictionError, match="true and the predicted label, or the predicted label and its score"):
        score(truth, write_table(tmp_path / "p.csv", {"label": GOLD, "score": LABELS}, has_header=False))
    for scores in (LABELS, PROBABILITIES):
        path = write_table(tmp_path / "p.csv", {"label": LABELS, "score": scores}, has_header=False)
        assert compute_metrics(truth, path)["roc_auc"] == pytest.approx(roc_auc_score(GOLD, scores))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("sample_submission.csv", "submission.json"),
        ("run1.csv", "run2.txt"),
        ("predictions.csv", "predictions.json"),
        ("example.csv", "mine.parquet"),
    ],
)
def test_second_table_of_predictions_is_rejected(truth, tmp_path, first, second):
    write_table(tmp_path / first, {"label": GOLD * 0})
    write_table(tmp_path / second, {"label": LABELS}, has_header=False)
    with pytest.raises(PredictionError, match=f"Several files .*'{first}', '{second}'"):
        score(truth, tmp_path)


def test_logs_and_an_equal_copy_are_ignored(truth, tmp_path):
    for name in ("run.csv", "run.json"):
        write_table(tmp_path / name, {"label": LABELS})
    (tmp_path / "config.json").write_text('{"seed": 1, "labels": [0, 1]}')
    (tmp_path / "log.txt").write_text("epoch 0\nepoch 1\n")
    assert compute_metrics(truth, tmp_path)["accuracy"] == (LABELS == GOLD).mean()


def write_packed_file(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        if path.suffix == ".gz":
            file.write(gzip.compress(str(value).encode()))
        else:
            np.savez(file, labels=[value])
    return path


@pytest.mark.parametrize("name", ["answer.npz", "answer.pt", "answer.json.gz"])
@pytest.mark.parametrize("archive_format", [None, "zip", "tar", "gztar"])
def test_evaluator_gets_packed_file_unchanged(tmp_path, name, archive_format):
    path = write_packed_file(tmp_path / "run" / name, 1)
    upload = (
        tmp_path / shutil.make_archive(tmp_path / "upload", archive_format, path.parent) if archive_format else path
    )
    copy_predictions(parse_spec(EVALUATOR_SPEC), upload, tmp_path / "input")
    assert read_directory(tmp_path / "input") == {name: path.read_bytes()}


@pytest.mark.parametrize("name", ["gold.npz", "gold.json.gz"])
def test_corrected_truth_of_evaluator_stays_packed(tmp_path, name):
    stored, corrected = write_packed_file(tmp_path / "test/truth" / name, 0), write_packed_file(tmp_path / name, 1)
    revise_truth(parse_spec(EVALUATOR_SPEC), tmp_path / "test", corrected)
    assert stored.read_bytes() == corrected.read_bytes()
