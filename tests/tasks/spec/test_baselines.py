import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError
from blindrun_tasks.spec import format_spec, parse_spec, read_spec

TASK = {"title": "Title", "labels": ["a", "b"]}


def test_bare_baseline_names_are_parsed_and_serialised_as_strings():
    spec = parse_spec(TASK | {"baselines": ["constant", {"system": "house", "options": None}, "constant"]})
    assert [baseline.system for baseline in spec.baselines] == spec.model_dump()["baselines"] == ["constant", "house"]


@settings(max_examples=30)
@given(st.sampled_from(["no", "010", "1e-5", "null", ""]) | st.text(st.characters(categories=["L", "P", "S", "Zs"])))
def test_baseline_option_round_trips_through_task_yaml(tmp_path_factory, value):
    spec = parse_spec(TASK | {"baselines": [{"name": "mine", "system": "finetune", "options": {"key": value}}]})
    (path := tmp_path_factory.getbasetemp() / "task.yaml").write_text(format_spec(spec))
    assert read_spec(path).baselines == spec.baselines


@pytest.mark.parametrize(
    "baselines",
    [
        ["--help"],
        [{"name": "a", "options": {"--load": "x"}}],
        [{"name": "a", "options": {"key": "two\nlines"}}],
        [{"name": "a", "options": {"key": ["x"]}}],
        [{"name": "a", "variant": "zs"}],
        ["a", {"name": "A", "system": "b"}],
        [None],
        [{"name": "a", "citation": {"text": "A paper", "url": "javascript:alert(1)"}}],
        [{"name": "a", "published": [{"metric": "f1", "source": "Table 1"}]}],
        [{"name": "a", "published": [{"metric": "f1", "source": "Table 1", "value": "nan"}]}],
    ],
)
def test_malformed_baseline_is_rejected(baselines):
    with pytest.raises(InputError, match="baselines"):
        parse_spec(TASK | {"baselines": baselines})


def test_baseline_metadata_round_trips_through_task_yaml(tmp_path):
    figures = [
        {"metric": "f1", "value": 0.0, "source": "Table 1"},
        {"metric": "f1", "slices": {"lang=de": 0.7}, "source": "Table 2", "protocol": "More data.", "other_data": True},
    ]
    baseline = {"name": "a", "system": "a", "description": "A method.", "citation": "A paper", "published": figures}
    spec = parse_spec(TASK | {"baselines": [baseline]})
    assert spec.model_dump(mode="json")["baselines"] == [baseline | {"citation": {"text": "A paper"}}]
    (path := tmp_path / "task.yaml").write_text(format_spec(spec))
    assert read_spec(path).baselines == spec.baselines
