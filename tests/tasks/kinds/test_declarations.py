"""A task kind needs only its module and its declaration."""

import subprocess
import sys
from pkgutil import resolve_name

import pytest

from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds, get_kind
from blindrun_tasks.kinds import KINDS, KindModule, classification, load_kind
from blindrun_tasks.scoring import score
from tests.tasks.bundles import generate_truth, load_test_truth, write_lines, write_manual_bundle


def test_kind_without_classes_gets_no_classifier_baselines():
    assert set(find_class_kinds(*InputLayout)) == {"classification", "profiling", "network", "bias", "evaluator"}


def test_kind_can_be_declared_by_its_metrics_alone(monkeypatch, tmp_path):
    accuracy = next(metric for metric in KINDS["classification"] if metric.name == "accuracy")
    monkeypatch.setitem(KINDS, "plain", (accuracy,))
    monkeypatch.setitem(sys.modules, "blindrun_tasks.kinds.plain", classification)
    truth = load_test_truth(write_manual_bundle(tmp_path / "bundle", generate_truth(), kind="plain"))
    [result] = score(truth, write_lines(tmp_path / "predictions.jsonl", generate_truth()))
    assert {name: interval.value for name, interval in result.metrics.items()} == {"accuracy": 1}


def test_kinds_maps_each_name_to_its_metrics():
    assert KINDS["profiling"][0].name == "mean_accuracy"
    assert [metric.name for metric in KINDS["bias"]][:3] == ["bias_auc", "bias_parity", "macro_f1"]
    assert len(KINDS["evaluator"]) == 0


@pytest.mark.parametrize("name", KINDS)
def test_declared_functions_exist(name):
    kind = get_kind(name)
    required_names = {attribute for attribute in vars(KindModule) if not attribute.startswith("_")}
    assert required_names - set(vars(load_kind(name))) == set()
    references = [metric.function for metric in kind.metrics]
    references += [metric.permutation_test.function for metric in kind.metrics if metric.permutation_test]
    references += [kind.target.reader] if kind.target.reader else []
    assert [reference for reference in references if not callable(resolve_name(reference))] == []


@pytest.mark.parametrize(
    ("module", "forbidden_packages"),
    [("blindrun_tasks.kinds", {"numpy", "pydantic", "yaml"}), ("blindrun_tasks.bundle", {"numpy"})],
)
def test_import_does_not_load_heavy_packages(module, forbidden_packages):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded_modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert module in loaded_modules
    assert loaded_modules & forbidden_packages == set()
