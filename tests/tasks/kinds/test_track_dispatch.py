"""Scoring, comparing and correcting the kinds whose target is not a class, alone and mixed in one task."""

import csv
import json
import random

import numpy as np
import pytest
import yaml
from sklearn.metrics import f1_score, log_loss

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.comparing import compare, mcnemar, mistakes
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import check_format, score
from blindrun_tasks.spec import format_spec, parse_spec
from blindrun_tasks.truth_revision import count_changed_labels, revise_truth
from tests.tasks.bundles import load_test_truth, read_lines, write_lines, write_manual_bundle

ITEM_COUNT = 60
LABELS = {
    "multilabel": ["a", "b", "c"],
    "spans": [],
    "soft": ["0", "1"],
    "regression": [],
    "classification": ["0", "1"],
}
FIELDS = dict(zip(LABELS, ["labels", "spans", "distribution", "value", "label"], strict=True))
NEW_KINDS = list(LABELS)[:4]
MIXED_SPEC = {"labels": [], "tracks": [{"name": kind, "kind": kind, "labels": LABELS[kind]} for kind in LABELS]}


def generate_lines(kind, seed=0, **fields):
    rng = random.Random(seed)
    generate = {
        "multilabel": lambda: [label for label in "abc" if rng.random() < 0.4],
        "spans": lambda: [sorted(rng.sample(range(30), 2)) for _ in range(rng.randrange(3))],
        "soft": lambda: {"0": (fraction := rng.randrange(1, 8) / 8), "1": 1 - fraction},
        "regression": lambda: round(rng.gauss(), 3),
        "classification": lambda: rng.choice("01"),
    }[kind]
    return [{"id": f"i{index}", FIELDS[kind]: generate(), **fields} for index in range(ITEM_COUNT)]


def generate_mixed_lines(seed=0):
    return [line for kind in LABELS for line in generate_lines(kind, seed, track=kind)]


def write_csv(path, lines):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, dict.fromkeys(key for line in lines for key in line))
        writer.writeheader()
        writer.writerows(lines)
    return path


def write_bundle(root, kind):
    lines = [line | {"half": index % 2} for index, line in enumerate(generate_lines(kind))]
    return write_manual_bundle(root / kind, lines, kind=kind, labels=LABELS[kind], slices=["half"])


def compute_expected(kind, true_lines, predicted_lines):
    """Return the ranking metric of `kind`, from its definition."""
    true, predicted = ([line[FIELDS[kind]] for line in lines] for lines in (true_lines, predicted_lines))
    if kind == "multilabel":
        flags = ([[label in row for label in "abc"] for row in rows] for rows in (true, predicted))
        return f1_score(*flags, average="macro")
    if kind == "spans":
        sets = ([{offset for span in row for offset in range(*span)} for row in rows] for rows in (true, predicted))
        return np.mean([2 * len(a & b) / (len(a) + len(b)) if a or b else 1 for a, b in zip(*sets, strict=True)])
    if kind == "soft":
        weights = [row[label] for label in "01" for row in true]
        return log_loss([0] * len(true) + [1] * len(true), [row["1"] for row in predicted] * 2, sample_weight=weights)
    return np.corrcoef(true, predicted)[0, 1] if kind == "regression" else f1_score(true, predicted, average="macro")


def get_ranking_values(scores):
    return {result.track: next(iter(result.metrics.values())).value for result in scores}


@pytest.fixture
def mixed_bundle(tmp_path):
    return write_manual_bundle(tmp_path / "mixed", generate_mixed_lines(), **MIXED_SPEC)


@pytest.mark.parametrize("kind", NEW_KINDS)
@pytest.mark.parametrize("write", [write_lines, write_csv])
def test_kind_is_scored_with_slices(tmp_path, kind, write):
    truth, true_lines, lines = (
        load_test_truth(write_bundle(tmp_path, kind)),
        generate_lines(kind),
        generate_lines(kind, 1),
    )
    path = write(tmp_path / "predictions.txt", lines[::-1])
    check_format(truth.spec, path)
    [result] = score(truth, path)
    metric = truth.spec.tracks[0].metrics[0]
    value, low, high = result.metrics[metric]
    assert low < value < high
    assert value == pytest.approx(compute_expected(kind, true_lines, lines))
    assert result.slices["half=1"][metric].value == pytest.approx(compute_expected(kind, true_lines[1::2], lines[1::2]))
    assert list(result.metrics) == truth.spec.tracks[0].metrics
    json.dumps(result.as_json(), allow_nan=False)


