import subprocess
import sys

import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import TaskSpec, read_spec


@pytest.fixture
def parse_yaml(tmp_path):
    def parse_text(text):
        (tmp_path / "task.yaml").write_text(text)
        return read_spec(tmp_path / "task.yaml")

    return parse_text


def test_minimal_task_has_one_track_ranked_by_macro_f1(parse_yaml):
    spec = parse_yaml("title: T\nlabels: [a, b, c]")
    assert [(track.name, track.metrics) for track in spec.tracks] == [("main", ["macro_f1", "accuracy", "weighted_f1"])]
    assert {name: split.public_labels for name, split in spec.splits.items()} == {"smoke": True, "test": False}
    assert spec.is_higher_better("macro_f1")


def test_labels_are_read_as_strings(parse_yaml):
    assert parse_yaml("title: T\nlabels: [no, 010, 1.50, on]\npositive: null").labels == ["no", "010", "1.50", "on"]


def test_tracks_inherit_and_survive_a_round_trip(parse_yaml):
    spec = parse_yaml("title: T\nlabels: [0, 1]\npositive: 1\ntracks: [{name: a}, {name: b, labels: [x, y, z]}]")
    assert [track.positive for track in spec.tracks] == ["1", None]
    assert TaskSpec.model_validate(spec.model_dump(mode="json")) == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("labels: [a, A]", "two or more labels"),
        ("labels: [a, b]\npositive: c", "not among the labels"),
        ("labels: [a, b]\nmetrics: [f1]", "naming a positive label"),
        ("labels: [a, b]\nsplits: [test]", "must include smoke"),
        ("labels: [a, b]\nsplits: [smoke, ../x]", "splits"),
        ("labels: [a, b]\nkind: poetry", "kind 'poetry'"),
        ("labels: [a, b]\nformat: 2", "upgrade"),
        ("labels: [a, b]\nlimts: {}", "limts"),
        ("labels: [a, b]\nslices: [label]", "slice's field"),
        ("labels: &a [a, b]\nslices: *a", "aliases"),
        ("labels: " + "[" * 5000, "nest"),
        ("labels: [a", "not valid YAML"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_task_yaml_error_names_cause(parse_yaml, text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(f"title: T\n{text}")


@pytest.mark.parametrize(
    ("module", "forbidden_packages"), [("spec", {"numpy"}), ("kinds.classification", {"sklearn", "pandas", "scipy"})]
)
def test_import_does_not_load_heavy_packages(module, forbidden_packages):
    code = f"import sys, blindrun_tasks.{module}; print(*sys.modules)"
    assert not forbidden_packages & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
