"""Predictions as pandas, NumPy and a transformers pipeline write them are scored, or rejected with the cause."""

import json
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from blindrun_tasks.errors import PredictionError
from blindrun_tasks.scoring import check_format, score
from tests.tasks.bundles import load_test_truth, write_manual_bundle

RNG = np.random.default_rng(3)
IDS = RNG.permutation(500)[:30] + 1000
GOLD = RNG.integers(0, 2, len(IDS))
SCORES = (0.3 * GOLD + 0.7 * RNG.random(len(IDS))).round(4)
LABELS = (SCORES > 0.5).astype(int)
FRAME = pd.DataFrame({"id": IDS, "label": LABELS})
ORIENTS = ["split", "records", "index", "columns", "values", "table"]


def create_truth(root, ids, gold, **spec):
    lines = [{"id": str(item_id), "label": str(label)} for item_id, label in zip(ids, gold, strict=True)]
    return load_test_truth(write_manual_bundle(root, lines, **spec))


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    return create_truth(tmp_path_factory.mktemp("task"), IDS, GOLD, positive=1)


def assert_scored(truth, path, *, has_scores=False):
    check_format(truth.spec, path)
    [result] = score(truth, path)
    assert result.outcomes.tolist() == (LABELS == GOLD).tolist()
    if has_scores:
        assert result.metrics["roc_auc"].value == pytest.approx(roc_auc_score(GOLD, SCORES))


def assert_rejected(truth, path, message):
    with pytest.raises(PredictionError, match=message):
        check_format(truth.spec, path)
    with pytest.raises(PredictionError, match=message):
        score(truth, path)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    names=st.sampled_from([("id", "label"), ("idx", "target"), ("textID", "preds"), ("key", "verdict"), (0, 1)]),
    has_scores=st.booleans(),
    has_id_index=st.booleans(),
    has_header=st.booleans(),
    has_index=st.booleans(),
    output=st.sampled_from([",", "\t", ";", *ORIENTS]),
    order=st.permutations(range(len(IDS))),
)
def test_data_frame_is_scored(
    truth, tmp_path_factory, names, has_scores, has_id_index, has_header, has_index, output, order
):
    frame = pd.DataFrame(dict(zip(names, (IDS, LABELS), strict=True)))
    if has_scores:
        frame["score" if names[0] else 2] = SCORES
    frame = frame.iloc[order].reset_index(drop=True)
    frame = frame.set_index(names[0]) if has_id_index and output not in ("records", "values") else frame
    path = tmp_path_factory.getbasetemp() / "frame"
    if output in ORIENTS:
        frame.rename(columns=str).rename_axis((frame.index.name and str(frame.index.name)) or None).to_json(
            path, orient=output
        )
    else:
        frame.to_csv(path, sep=output, header=has_header, index=has_index or has_id_index)
    assert_scored(truth, path, has_scores=has_scores)


@pytest.mark.parametrize(("name", "index_name"), list(product([None, "label", "pred"], [None, "id"])))
def test_series_indexed_by_id_is_scored(truth, tmp_path, name, index_name):
    series, path = pd.Series(LABELS, pd.Index(IDS, name=index_name), name=name), tmp_path / "series"
    for orient in ("split", "index", "table"):
        series.to_json(path, orient=orient, indent=2)
        assert_scored(truth, path)
    for has_header in (True, False):
        series.to_csv(path, header=has_header)
        assert_scored(truth, path)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: np.savetxt(path, np.c_[IDS, LABELS]),
        lambda path: np.savetxt(path, np.c_[IDS, LABELS, SCORES], delimiter=","),
        lambda path: np.savetxt(path, np.c_[IDS, LABELS], fmt="%d", header="id label"),
        lambda path: np.save(path, np.c_[IDS, LABELS, SCORES]),
        lambda path: np.save(path, np.c_[IDS, LABELS].astype(bytes)),
        lambda path: np.save(path, FRAME.to_records()),
        lambda path: path.write_text("sep=,\nMy run,\n" + FRAME.to_csv(index=False, header=["textID", "label"])),
        lambda path: FRAME.assign(score=SCORES).to_csv(path, sep=";", decimal=",", header=False, index=False),
        lambda path: path.write_text(json.dumps(FRAME.to_dict("list"))),
        lambda path: path.write_text(json.dumps({"model": "m", "predictions": FRAME.to_dict("records")}, indent=1)),
        lambda path: FRAME.to_csv(path, sep=" ", index_label=False, quoting=1),
        lambda path: FRAME.assign(text="a b, c")[["id", "text", "label"]].to_csv(path, header=False, index=False),
        lambda path: FRAME.assign(label=[f"LABEL_{label}" for label in LABELS]).to_csv(path),
    ],
)
def test_other_layout_is_scored(truth, tmp_path, write):
    write(tmp_path / "run.npy")
    assert_scored(truth, tmp_path)


def test_pipeline_outputs_give_labels_and_scores(truth, tmp_path):
    all_scores = [
        [{"label": "LABEL_0", "score": 1 - value}, {"label": "LABEL_1", "score": value}] for value in SCORES.tolist()
    ]
    best = [max(entries, key=lambda entry: entry["score"]) for entries in all_scores]
    for outputs in (all_scores, best, [[entry] for entry in best]):
        (tmp_path / "p").write_text(json.dumps(dict(zip(map(str, IDS), outputs, strict=True))))
        assert_scored(truth, tmp_path / "p", has_scores=True)
        frame = pd.DataFrame({"id": IDS, "prediction": outputs})
        frame.to_csv(tmp_path / "p")
        assert_scored(truth, tmp_path / "p", has_scores=True)
        frame.to_json(tmp_path / "p", orient="records", lines=True)
        assert_scored(truth, tmp_path / "p", has_scores=True)
        (tmp_path / "p").write_text(json.dumps(outputs))
        assert_rejected(truth, tmp_path / "p", "without ids")


