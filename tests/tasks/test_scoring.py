import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sk

from blindrun_tasks.errors import PredictionError
from blindrun_tasks.scoring import score
from tests.tasks.bundles import generate_truth, load_test_truth, write_lines, write_manual_bundle

LONG_ID = "1234567890123456789"
VALID_CSV = f"id,label\n007,1\nAb,1\n{LONG_ID},0\n12,0\n"


@pytest.fixture(scope="module")
def truth(tmp_path_factory):
    lines = [
        {"id": item_id, "label": label} for item_id, label in zip(["007", "Ab", LONG_ID, "12"], "1000", strict=True)
    ]
    return load_test_truth(write_manual_bundle(tmp_path_factory.mktemp("task"), lines, positive=1))


def compute_confusion_counts(truth, path, text=None):
    if text is not None:
        path.write_text(text)
    return score(truth, path)[0].as_json()["confusion"]["counts"]


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        f"Label;ID;score\r\n0,0;12.0;0,1\r\n0;{LONG_ID};0,2\r\n1.0;AB;0,7\r\n1;7;0,9\r\n",
        f"007\t1\nAb\t1\n{LONG_ID}\t0\n12\t0\n",
        f",anonymized_tweet_id,prediction\n0,007,True\n1,Ab,True\n2,{LONG_ID},False\n3,12,False\n",
        f'{{"id":"007","label":true}}\n{{"id":"Ab","label":1}}\n{{"id":{LONG_ID},"label":0.0}}\n{{"id":12,"label":"0"}}',
    ],
)
def test_score_accepts_file_variants(truth, tmp_path, text):
    assert compute_confusion_counts(truth, tmp_path / "p", text) == [[2, 1], [0, 1]]


def test_workbook_is_accepted_unless_ids_are_rounded(truth, tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("id", "label"), (7, 1), ("Ab", 1), (LONG_ID, 0), (12, 0)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "p")
    assert compute_confusion_counts(truth, tmp_path / "p") == [[2, 1], [0, 1]]
    workbook.active["A4"] = float(LONG_ID)
    workbook.save(tmp_path / "p")
    with pytest.raises(PredictionError, match="spreadsheet has rounded"):
        score(truth, tmp_path / "p")


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
@pytest.mark.parametrize(
    ("name", "other_names"),
    [
        ("predictions.csv", ["loss.csv", "predictions.txt", "model.bin", "checkpoint/predictions.csv"]),
        ("run1.csv", [".run1.csv", "README.txt", "../__MACOSX/run1.csv"]),
    ],
)
def test_predictions_file_is_found_among_other_files(truth, tmp_path, archive_format, name, other_names):
    directory = tmp_path / "out"
    for file, text in {name: VALID_CSV, **dict.fromkeys(other_names, "noise")}.items():
        (directory / "run" / file).parent.mkdir(parents=True, exist_ok=True)
        (directory / "run" / file).write_text(text)
    assert compute_confusion_counts(
        truth, shutil.make_archive(tmp_path / "p", archive_format, directory) if archive_format else directory
    ) == [[2, 1], [0, 1]]


@pytest.mark.parametrize(("names", "message"), [(["a.log"], "no predictions"), (["a.csv", "b.csv"], "Several files")])
def test_directory_without_unique_table_is_rejected(truth, tmp_path, names, message):
    for name in names:
        (tmp_path / name).write_text(VALID_CSV)
    with pytest.raises(PredictionError, match=message):
        score(truth, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (VALID_CSV.replace("12,0\n", ""), r"1 missing id \('12'\)"),
        (VALID_CSV + "x,1\ny,1", r"2 unknown ids \('x', 'y'\)"),
        (VALID_CSV + "ab,1", r"1 repeated id \('Ab'\)"),
        (VALID_CSV.replace("Ab,1", "Ab,0.7"), r"unknown label \('0.7'\) in 1 row \(row 3\)"),
        (VALID_CSV.replace("Ab,1", "Ab,"), "no label in 1 row"),
        ("id,label,score\n" + VALID_CSV[9:].replace("\n", ",nan\n"), "not a finite number .* in 4 rows"),
        ("id,label,prediction\n" + VALID_CSV[9:].replace("\n", ",1\n"), "both labels and predictions"),
        ("id,answer\n007,maybe\n", "no column 'label'"),
        ("", "empty"),
    ],
)
def test_invalid_predictions_are_rejected_with_examples(truth, tmp_path, text, message):
    with pytest.raises(PredictionError, match=message):
        compute_confusion_counts(truth, tmp_path / "p", text)


def test_predictions_may_cover_subset_of_tracks(tmp_path):
    lines = [{"id": "1", "track": "a", "label": "0"}, {"id": "1", "track": "b", "label": "y"}]
    truth = load_test_truth(
        write_manual_bundle(tmp_path, lines, tracks=[{"name": "a"}, {"name": "b", "labels": ["x", "y", "z"]}])
    )
    both = write_lines(tmp_path / "both", [lines[1], {**lines[0], "label": "1"}])
    assert [(result.track, result.metrics["accuracy"].value) for result in score(truth, both)] == [("a", 0), ("b", 1)]
    assert [result.track for result in score(truth, write_lines(tmp_path / "one", lines[1:]))] == ["b"]
    trackless = write_lines(tmp_path / "bare", [{"id": "1", "label": "Y"}])
    assert score(truth, trackless, track="B")[0].metrics["accuracy"].value == 1
    with pytest.raises(PredictionError, match="a 'track' field in each row, or with --track"):
        score(truth, trackless)


