"""The small baselines on targets other than one class."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import read_examples
from blindrun_baselines.systems import CharNgram, Constant, WordNgram
from blindrun_baselines.targets import ADAPTERS
from tests.support.bundles import write_lines
from tests.support.target_bundles import TRACKS, compute_track_scores, write_target_bundle


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return write_target_bundle(tmp_path_factory.mktemp("targets") / "bundle")


def run_baseline(name, train_directory, input_directory, output_directory):
    main([name, "--train", str(train_directory), "-i", str(input_directory), "-o", str(output_directory)])
    return [json.loads(line) for line in (output_directory / "predictions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["word-ngram", "char-ngram"])
def test_learner_beats_constant_on_each_track(bundle, tmp_path, name):
    scores = {}
    for system in ("constant", name):
        run_baseline(system, bundle / "train", bundle / "splits/smoke/input", tmp_path / system)
        scores[system] = compute_track_scores(bundle, tmp_path / system)
    assert scores[name].keys() == TRACKS.keys()
    assert all(scores[name][track] > scores["constant"][track] + 0.2 for track in TRACKS), scores


@pytest.mark.parametrize("name", ["constant", "word-ngram"])
def test_loaded_system_repeats_predictions(bundle, tmp_path, name):
    input_directory = bundle / "splits/smoke/input"
    run_baseline(name, bundle / "train", input_directory, tmp_path / "direct")
    main([name, "--train", str(bundle / "train"), "-o", str(tmp_path / "saved"), "--set", "positive=yes"])
    main([name, "--load", str(tmp_path / "saved"), "-i", str(input_directory), "-o", str(tmp_path / "loaded")])
    assert (tmp_path / "loaded/predictions.jsonl").read_text() == (tmp_path / "direct/predictions.jsonl").read_text()


def test_classifier_predicts_only_class_tracks(bundle, tmp_path):
    predictions = run_baseline("ngram-stack", bundle / "train", bundle / "splits/smoke/input", tmp_path)
    assert {prediction["track"] for prediction in predictions} == {"classification"}


def test_classifier_rejects_task_without_class_track(tmp_path):
    write_lines(tmp_path / "train.jsonl", [{"text": "a", "value": 1}])
    with pytest.raises(SystemExit, match='have "value" as their target'):
        run_baseline("ngram-stack", tmp_path, tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("field", "targets", "expected"),
    [
        ("labels", [["a", "b"], ["a"], []], ["a"]),
        ("spans", [[(0, 1)]] * 3, []),
        ("distribution", [{"a": 1.0}, {"a": 0.5, "b": 0.5}, {"b": 1.0}], {"a": 0.5, "b": 0.5}),
        ("value", [1, 2, 6], 3),
    ],
)
def test_constant_prediction(field, targets, expected):
    assert Constant().fit_targets(["x", "y", "z"], targets, field).predict_targets(["w"]) == [expected]


def test_context_is_used_only_if_input_has_it(tmp_path):
    rows = [{"text": "same", "topic": topic, "private": topic, "value": value} for topic, value in (("a", 0), ("b", 1))]
    write_lines(tmp_path / "train.jsonl", rows * 50)
    write_lines(tmp_path / "items.jsonl", [{"id": topic, "text": "same", "topic": topic} for topic in "ab"])
    values = [prediction["value"] for prediction in run_baseline("word-ngram", tmp_path, tmp_path, tmp_path)]
    # With `private` as a feature, half of the weight would be lost, and the values would be near 0.25 and 0.75.
    assert values == pytest.approx([0, 1], abs=0.1)


@pytest.mark.parametrize(
    ("cue", "template"), [("bad word", "🙂 İ {} and more"), ("笨蛋", "你真是个{}啊")], ids=["spaced", "unspaced"]
)
def test_spans_merge_tokens_and_count_characters(cue, template):
    text = template.format(cue)
    expected = [(text.index(cue), text.index(cue) + len(cue))]
    model = WordNgram().fit_targets([text, template.format("")] * 20, [expected, []] * 20, "spans")
    assert model.predict_targets(["", text]) == [[], expected]


TARGETS = {
    "labels": st.lists(st.sampled_from("ab"), unique=True),
    "spans": st.lists(st.tuples(st.integers(0, 3), st.integers(4, 9)), max_size=2),
    "distribution": st.sampled_from([{"a": 1.0}, {"a": 0.5, "b": 0.5}, {"a": 0.0, "c": 1.0}]),
    "value": st.floats(-100, 100),
}


@pytest.mark.parametrize("field", ADAPTERS)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(data=st.data(), system=st.sampled_from([WordNgram, CharNgram]))
def test_degenerate_training_data_gives_valid_targets(field, data, system):
    rows = data.draw(st.lists(st.tuples(st.text("ab !", max_size=9), TARGETS[field]), min_size=1, max_size=6))
    texts, targets = zip(*rows, strict=True)
    for prediction in system().fit_targets(texts, targets, field).predict_targets(["", "a b ab"]):
        match field:
            case "labels":
                assert set(prediction) <= {label for labels in targets for label in labels}
            case "spans":
                assert all(0 <= start < end <= 6 for start, end in prediction)
            case "distribution":
                assert sum(prediction.values()) == pytest.approx(1)
            case "value":
                assert min(targets) <= prediction <= max(targets)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("labels", "a"),
        ("spans", [[3, 1]]),
        ("spans", [[1]]),
        ("distribution", {}),
        ("distribution", {"a": -1, "b": 2}),
        ("value", float("nan")),
        ("value", None),
    ],
)
def test_invalid_target_is_rejected_with_its_line(tmp_path, field, value):
    write_lines(tmp_path / "train.jsonl", [{"text": "a", field: value}])
    with pytest.raises(BaselineError, match=f'line 1 needs .* as its "{field}"'):
        read_examples(tmp_path, fields=ADAPTERS)