def test_charts_count_every_item(mixed_bundle, tmp_path):
    scores = score(load_test_truth(mixed_bundle), write_lines(tmp_path / "run.jsonl", generate_mixed_lines()))
    labels, spans, reliability, grid, classes = (result.as_json().get("chart") for result in scores)
    assert labels["f1"] == [1, 1, 1]
    assert labels["support"][0] == sum("a" in line["labels"] for line in generate_lines("multilabel"))
    assert spans["f1_counts"] == [0] * 9 + [ITEM_COUNT]
    assert spans["true_characters"] == spans["correct_characters"] > 0
    assert (sum(reliability["counts"]), reliability["mean_true"]) == (ITEM_COUNT, reliability["mean_predicted"])
    assert np.trace(scores[2].confusion["counts"]) == np.trace(grid["counts"]) == ITEM_COUNT
    assert classes is None


@pytest.mark.parametrize("write", [write_lines, write_csv])
@pytest.mark.parametrize("layout", ["row for each track", "field for each kind", "column for each track"])
def test_one_file_serves_tracks_of_different_kinds(mixed_bundle, tmp_path, write, layout):
    lines = generate_mixed_lines(1)
    if layout != "row for each track":
        rows = {}
        for line in lines:
            kind = line["track"]
            rows.setdefault(line["id"], {"id": line["id"]})[FIELDS[kind] if "field" in layout else kind] = line[
                FIELDS[kind]
            ]
        lines = list(rows.values())
    truth, path = load_test_truth(mixed_bundle), write(tmp_path / "run.txt", lines)
    check_format(truth.spec, path)
    expected = {kind: compute_expected(kind, generate_lines(kind), generate_lines(kind, 1)) for kind in LABELS}
    assert get_ranking_values(score(truth, path)) == pytest.approx(expected)
    assert get_ranking_values(score(truth, path, track="soft")) == pytest.approx({"soft": expected["soft"]})


@pytest.mark.parametrize(
    ("kind", "convert"),
    [
        ("multilabel", lambda labels: {label: int(label in labels) for label in "abc"}),
        ("multilabel", lambda labels: {f"prob_{label}": 0.7 if label in labels else 0.1 for label in "abc"}),
        ("multilabel", lambda labels: {"prediction": "|".join(labels)}),
        ("soft", lambda row: {"label": max(row, key=row.get), "p_0": row["0"], "p_1": row["1"]}),
        ("soft", lambda row: {"prob_0": row["0"]}),
        ("soft", lambda row: {"score": row["1"]}),
        ("soft", lambda row: {"label": max(row, key=row.get), "probs": [*row.values()]}),
        ("spans", lambda spans: {"spans_pred": spans}),
        ("regression", lambda value: {"y_pred": value}),
        ("regression", lambda value: {"severity": value}),
    ],
)
@pytest.mark.parametrize("write", [write_lines, write_csv])
def test_other_column_names_give_the_same_score(tmp_path, kind, convert, write):
    lines = generate_lines(kind, 1)
    path = write(tmp_path / "run.txt", [{**convert(line[FIELDS[kind]]), "id": line["id"]} for line in lines])
    expected = compute_expected(kind, generate_lines(kind), lines)
    assert get_ranking_values(score(load_test_truth(write_bundle(tmp_path, kind)), path)) == {
        "main": pytest.approx(expected)
    }


def test_spans_without_a_header_are_scored(tmp_path):
    lines = generate_lines("spans")
    offsets = [sorted({offset for span in line["spans"] for offset in range(*span)}) for line in lines]
    (path := tmp_path / "spans-pred.txt").write_text("".join(f"i{index}\t{row}\n" for index, row in enumerate(offsets)))
    assert get_ranking_values(score(load_test_truth(write_bundle(tmp_path, "spans")), path)) == {"main": 1}


@pytest.mark.parametrize(
    ("kind", "lines", "message"),
    [
        ("regression", [{"id": "x", "value": 1, "prediction": 2}], "could be 'value' or 'prediction'"),
        ("regression", [{"id": "x", "value": float("nan")}], "not a finite number"),
        ("regression", [{"id": "x", "value": 1}] * 2, "1 repeated id"),
        ("soft", [{"id": "x", "label": "0", "score": 0.9}], "could be 'score' or 'label'"),
        ("multilabel", [{"id": "x", "a": 1, "b": 0}], "no column 'labels', nor one for each of 'a', 'b', 'c'"),
        ("multilabel", [{"id": "x", "labels": ["d"]}], "unknown label"),
        ("spans", [{"id": "x", "my_output": [[0, 1]]}], "'my_output'. Name it 'spans'"),
        ("spans", [{"id": "x", "spans": [[0, 10**12]]}], "invalid character offset"),
    ],
)
def test_check_format_needs_no_truth(tmp_path, kind, lines, message):
    spec = parse_spec({"title": "Task", "kind": kind, "labels": LABELS[kind]})
    with pytest.raises(PredictionError, match=message):
        check_format(spec, write_lines(tmp_path / "run.jsonl", lines))