def test_keyed_predictions_are_a_second_table_and_settings_are_not(truth, tmp_path):
    FRAME.to_csv(tmp_path / "run.csv")
    (tmp_path / "settings.json").write_text('{"seed": 1, "fold": 0, "top_k": 1}')
    assert_scored(truth, tmp_path)
    pd.Series(GOLD, IDS).to_json(tmp_path / "other.json")
    assert_rejected(truth, tmp_path, "Several files")


def test_class_index_is_rejected_unless_labels_count_from_zero(tmp_path):
    truth = create_truth(tmp_path, IDS, GOLD + 1, labels=[1, 2])
    FRAME.assign(label="LABEL_1").to_csv(tmp_path / "p")
    assert_rejected(truth, tmp_path / "p", "'LABEL_1'.* could mean any of '1', '2'")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.savetxt(path, LABELS), "without ids"),
        (lambda path: np.save(path, LABELS), "without ids"),
        (lambda path: FRAME.label.to_json(path, orient="values"), "without ids"),
        (lambda path: FRAME.label.to_csv(path), "positions or the items' ids"),
        (lambda path: FRAME.label.to_json(path), "positions or the items' ids"),
        (lambda path: FRAME[::-1].to_csv(path, header=False), "could be 'id': 'column 1', 'column 2'"),
        (lambda path: pd.DataFrame({"id": IDS, "a": LABELS, "b": GOLD}).to_csv(path), "could be 'label': 'a', 'b'"),
        (lambda path: pd.DataFrame({"id": IDS, "gold": GOLD}).to_csv(path), "no column 'label'"),
        (lambda path: np.save(path, FRAME.to_numpy(object)), "Pickled objects"),
        (lambda path: path.write_text('{"a1": 1, "a2": 0, "a1": 0}'), "repeated id|unknown id"),
        (lambda path: path.write_text('{"id": [1, 2], "label": [0]}'), "different lengths"),
    ],
)
def test_ambiguous_layout_is_rejected(truth, tmp_path, write, message):
    write(tmp_path / "run.npy")
    assert_rejected(truth, tmp_path / "run.npy", message)


@pytest.mark.parametrize("header", ["", "0,1\n"])
def test_item_with_id_zero_is_not_taken_for_a_header(tmp_path, header):
    truth = create_truth(tmp_path, range(3), [1, 0, 1])
    (tmp_path / "p").write_text(f"{header}0,1\n1,0\n2,1\n")
    assert score(truth, tmp_path / "p")[0].metrics["accuracy"].value == 1


def test_column_for_each_track_is_scored(tmp_path):
    lines = [
        {"id": str(item_id), "track": "rude", "label": str(label)} for item_id, label in zip(IDS, GOLD, strict=True)
    ]
    lines += [line | {"track": "sub-b", "label": "1"} for line in lines[:10]]
    truth = load_test_truth(
        write_manual_bundle(tmp_path, lines, positive=1, tracks=[{"name": "rude"}, {"name": "sub-b"}])
    )
    frame = pd.DataFrame({"rude": LABELS, "rude_prob": SCORES, "sub_b_pred": [1] * 20 + [None] * 10}, IDS)
    frame.to_csv(path := tmp_path / "p.csv")
    check_format(truth.spec, path)
    first, second = score(truth, path)
    assert first.metrics["roc_auc"].value == pytest.approx(roc_auc_score(GOLD, SCORES))
    assert second.metrics["accuracy"].value == 1
    assert [result.track for result in score(truth, path, track="sub-b")] == ["sub-b"]
    frame.assign(pred_rude=GOLD).to_csv(path)
    assert_rejected(truth, path, "they differ: 'rude', 'pred_rude'")


@pytest.mark.parametrize(
    ("kind", "field", "labels", "targets", "metric"),
    [
        ("regression", "value", [], SCORES.tolist(), "pearson"),
        ("regression", "value", [], (IDS % 5).tolist(), "pearson"),
        ("multilabel", "labels", ["a", "b"], [["a"], ["a", "b"], []] * 10, "exact_match"),
        ("spans", "spans", [], [[[0, 2]], [], [[0, 1], [3, 5]]] * 10, "char_f1"),
        ("soft", "distribution", ["a", "b"], [{"a": 0.25, "b": 0.75}, {"a": 1.0, "b": 0.0}] * 15, "macro_f1"),
    ],
)
def test_other_kinds_have_the_same_layouts(tmp_path, kind, field, labels, targets, metric):
    lines = [{"id": str(item_id), field: target} for item_id, target in zip(IDS, targets, strict=True)]
    truth, path = load_test_truth(write_manual_bundle(tmp_path, lines, kind=kind, labels=labels)), tmp_path / "p"

    def assert_perfect():
        check_format(truth.spec, path)
        assert score(truth, path)[0].metrics[metric].value == pytest.approx(1), path.read_text()

    for names in [("id", field), ("textID", "target"), ("0", "1")]:
        frame = pd.DataFrame(dict(zip(names, (IDS, targets), strict=True)))
        for orient in ORIENTS:
            frame.to_json(path, orient=orient)
            assert_perfect()
        for has_header, has_index in product([True, False], repeat=2):
            frame.to_csv(path, header=has_header, index=has_index)
            assert_perfect()
    series = pd.Series(targets, IDS)
    for write in (series.to_csv, series.to_json, partial(series.to_json, orient="split")):
        write(path)
        assert_perfect()
    pd.Series(targets, name=field).to_csv(path)
    assert_rejected(truth, path, "positions or the items' ids")
