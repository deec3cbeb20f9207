"""PAN's abstention metrics in a classification task, from task.yaml and a predictions file."""

import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.scoring import score
from blindrun_tasks.spec import TaskSpec
from tests.tasks.bundles import load_test_truth, write_lines, write_manual_bundle

METRICS = ["c_at_1", "f05u", "brier", "accuracy"]
# 3 true positives, 2 true negatives, 1 false positive, 1 false negative and 3 abstentions.
LABELS = "1110001100"
SCORES = [0.9, 0.9, 0.9, 0.1, 0.1, 0.9, 0.1, 0.5, 0.5, 0.5]


@pytest.fixture
def score_rows(tmp_path):
    records = [{"id": f"i{index}", "label": label} for index, label in enumerate(LABELS * 4)]
    truth = load_test_truth(write_manual_bundle(tmp_path / "bundle", records, positive=1, metrics=METRICS))

    def score_rows(header, rows):
        path = tmp_path / "predictions.csv"
        path.write_text(f"id,{header}\n" + "".join(f"i{index},{row}\n" for index, row in enumerate(rows * 4)))
        [result] = score(truth, path)
        return {name: interval.value for name, interval in result.metrics.items()}

    return score_rows


@pytest.mark.parametrize(("abstained_label", "accuracy"), [("0", 0.7), ("1", 0.6), ("", 0.7), ("abstain", 0.7)])
def test_label_of_abstaining_row_affects_only_label_metrics(score_rows, abstained_label, accuracy):
    rows = [f"{abstained_label if value == 0.5 else round(value)},{value}" for value in SCORES]
    expected = {"c_at_1": 0.65, "f05u": 3.75 / 5.75, "brier": 1 - (0.05 + 1.62 + 0.75) / 10, "accuracy": accuracy}
    assert score_rows("label,score", rows) == pytest.approx(expected)


def test_negative_class_probability_gives_same_values(score_rows):
    expected = score_rows("label,score", [f"{round(value)},{value}" for value in SCORES])
    assert score_rows("label,prob_0", [f"{round(value)},{1 - value}" for value in SCORES]) == pytest.approx(expected)


@pytest.mark.parametrize("header", ["score", "value"])
def test_scores_alone_imply_labels(score_rows, header):
    assert score_rows(header, SCORES) == score_rows("label,score", [f"{round(value)},{value}" for value in SCORES])


def test_pan_answers_file_is_scored(tmp_path):
    records = [{"id": f"i{index}", "label": label} for index, label in enumerate(LABELS)]
    truth = load_test_truth(write_manual_bundle(tmp_path / "bundle", records, positive=1, metrics=METRICS))
    answers = [{"id": f"i{index}", "value": value} for index, value in enumerate(SCORES)]
    [result] = score(truth, write_lines(tmp_path / "output/answers.jsonl", answers).parent)
    assert result.metrics["c_at_1"].value == pytest.approx(0.65)


def test_mostly_abstaining_system_passes_score_checks(score_rows):
    rows = ["1,0.5"] * 7 + ["0,0.5", "0,0.5", "1,0.6"]
    assert score_rows("label,score", rows)["c_at_1"] == 0


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("label,score", ["1,2.5"] * 5 + ["0,-1"] * 5, "not a probability"),
        ("label,score", ["1,0.9"] * 9 + [",0.4"], "label"),
        ("label,score", ["1,0.1"] * 5 + ["0,0.9"] * 4 + ["1,0.5"], "do not follow"),
        ("label", list(LABELS), "needs a 'score'"),
    ],
)
def test_invalid_predictions_are_rejected(score_rows, header, rows, message):
    with pytest.raises(InputError, match=message):
        score_rows(header, rows)


def test_abstention_metrics_are_not_defaults():
    spec = TaskSpec.model_validate({"title": "Task", "labels": [0, 1], "positive": 1})
    assert {"c_at_1", "f05u", "brier"}.isdisjoint(spec.tracks[0].metrics)


def test_abstention_metrics_rank_higher_first():
    spec = TaskSpec.model_validate({"title": "Task", "labels": [0, 1], "positive": 1, "metrics": METRICS})
    assert all(map(spec.is_higher_better, METRICS))


@pytest.mark.parametrize("fields", [{"labels": [0, 1]}, {"labels": [0, 1, 2], "positive": 1}])
def test_abstention_metrics_need_two_labels_and_positive(fields):
    with pytest.raises(ValueError, match="exactly two labels"):
        TaskSpec.model_validate({"title": "Task", "metrics": ["brier"], **fields})
