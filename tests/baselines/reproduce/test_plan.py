import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reproduce.configuration import configure_system
from blindrun_baselines.reproduce.datasets import Datasets
from blindrun_baselines.reproduce.plan import BUILT_IN_DIRECTORY, read_plan
from blindrun_baselines.reproduce.schema import Experiment
from blindrun_baselines.reproduce.storage import DigestCache
from blindrun_tasks.errors import InputError

SAMPLE = {"sample": {"bundle": "sample"}}


@pytest.mark.parametrize("name", sorted(path.stem for path in BUILT_IN_DIRECTORY.glob("*.yaml")))
def test_built_in_file_has_valid_sources_and_distinct_systems(name, tmp_path):
    plan = read_plan(name)
    Datasets(plan, tmp_path, tmp_path, DigestCache())
    systems = [
        (
            repr(configure_system(experiment, plan.directory, DigestCache()).system),
            experiment.dataset,
            experiment.train_size,
            experiment.track,
            *experiment.apart,
        )
        for experiment in plan.experiments.values()
    ]
    assert systems
    assert len(set(systems)) == len(systems)


def test_sweep_expands_names_references_and_published_scores(workspace):
    swept = {"name": "b{step}", "sweep": {"step": [1, 2], "train_size": 9}, "reference": "a-{step}"}
    swept |= {"published": {"b2-9": 0.5}, "options": {"Other-One": 3}}
    workspace.write_plan({"name": "a", "sweep": {"step": [1, 2]}}, swept, options={"other_one": 1, "kept": "no"})
    experiments = read_plan(str(workspace.plan_path)).experiments
    assert list(experiments) == ["a-1", "a-2", "b1-9", "b2-9"]
    last = experiments["b2-9"]
    assert last.reference == "a-2"
    assert last.train_size == 9
    assert last.published == {"mean": 0.5}
    assert last.options == {"other_one": "3", "kept": "no", "step": "2"}


@pytest.mark.parametrize(
    ("invalid_fields", "message"),
    [
        ({"seed": 1}, "seed: there is no such key .*seeds"),
        ({"name": "good"}, "several experiments named 'good'"),
        ({"seeds": [1, 1]}, "seeds: it repeats 1"),
        ({"seeds": [0, 1], "paired": True}, "as many seeds as draws"),
        ({"seeds": list(range(200)), "draws": list(range(200))}, "more than 10,000 runs"),
        ({"draws": [0, 1]}, "draws would change nothing"),
        ({"train_size": 1}, "fraction below 1"),
        ({"train_size": 601}, r"from 2 \(the labels\) to 600"),
        ({"dataset": "other"}, "no dataset 'other'"),
        ({"system": "magic"}, "no system 'magic'"),
        ({"system": "custom.py:HERE"}, "must be a subclass"),
        ({"system": "gone.py:Custom"}, "Cannot load the system"),
        ({"options": {"step": "many"}}, "step must be an integer"),
        ({"options": {"seed": 1}}, "under seeds"),
        ({"system": "finetune", "options": {"augmenter": "custom.py:gone"}}, "Cannot load the augmenter"),
        ({"system": "finetune", "options": {"model": "./gone"}}, "gone is missing"),
        ({"metrics": "bleu"}, "no metric 'bleu'"),
        ({"slices": "lang=xx"}, "no slice 'lang=xx'"),
        ({"split": "dev"}, "no split 'dev'"),
        ({"published": {"en": 0.5}}, "no column 'en'"),
        ({"published": 0.5, "sweep": {"step": 2}}, "under the names 'bad-2'"),
        ({"reference": "gone"}, "no experiment's name"),
        ({"reference": "good", "split": "smoke"}, "the same dataset, split and track"),
    ],
)
def test_invalid_experiment_is_rejected_before_training(workspace, invalid_fields, message):
    with pytest.raises(SystemExit, match=message):
        workspace.write_plan({"name": "good"}, {"name": "bad"} | invalid_fields).run_plan()
    assert not workspace.pop_training_calls()


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"bundle": "gone"}, "gone is missing.*--data"),
        ({"bundle": "sample", "source": "table"}, "either bundle alone"),
        ({"source": "magic", "path": "sample"}, "no source 'magic'"),
        ({"source": "bias", "from": "d"}, "listed above it"),
        ({"source": "bias", "from": "sample", "options": {"shots": 1}}, "accepts no option 'shots'"),
        ({"source": "bias", "from": "sample", "options": {"top": "few"}}, "top: .*integer"),
        ({"source": "bias", "from": "sample", "options": {"keywords": "gone"}}, "gone is missing"),
    ],
)
def test_invalid_dataset_is_rejected(workspace, dataset, message):
    with pytest.raises(SystemExit, match=message):
        workspace.write_plan({"name": "a"}, datasets=SAMPLE | {"d": dataset}).run_plan()


def test_only_flag_ignores_unselected_corpora_and_requires_a_match(workspace):
    workspace.write_plan({"name": "a", "dataset": "sample"}, {"name": "b"}, datasets=SAMPLE | {"d": {"bundle": "gone"}})
    assert list(workspace.run_plan("--only", "a")) == ["a"]
    with pytest.raises(SystemExit, match="No experiment matches 'c'"):
        workspace.run_plan("--only", "c")


def test_duplicate_key_is_rejected(workspace):
    workspace.plan_path.write_text(
        workspace.write_plan({"name": "a"}).plan_path.read_text() + "  seeds: 1\n  seeds: 2\n"
    )
    with pytest.raises(SystemExit, match="repeats the key 'seeds'"):
        workspace.run_plan()


SCALARS = st.sampled_from([*Experiment.model_fields, "sweep", "0", "2", "{a}", "", "d"])
VALUES = st.recursive(
    SCALARS | st.none(), lambda inner: st.lists(inner) | st.dictionaries(SCALARS, inner), max_leaves=4
)
SEEDS = st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=4, unique=True)


def read_plan_with(directory, overrides, as_defaults):
    """Read a minimal valid plan, with `overrides` in its defaults or in its only experiment."""
    experiment = {"name": "a", "dataset": "d", "system": "constant"} | ({} if as_defaults else overrides)
    defaults = overrides if as_defaults else {}
    path = directory / "generated.yaml"
    path.write_text(json.dumps({"datasets": {"d": {"bundle": "d"}}, "defaults": defaults, "experiments": [experiment]}))
    return read_plan(str(path))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(seeds=SEEDS, draws=SEEDS, as_defaults=st.booleans())
def test_valid_seeds_and_draws_are_accepted_and_crossed(tmp_path_factory, seeds, draws, as_defaults):
    plan = read_plan_with(tmp_path_factory.getbasetemp(), {"seeds": seeds, "draws": draws}, as_defaults)
    assert plan.experiments["a"].repeats == [(draw, seed) for draw in draws for seed in seeds]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(overrides=st.dictionaries(SCALARS, VALUES, max_size=2), as_defaults=st.booleans())
@example(overrides={}, as_defaults=False)
def test_arbitrary_keys_are_accepted_or_raise_user_error(tmp_path_factory, overrides, as_defaults):
    try:
        plan = read_plan_with(tmp_path_factory.getbasetemp(), overrides, as_defaults)
    except BaselineError, InputError:
        assert overrides, "the plan without overrides is valid"
    else:
        assert plan.experiments
        assert all(experiment.repeats for experiment in plan.experiments.values())
