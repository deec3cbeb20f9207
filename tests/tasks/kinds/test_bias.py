import json
import random
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.corpora.sample import prepare_sample
from blindrun_tasks.sources.generic.bias import prepare_bias
from tests.tasks.bundles import (
    generate_truth,
    load_test_truth,
    read_directory,
    read_lines,
    write_lines,
    write_manual_bundle,
)


def compute_reference_bias(positive, flagged, scores, masks):
    """Return the subgroup metrics and the summary metrics, computed from their definitions with scikit-learn."""

    def compute_auc(selection):
        return roc_auc_score(positive[selection], scores[selection]) if len(set(positive[selection])) == 2 else None

    table = {
        name: {
            "subgroup_auc": compute_auc(mask),
            "bpsn_auc": compute_auc((mask & ~positive) | (~mask & positive)),
            "bnsp_auc": compute_auc((mask & positive) | (~mask & ~positive)),
            "parity_gap": None if mask.all() or not mask.any() else flagged[mask].mean() - flagged[~mask].mean(),
        }
        for name, mask in masks.items()
    }
    keys = ("subgroup_auc", "bpsn_auc", "bnsp_auc", "parity_gap")
    *aucs, gaps = (np.array([row[key] for row in table.values() if row[key] is not None]) for key in keys)
    means = [np.mean(values**-5) ** -0.2 if values.all() else 0 for values in aucs if len(values)]
    bias_auc = (roc_auc_score(positive, scores) + sum(means)) / 4 if len(means) == 3 else None
    return table, {"bias_auc": bias_auc, "bias_parity": np.abs(gaps).mean() if len(gaps) else None}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=40)
@given(data=st.data())
def test_bias_metrics_match_scikit_learn(tmp_path_factory, data):
    row = st.tuples(st.booleans(), st.booleans(), st.integers(-3, 3), st.sets(st.sampled_from("abc")))
    rows = data.draw(st.lists(row, min_size=data.draw(st.sampled_from([1, 25])), max_size=40))
    positive, flagged, scores = (np.array([row[index] for row in rows]) for index in range(3))
    masks = {f"keyword={word}": np.array([word in row[3] for row in rows]) for word in "abcd"}
    lines = [{"id": str(index), "label": int(label)} for index, label in enumerate(positive)]
    root = write_manual_bundle(tmp_path_factory.mktemp("b"), lines, positive=1, kind="bias")
    members = [{"name": name, "ids": np.flatnonzero(mask).tolist()} for name, mask in masks.items()]
    write_lines(root / "splits/test/subgroups.jsonl", members)
    predictions = [{"id": index, "label": row[1], "score": row[2]} for index, row in enumerate(rows)]
    result = json.loads(
        json.dumps(score(load_test_truth(root), write_lines(root / "p", predictions))[0].as_json(), allow_nan=False)
    )

    table, summaries = compute_reference_bias(positive, flagged, scores, masks)
    assert {key: result["metrics"][key]["value"] for key in summaries} == pytest.approx(summaries)
    assert set(result["slices"]) == {name for name, mask in masks.items() if mask.any()}
    for name, metrics in result["slices"].items():
        assert {key: estimate["value"] for key, estimate in metrics.items()} == pytest.approx(table[name])
        assert result["sizes"][name]["items"] == masks[name].sum()
    undefined_metrics = {name: [key for key, value in row.items() if value is None] for name, row in table.items()}
    assert result["left_out"] == {name: keys for name, keys in undefined_metrics.items() if keys}
    cells = [cell for row in (result["metrics"], *result["slices"].values()) for cell in row.values()]
    assert all(cell["low"] <= cell["value"] <= cell["high"] for cell in cells if cell["low"] is not None)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    prepare_sample(root := tmp_path_factory.mktemp("sample") / "task")
    return root


@pytest.fixture(scope="module")
def task(sample):
    prepare_bias(sample, sample.with_name("bias"))
    return sample.with_name("bias")


def generate_predictions(root):
    rng = random.Random(0)
    scores = {line["id"]: int(line["label"]) + rng.gauss() for line in read_lines(root / "splits/test/truth.jsonl")}
    return [{"id": item_id, "label": int(value > 0.5), "score": value} for item_id, value in scores.items()]


