import json
import shutil

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import EvaluatorError, InputError
from blindrun_tasks.kinds.evaluator import read_evaluation
from blindrun_tasks.spec import parse_spec
from tests.support.bundles import write_evaluator_bundle

FILES = ["evaluation.prototext", "scores.json", "scores.txt"]


@pytest.fixture(scope="module")
def read_output(tmp_path_factory):
    def read_scores(name, text, **spec_fields):
        evaluator = {
            "convention": "tira" if name == FILES[0] else "codabench",
            "metrics": {"F1: macro": "higher", "Loss": "lower"},
        }
        directory = tmp_path_factory.mktemp("output")
        (directory / name).write_text(text, newline="")
        scores = read_evaluation(
            parse_spec({"title": "T", "kind": "evaluator", "evaluator": evaluator, **spec_fields}), directory
        )
        return {score.track: {key: interval.value for key, interval in score.metrics.items()} for score in scores}

    return read_scores


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (FILES[0], 'measure {\n key: "F1: macro"\n value: "0.79"\n}\nmeasure{key:"Loss" value:"2"}'),
        (FILES[0], '# }\r\nmeasure: < value: .79, key: \'f1: MACRO\' >\r\nmeasure { key: "Loss"; value: "2e0" }'),
        (FILES[1], '\ufeff{"Loss": "2", "F1: macro": 0.79, "note": {"any": "thing"}}'),
        (FILES[2], "Results\r\n\r\nF1: macro: 0.79\r\n loss :2\r\n"),
        (FILES[2], "---\n'F1: macro': 0.79  # rounded: yes\nLoss: '2'\n"),
        (FILES[2], '{"F1: macro": 0.79,\n "note, long": "a, b", "Lo\\u0073s": 2}\n'),
    ],
)
def test_read_evaluation_parses_each_convention(read_output, name, text):
    assert read_output(name, text) == {"main": {"F1: macro": 0.79, "Loss": 2}}


@pytest.mark.parametrize("value", ["NaN", "null", "Infinity"])
def test_non_finite_json_score_has_no_value(read_output, value):
    assert read_output("scores.json", f'{{"F1: macro": {value}}}') == {"main": {"F1: macro": None}}


@pytest.mark.parametrize("value", [".nan", ".NaN", "-.inf", "null"])
def test_non_finite_yaml_score_has_no_value(read_output, value):
    assert read_output("scores.txt", f"F1: macro: {value}") == {"main": {"F1: macro": None}}


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from([json.dumps, yaml.safe_dump]))
def test_scores_text_round_trips_through_json_and_yaml(read_output, number, serialise):
    scores = {"F1: macro": number, "Loss": 2}
    assert read_output("scores.txt", serialise(scores)) == {"main": scores}


def test_track_is_scored_only_if_its_ranking_metric_is_present(read_output):
    tracks = [{"name": "quality", "metrics": ["F1: macro"]}, {"name": "cost", "metrics": ["Loss"]}]
    assert read_output("scores.txt", "Loss: 3", tracks=tracks) == {"cost": {"Loss": 3}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("other.txt", "", "no scores.json or scores.txt"),
        ("scores.txt", "accuracy: 1", "wrote 'accuracy', but task.yaml ranks by"),
        ("scores.txt", "F1: macro: high", "not a number"),
        ("scores.txt", "F1: macro: 1\nF1: macro: 0", "more than once"),
        ("scores.json", "[" * 100_000, "not valid JSON"),
        ("scores.json", "[1]", "one object"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_output_raises_evaluator_error(read_output, name, text, message):
    with pytest.raises(EvaluatorError, match=message):
        read_output(name, text)


@given(st.floats(allow_nan=False, allow_infinity=False), st.text(st.characters(codec="ascii"), max_size=20))
def test_prototext_value_is_unaffected_by_other_measures(read_output, number, other_key):
    text = (
        f'measure {{ key: {json.dumps("x" + other_key)} value: "0" }} measure {{ key: "F1: macro" value: "{number}" }}'
    )
    assert read_output(FILES[0], text) == {"main": {"F1: macro": number}}


@pytest.mark.parametrize(
    ("corrupt_bundle", "message"),
    [
        (lambda root: shutil.rmtree(root / "evaluator"), "docker save"),
        (lambda root: (root / "evaluator/program/metadata.yaml").write_text("a: b"), "command:"),
        (lambda root: (root / "splits/test/truth/gold.txt").unlink(), "files that the evaluator reads"),
        (lambda root: (root / "train/x").hardlink_to(root / "splits/test/truth/gold.txt"), "copy of a hidden"),
    ],
)
def test_check_bundle_rejects_incomplete_or_leaking_evaluator_bundle(tmp_path, corrupt_bundle, message):
    corrupt_bundle(write_evaluator_bundle(tmp_path, "codabench"))
    with pytest.raises(InputError, match=message), open_bundle(tmp_path) as bundle:
        check_bundle(bundle)
