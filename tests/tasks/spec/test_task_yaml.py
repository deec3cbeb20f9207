import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from blindrun_tasks.core.formatting import escape_unprintable
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import format_spec, parse_spec, read_spec

TRACK_FIELDS = [{}, {"positive": "no"}, {"labels": ["a", "b"]}, {"labels": ["a", "b"], "positive": "a"}]


@given(
    st.lists(st.tuples(st.sampled_from(TRACK_FIELDS), st.sampled_from([[], ["accuracy"]])), max_size=3),
    st.sampled_from([None, "yes"]),
)
def test_tracks_round_trip_through_format_spec(tmp_path_factory, track_settings, positive):
    tracks = [
        {"name": f"t{index}", "metrics": metrics, **fields} for index, (fields, metrics) in enumerate(track_settings)
    ]
    spec = parse_spec({"title": "T", "labels": ["no", "yes"], "positive": positive, "tracks": tracks})
    (path := tmp_path_factory.getbasetemp() / "task.yaml").write_text(format_spec(spec))
    assert read_spec(path).tracks == spec.tracks


@pytest.mark.parametrize("tracks", [[], [{"name": "a"}], [{"name": "a"}, {"name": "b"}]])
def test_edit_of_task_level_field_applies_to_all_tracks(tracks):
    stored = parse_spec({"title": "T", "labels": ["0", "1"], "positive": "1", "tracks": tracks}).model_dump(mode="json")
    edited = yaml.safe_load(format_spec(parse_spec(stored))) | {"metrics": ["accuracy"], "positive": "0"}
    assert {(track.positive, *track.metrics) for track in parse_spec(edited).tracks} == {("0", "accuracy")}


def test_duplicate_key_is_rejected(tmp_path):
    (tmp_path / "task.yaml").write_text("title: T\nmetrics: [accuracy]\nlabels: [a, b]\nmetrics: [macro_f1]\n")
    with pytest.raises(InputError, match="repeats the key 'metrics'"):
        read_spec(tmp_path / "task.yaml")


def read_text_spec(tmp_path, text):
    (path := tmp_path / "task.yaml").write_text(f"labels: [a, b]\n{text}\n")
    return read_spec(path)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("title: Round 2: Insults", r"line 2\).*in quotes"),
        ("title: @insults", "in quotes"),
        ("title: T\nlimits:\n\tcpus: 1", r"line 4\).*not tabs"),
        ("title: T\nsplits:\n- smoke:\n- test:\n    public_labels: true", "remove the dashes"),
    ],
)
def test_yaml_error_names_the_fix(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_text_spec(tmp_path, text)


def test_empty_key_is_an_empty_list_or_the_default(tmp_path):
    spec = read_text_spec(tmp_path, "title: T\nslices:\nbaselines:\nlimits:\nsplits:\ntracks:\n- name: a\n  metrics:")
    assert spec == read_text_spec(tmp_path, "title: T\nbaselines: []\ntracks: [{name: a}]")


def test_joiners_are_printed_and_control_characters_are_escaped():
    assert escape_unprintable("نیم\u200cفاصله\x1b[0m\u202e") == "نیم\u200cفاصله\\x1b[0m\\u202e"