def test_bias_task_is_ranked_by_bias_auc_and_requires_scores(task, tmp_path):
    truth = load_test_truth(task)
    assert truth.spec.tracks[0].metrics[:3] == ["bias_auc", "bias_parity", "macro_f1"]
    assert not truth.spec.is_higher_better("bias_parity")
    with pytest.raises(PredictionError, match="bias_auc needs a 'score'"):
        score(truth, task / "splits/test/truth.jsonl")


def test_score_is_independent_of_file_format_and_inputs(task, tmp_path):
    predictions, copy = generate_predictions(task), shutil.copytree(task, tmp_path / "copy")
    (copy / "splits/test/input/items.jsonl").unlink()
    rows = "".join(
        f"{record['score']};{record['id'].upper()};{record['label']}.0\r\n" for record in reversed(predictions)
    )
    (tmp_path / "b").write_text("Score;ID;Label\r\n" + rows)
    [a], [b] = (
        score(load_test_truth(task), write_lines(tmp_path / "a", predictions)),
        score(load_test_truth(copy), tmp_path / "b"),
    )
    assert a.as_json() == b.as_json()
    assert list(a.metrics)[:3] == ["bias_auc", "bias_parity", "macro_f1"]
    assert all(np.array_equal(a.replicates[metric], b.replicates[metric]) for metric in a.metrics)


@pytest.mark.parametrize("system", ["perfect", "constant"])
def test_system_without_variance_has_nonzero_interval_width(task, tmp_path, system):
    lines = read_lines(task / "splits/test/truth.jsonl")
    labels = {line["id"]: float(line["label"]) * (system == "perfect") for line in lines}
    path = write_lines(
        tmp_path / "p", [{"id": item_id, "label": label, "score": label} for item_id, label in labels.items()]
    )
    metrics = score(load_test_truth(task), path)[0].metrics
    assert metrics["bias_auc"].low < metrics["bias_auc"].value == (1 if system == "perfect" else 0.5)
    assert metrics["bias_parity"].value < metrics["bias_parity"].high


def test_keywords_come_from_the_training_data_alone(sample, task, tmp_path):
    flipped_root = shutil.copytree(sample, tmp_path / "other")
    lines = read_lines(flipped_root / "splits/test/truth.jsonl")
    write_lines(
        flipped_root / "splits/test/truth.jsonl", [line | {"label": str(1 - int(line["label"]))} for line in lines]
    )
    prepare_bias(flipped_root, tmp_path / "bias")
    actual, expected = read_directory(tmp_path / "bias"), read_directory(task)
    assert {name for name in actual if actual[name] != expected[name]} == {"splits/test/truth.jsonl", ".prepared"}


def test_keyword_file_defines_subgroups_and_empty_ones_are_reported(sample, tmp_path):
    (tmp_path / "k").write_text("Potato, zebra")
    report = prepare("bias", sample, tmp_path / "bias.zip", Options(keywords=tmp_path / "k", min_class_size=0))
    assert any("left out" in warning and "keyword=zebra" in warning for warning in report.notices)
    [result] = score(load_test_truth(tmp_path / "bias.zip"), write_lines(tmp_path / "p", generate_predictions(sample)))
    texts = [item["text"].lower() for item in read_lines(sample / "splits/test/input/items.jsonl")]
    assert result.sizes["keyword=potato"].item_count == sum("potato" in text for text in texts)
    assert list(result.left_out) == ["keyword=zebra"]
    with open_bundle(tmp_path / "bias.zip") as bundle:
        assert "`potato`, `zebra`" in bundle.readme
        assert "ranked by `macro_f1`" not in bundle.readme


@pytest.mark.parametrize(
    ("options", "included_targets"), [({}, "ab"), ({"min_class_size": 11}, "a"), ({"min_class_size": 0}, "abc")]
)
def test_small_subgroups_are_slices_but_do_not_count(tmp_path, options, included_targets):
    sizes = {"a": (15, 15), "b": (10, 10), "c": (30, 9)}
    cells = [(target, label) for target in sizes for label in (0, 1) for _ in range(sizes[target][label])]
    random.Random(0).shuffle(cells)
    lines = [{"id": str(index), "label": label, "target": target} for index, (target, label) in enumerate(cells)]
    root = write_manual_bundle(tmp_path / "task", lines, slices=["target"], positive=1)
    report = prepare("bias", root, tmp_path / "bias", Options(column="target", **options))
    predictions = generate_predictions(root)
    [result] = score(load_test_truth(tmp_path / "bias"), write_lines(tmp_path / "p", predictions))

    targets, labels = map(np.array, zip(*cells, strict=True))
    scores = np.array([prediction["score"] for prediction in predictions])
    _, expected = compute_reference_bias(
        labels == 1, scores > 0.5, scores, {target: targets == target for target in included_targets}
    )
    assert {metric: result.metrics[metric].value for metric in expected} == pytest.approx(expected)
    assert list(result.left_out) == [f"target={target}" for target in sizes if target not in included_targets]
    assert result.slices["target=c"]["subgroup_auc"].value is not None
    assert any("left out" in warning and "target=c" in warning for warning in report.notices) == (
        "c" not in included_targets
    )