def test_track_column_beside_its_predictions_is_rejected(tmp_path):
    path = write_lines(tmp_path / "run.jsonl", [{"id": "x", "regression": 1, "regression_pred": 2}])
    with pytest.raises(PredictionError, match="could be 'regression' or 'regression_pred'"):
        check_format(parse_spec({"title": "Task", **MIXED_SPEC}), path)


def test_truth_line_without_its_field_is_rejected(tmp_path):
    lines = generate_mixed_lines()
    del lines[1]["labels"]
    with pytest.raises(InputError, match="no labels in 1 row"):
        load_test_truth(write_manual_bundle(tmp_path, lines, **MIXED_SPEC))


@pytest.mark.parametrize("kind", NEW_KINDS)
def test_comparison_ranks_the_correct_run_first(mixed_bundle, tmp_path, kind):
    paths = [write_lines(tmp_path / f"{seed}.jsonl", generate_mixed_lines(seed)) for seed in (1, 0)]
    comparison = compare(load_test_truth(mixed_bundle), paths, track=kind)
    assert comparison.higher_is_better is (kind != "soft")
    assert [(run.rank, run.tied_with_best) for run in comparison.entries] == [(2, False), (1, True)]
    assert comparison.pairs[0].differences[comparison.metric].p_value < 0.01
    assert (comparison.pairs[0].mcnemar is not None) is (kind in ("multilabel", "spans"))


def test_mistakes_need_a_discrete_target(mixed_bundle, tmp_path):
    lines = generate_mixed_lines()
    lines[3]["labels"] = sorted({"a"} ^ set(lines[3]["labels"]))
    lines[ITEM_COUNT + 5]["spans"].append([40, 41])
    truth, path = load_test_truth(mixed_bundle), write_lines(tmp_path / "run.jsonl", lines)
    assert [mistakes(truth, path, track=kind) for kind in ("multilabel", "spans")] == [{"i3"}, {"i5"}]
    for kind, format_value in (("multilabel", ", ".join), ("spans", lambda spans: str(sorted(spans))[1:-1])):
        line = next(line for line in generate_lines(kind) if len(line[FIELDS[kind]]) > 1)
        assert truth.tracks[kind].format_target(line["id"]) == format_value(line[FIELDS[kind]])
    with pytest.raises(InputError, match="not simply right or wrong"):
        mcnemar(truth, path, path, track="regression")


@pytest.mark.parametrize("write", [write_lines, write_csv])
def test_truth_of_a_mixed_task_is_corrected(mixed_bundle, tmp_path, write):
    old_lines, lines = generate_mixed_lines(), generate_mixed_lines(1)
    original = write_manual_bundle(tmp_path / "original", old_lines, **MIXED_SPEC)
    changed_count = sum(
        (sorted(old["spans"]) != sorted(new["spans"]) if "spans" in old else old != new)
        for old, new in zip(old_lines, lines, strict=True)
    )
    with open_bundle(mixed_bundle) as bundle:
        spec, directory = bundle.spec, bundle.split_dir("test")
        with pytest.raises(InputError, match="already has"):
            revise_truth(spec, directory, write(tmp_path / "same.txt", old_lines))
        assert (
            revise_truth(spec, directory, write(tmp_path / "new.txt", lines)).summary
            == f"{changed_count} labels changed"
        )
        assert count_changed_labels(spec, original / "splits/test", directory) == changed_count
    expected = [line | {"spans": sorted(line["spans"])} if "spans" in line else line for line in lines]
    assert read_lines(directory / "truth.jsonl") == expected


def test_mixed_spec_round_trips_through_yaml():
    tracks = [{"name": "a"}, {"name": "b", "kind": "Spans"}, {"name": "c", "kind": "soft"}]
    spec = parse_spec({"title": "Task", "labels": [0, 1], "positive": 1, "metrics": ["f1"], "tracks": tracks})
    assert [(track.kind, track.labels, track.metrics[0]) for track in spec.tracks] == [
        ("classification", ["0", "1"], "f1"),
        ("spans", [], "char_f1"),
        ("soft", ["0", "1"], "cross_entropy"),
    ]
    assert parse_spec(yaml.safe_load(format_spec(spec))).tracks == parse_spec(spec.model_dump()).tracks == spec.tracks
    assert "kind" not in spec.model_dump()["tracks"][0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"kind": "bias", "tracks": [{"name": "a", "kind": "soft"}]}, "cannot share a task"),
        ({"tracks": [{"name": "a", "kind": "ranking"}]}, "'ranking' is not one of"),
        ({"tracks": [{"name": "a", "kind": "soft", "metrics": ["rmse"]}]}, "cannot compute 'rmse'"),
        ({"tracks": [{"name": "a", "kind": "regression"}], "slices": ["value"]}, r"none of .*value"),
    ],
)
def test_inconsistent_spec_is_rejected(fields, message):
    with pytest.raises(InputError, match=message):
        parse_spec({"title": "Task", "labels": [0, 1], **fields})