def test_ranking_by_auc_needs_scores(tmp_path):
    truth = load_test_truth(write_manual_bundle(tmp_path, generate_truth(), positive=1, metrics=["roc_auc"]))
    with pytest.raises(PredictionError, match="needs a 'score'"):
        score(truth, tmp_path / "splits/test/truth.jsonl")


def test_replicates_are_fixed_by_the_seed_and_need_no_inputs(tmp_path):
    root = write_manual_bundle(tmp_path, generate_truth())
    predictions = write_lines(tmp_path / "p", [{**line, "label": "1"} for line in generate_truth()])
    first, second = load_test_truth(root), load_test_truth(root)
    (root / "splits/test/seed.txt").write_text("another")
    reseeded = load_test_truth(root)
    shutil.rmtree(root / "splits")
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda truth: score(truth, predictions)[0], [first, first, second, reseeded]))
    same = [np.array_equal(run.replicates["macro_f1"], runs[0].replicates["macro_f1"]) for run in runs]
    assert same == [True, True, True, False]


def test_translations_do_not_narrow_an_interval_and_small_slices_have_none(tmp_path):
    def measure_accuracy(languages):
        lines = [
            {**line, "id": line["id"] + lang, "group": line["id"], "part": "few" if index < 5 else "many"}
            for index, line in enumerate(generate_truth())
            for lang in languages
        ]
        root = write_manual_bundle(tmp_path / languages, lines, slices=["part"])
        result = score(load_test_truth(root), write_lines(root / "p", [{**line, "label": "1"} for line in lines]))[0]
        assert result.sizes["part=few"] == (5 * len(languages), 5)
        assert result.slices["part=few"]["accuracy"][1:] == (None, None)
        return result.metrics["accuracy"]

    assert measure_accuracy("abcdef") == pytest.approx(measure_accuracy("a"))


def compute_expected_metrics(rows):
    truth, predicted, scores = ([row[index] for row in rows] for index in range(3))
    options = {"zero_division": 0}
    expected = {"accuracy": sk.accuracy_score(truth, predicted)}
    expected |= {
        f"{average}_f1": sk.f1_score(truth, predicted, average=average, **options) for average in ("macro", "weighted")
    }
    class_metrics = sk.precision_recall_fscore_support(truth, predicted, labels=["1"], average=None, **options)
    expected["precision"], expected["f1"] = (
        class_metrics[index][0] if "1" in truth + predicted else None for index in (0, 2)
    )
    expected["recall"] = class_metrics[1][0] if "1" in truth else None
    positives = [label == "1" for label in truth]
    return expected | {"roc_auc": sk.roc_auc_score(positives, scores) if len(set(positives)) == 2 else None}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=40)
@given(data=st.data(), labels=st.sampled_from(["01", "0123"]))
def test_metrics_match_scikit_learn(tmp_path_factory, data, labels):
    label = st.sampled_from(labels)
    row = st.tuples(label, label, st.integers(-3, 3), st.sampled_from("ab"), st.sampled_from("xy"))
    rows = data.draw(st.lists(row, min_size=data.draw(st.sampled_from([1, 30])), max_size=50))
    lines = [{"id": str(index), "label": row[0], "lang": row[3], "domain": row[4]} for index, row in enumerate(rows)]
    root = write_manual_bundle(
        tmp_path_factory.mktemp("b"), lines, labels=list(labels), positive=1, slices=["lang,domain"]
    )
    predictions = [{"id": index, "label": row[1], "score": row[2]} for index, row in enumerate(rows)]
    result = score(load_test_truth(root), write_lines(root / "p", predictions[::-1]))[0].as_json()
    json.dumps(result, allow_nan=False)
    assert set(result["slices"]) == {f"lang={row[3]},domain={row[4]}" for row in rows}
    for name, metrics in {"": result["metrics"], **result["slices"]}.items():
        slice_rows = [row for row in rows if name in ("", f"lang={row[3]},domain={row[4]}")]
        assert {metric: estimate["value"] for metric, estimate in metrics.items()} == pytest.approx(
            compute_expected_metrics(slice_rows)
        )
        assert all(
            0 <= estimate["low"] <= estimate["value"] <= estimate["high"] <= 1
            for estimate in metrics.values()
            if estimate["low"] is not None
        )


@pytest.mark.parametrize("number_format", ["{:.0E}", "{:.2E}", "{:.18e}"])
def test_label_in_scientific_notation_is_accepted(tmp_path, number_format):
    lines = generate_truth()
    rows = "".join(f"{line['id']},{number_format.format(int(line['label']))}\n" for line in lines)
    (tmp_path / "p.csv").write_text(f"id,label\n{rows}")
    [result] = score(load_test_truth(write_manual_bundle(tmp_path / "bundle", lines)), tmp_path / "p.csv")
    assert result.metrics["accuracy"].value == 1