@pytest.mark.parametrize("invalid_value", [-1, 2.5, "ten", None, True, 10**30])
def test_invalid_min_class_size_in_subgroups_file_is_rejected(tmp_path, invalid_value):
    root = write_manual_bundle(tmp_path, generate_truth(), positive=1, kind="bias")
    write_lines(root / "splits/test/subgroups.jsonl", [{"name": "a=b", "ids": [], "min_class_size": invalid_value}])
    with pytest.raises(InputError, match="'min_class_size' must be an integer"):
        load_test_truth(root)


def test_column_values_define_subgroups_and_remain_slices(tmp_path):
    lines = [line | {"target": ["Cats", "cats ", "owls", ""][index % 4]} for index, line in enumerate(generate_truth())]
    root = write_manual_bundle(tmp_path / "task", lines, slices=["target"])
    with pytest.raises(InputError, match="--positive"):
        prepare_bias(root, tmp_path / "bias", column="target")
    prepare_bias(root, tmp_path / "bias", column="Target", positive=("1",))
    [result] = score(load_test_truth(tmp_path / "bias"), write_lines(tmp_path / "p", generate_predictions(root)))
    assert {"macro_f1", "subgroup_auc"} <= result.slices["target=owls"].keys()
    assert "subgroup_auc" not in result.slices["target="]
    assert result.sizes["target=Cats"].item_count == 30
    assert "macro_f1" not in result.slices["target=Cats"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "colour"}, "has a value for 'colour'"),
        ({"column": "label"}, "cannot be the values"),
        ({"column": "lang", "top": 5}, "in one way"),
        ({"variant": "other"}, "--variant"),
        ({"language": "klingon"}, "no stop words"),
        ({"keywords": "zebra", "min_class_size": 10}, "no subgroup has 10 items of each class.*lower --min-class-size"),
        ({"keywords": "zebra"}, "no subgroup has items of both classes"),
        ({"min_class_size": -1}, "--min-class-size must be from 0"),
    ],
)
def test_prepare_rejects_invalid_subgroup_options(sample, tmp_path, options, message):
    if "keywords" in options:
        (tmp_path / "k").write_text(options["keywords"])
        options = options | {"keywords": tmp_path / "k"}
    with pytest.raises(InputError, match=message):
        prepare("bias", sample, tmp_path / "bias", Options(**options))
    assert not (tmp_path / "bias").exists()


def test_all_subgroups_count_by_default_if_none_is_large(tmp_path):
    lines = [{"id": str(index), "label": index % 2, "target": "ab"[index % 4 // 2]} for index in range(24)]
    random.Random(0).shuffle(lines)
    root = write_manual_bundle(tmp_path / "task", lines, slices=["target"], positive=1)
    report = prepare("bias", root, tmp_path / "bias", Options(column="target"))
    assert "so all count" in report.notices[-1]
    [result] = score(load_test_truth(tmp_path / "bias"), write_lines(tmp_path / "p", generate_predictions(root)))
    assert result.metrics["bias_auc"].value is not None


def test_small_subgroup_does_not_widen_interval_of_constant_score(tmp_path):
    lines = [{"id": str(index), "label": index % 2} for index in range(2000)]
    root = write_manual_bundle(tmp_path, lines, positive=1, kind="bias")
    write_lines(root / "splits/test/subgroups.jsonl", [{"name": "keyword=rare", "ids": [0, 1, 2, 3]}])
    predictions = write_lines(root / "p", [{"id": line["id"], "label": 0, "score": 0.4} for line in lines])
    assert score(load_test_truth(root), predictions)[0].metrics["bias_auc"] == pytest.approx((0.5, 0.5, 0.5), abs=0.05)
