import json
import subprocess
import sys
from dataclasses import dataclass
from zipfile import ZipFile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.svm import SVC

from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.systems import CharNgram, Constant, System

TEXTS, LABELS = ["a ripe apple", "a heavy hammer"], ["fruit", "tool"]


@dataclass(kw_only=True, slots=True)
class Threshold(System):
    offset: int = 0

    def _learn(self, texts, targets):
        self.length_ = np.mean([len(text) for text in texts]) + self.offset

    def _scores(self, texts):
        return np.eye(2)[[int(len(text) > self.length_) for text in texts]]


@dataclass(kw_only=True)
class WithFunction(Threshold):
    def _learn(self, texts, targets):
        super()._learn(texts, targets)
        self.function_ = len

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "function_"}

    def __setstate__(self, state):
        vars(self).update(state, function_=len)


def create_cycle():
    items = []
    items.append(items)
    return items


@pytest.fixture(scope="module")
def saved_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    CharNgram(max_n=2).fit(TEXTS, LABELS).save(directory)
    return directory


def test_summary_states_format_name_and_options(saved_directory):
    summary = json.loads((saved_directory / "system.json").read_text())
    assert summary["format"] == 2
    assert summary["system"] == "char-ngram"
    assert summary["options"]["max_n"] == 2


def test_custom_system_loads_through_its_class_or_a_base_class(tmp_path):
    Threshold(offset=1).fit(TEXTS, LABELS).save(tmp_path)
    for cls in (Threshold, System):
        system = cls.load(tmp_path)
        assert type(system) is Threshold
        assert system.offset == 1
        assert system.predict(["a", "a" * 20]) == LABELS


def test_custom_class_that_is_not_defined_is_named(tmp_path):
    Threshold().fit(TEXTS, LABELS).save(tmp_path)
    program = f"from blindrun_baselines.systems import System; System.load({str(tmp_path)!r})"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Import the class, and call Threshold.load" in process.stderr


def test_state_hooks_convert_unsupported_attributes(tmp_path):
    WithFunction().fit(TEXTS, LABELS).save(tmp_path)
    assert WithFunction.load(tmp_path).function_ is len


@pytest.mark.parametrize(
    ("value", "message"),
    [(len, "function or class len"), (SVC(), "sklearn.svm._classes.SVC"), (create_cycle(), "contains itself")],
    ids=["function", "estimator", "cycle"],
)
def test_unsupported_value_is_named_and_earlier_save_is_kept(value, message, tmp_path):
    system = Constant().fit(TEXTS, LABELS)
    system.save(tmp_path)
    system.extra_ = {"key": [value]}
    with pytest.raises(BaselineError, match=f"{message}.*__getstate__"):
        system.save(tmp_path)
    assert Constant.load(tmp_path).predict(["text"]) == ["fruit"]


def test_system_of_another_class_is_rejected(saved_directory):
    with pytest.raises(BaselineError, match="contains a CharNgram; expected a Constant"):
        Constant.load(saved_directory)


@pytest.mark.parametrize(
    ("summary", "message"),
    [
        ('{"format": 3}', "states format 3; expected 1 or 2"),
        ('{"format": 2}', r"does not contain a complete saved system.*system\.zip"),
        ('{"format": 1}', r"does not contain a complete saved system.*system\.pickle"),
        ("[]", "does not contain a complete saved system"),
        ("", "does not contain a complete saved system"),
    ],
)
def test_command_reports_invalid_directory(summary, message, task_directory):
    (task_directory / "system.json").write_text(summary)
    with pytest.raises(SystemExit, match=message):
        main(["constant", "--load", str(task_directory), "-i", str(task_directory), "-o", str(task_directory / "out")])


@pytest.mark.parametrize("node", [{"type": "os:getcwd"}, {"type": "constant", "name": "os:getcwd"}])
def test_unknown_type_name_is_reported(node, tmp_path):
    (tmp_path / "system.json").write_text('{"format": 2}')
    with ZipFile(tmp_path / "system.zip", "w") as archive:
        archive.writestr("value.json", json.dumps(node))
    with pytest.raises(BaselineError, match="os:getcwd"):
        System.load(tmp_path)


@settings(max_examples=100)
@given(fraction=st.floats(0, 1, exclude_max=True), mask=st.integers(1, 255))
def test_changed_byte_is_reported_or_changes_no_score(saved_directory, fraction, mask):
    path = saved_directory / "system.zip"
    original, expected = path.read_bytes(), CharNgram.load(saved_directory).predict_scores(TEXTS)
    corrupted = bytearray(original)
    corrupted[int(fraction * len(original))] ^= mask
    path.write_bytes(corrupted)
    try:
        actual = CharNgram.load(saved_directory).predict_scores(TEXTS)
    except BaselineError:
        return
    finally:
        path.write_bytes(original)
    assert actual.tolist() == expected.tolist()
