import json
from dataclasses import asdict

import pytest

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import Example, Item, Prediction
from blindrun_baselines.runner import predict_saved, train_and_predict, train_and_save
from blindrun_baselines.systems import Constant, WordNgram
from blindrun_tasks.core.positive_label import infer_positive_label

TWO_TRACKS = [
    Example("apple", "food", "use"),
    Example("hammer", "work", "use"),
    Example("apple", "soft", "feel"),
    Example("hammer", "hard", "feel"),
]


@pytest.fixture(params=["single call", "saved and loaded"])
def predict_tracks(request, tmp_path):
    def predict(system, examples, items, positive=None):
        for name, rows in (("train.jsonl", examples), ("items.jsonl", items)):
            (tmp_path / name).write_text("".join(json.dumps(asdict(row)) + "\n" for row in rows))
        if request.param == "single call":
            train_and_predict(system, tmp_path, tmp_path, tmp_path, positive=positive)
        else:
            train_and_save(system, tmp_path, tmp_path / "saved")
            predict_saved(type(system), tmp_path / "saved", tmp_path, tmp_path, positive=positive)
        return [Prediction(**json.loads(line)) for line in (tmp_path / "predictions.jsonl").read_text().splitlines()]

    return predict


def test_each_track_has_a_model_and_item_without_track_is_in_all(predict_tracks):
    items = [Item("1", "apple"), Item("2", "hammer", "use")]
    predictions = predict_tracks(WordNgram(), TWO_TRACKS, items, positive="food")
    assert [(row.id, row.track, row.label, row.score is not None) for row in predictions] == [
        ("1", "feel", "soft", False),
        ("1", "use", "food", True),
        ("2", "use", "work", True),
    ]


def test_track_without_training_texts_is_rejected(predict_tracks):
    with pytest.raises(BaselineError, match="track or language 'size'"):
        predict_tracks(Constant(), TWO_TRACKS, [Item("1", "apple", "size")])


def test_positive_label_absent_from_training_scores_zero(predict_tracks):
    predictions = predict_tracks(WordNgram(), [Example("a", "calm")], [Item("1", "b")], positive="rude")
    assert predictions == [Prediction("1", "calm", 0.0)]


@pytest.mark.parametrize(
    ("labels", "positive"),
    [
        (["0", "1"], "1"),
        (["False", "True"], "True"),
        (["hateful", "non-hateful"], "hateful"),
        (["not-offensive", "offensive"], "offensive"),
        (["HOF", "NOT"], None),
        (["0", "1", "2"], None),
    ],
)
def test_positive_label_is_inferred_only_if_unambiguous(labels, positive):
    assert infer_positive_label(labels) == positive


def test_tracks_that_share_their_training_texts_share_one_model(predict_tracks, capsys):
    items = [Item("1", "apple", "use"), Item("1", "apple", "feel")]
    assert [row.track for row in predict_tracks(Constant(), [Example("a", "calm")], items)] == ["feel", "use"]
    assert capsys.readouterr().err.count("Training on") == 1


def test_unknown_positive_label_is_rejected(predict_tracks):
    with pytest.raises(BaselineError, match="not a training label"):
        predict_tracks(Constant(), TWO_TRACKS, [Item("1", "apple")], positive="nope")
