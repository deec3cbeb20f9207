import random
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest
from filelock import FileLock

from blindrun_baselines.systems import SYSTEMS, Constant
from tests.support.tiny_models import generate_texts
from tests.tasks.bundles import read_lines, write_lines

STEPS = {"name": "s", "sweep": {"step": [1, 2]}}


def pop_steps_and_seeds(workspace):
    return [call[:2] for call in workspace.pop_training_calls()]


def test_first_repeats_run_first_and_only_changed_runs_retrain(workspace):
    slow = {"name": "slow", "options": {"step": 9}, "seeds": 0, "last": True}
    first = workspace.write_plan(slow, STEPS, seeds=[0, 1]).run_plan()
    assert pop_steps_and_seeds(workspace) == [(1, 0), (2, 0), (1, 1), (2, 1), (9, 0)]
    assert workspace.run_plan() == first
    workspace.write_plan(
        {"name": "renamed", "sweep": {"step": [1, 3]}}, seeds=[0, 1], metrics="recall", slices="lang"
    ).run_plan()
    assert pop_steps_and_seeds(workspace) == [(3, 0), (3, 1)]


@pytest.mark.parametrize(
    "edited_path", ["custom.py", "sample/train/train.jsonl", "sample/splits/test/input/items.jsonl"]
)
def test_edited_code_or_data_invalidates_run(workspace, edited_path):
    workspace.write_plan({"name": "a"}).run_plan()
    with (workspace.directory / edited_path).open("a") as file:
        file.write("\n")
    workspace.run_plan()
    assert len(workspace.pop_training_calls()) == 2


def test_changed_default_invalidates_run_but_new_option_does_not(workspace, monkeypatch):
    def run_with_options(**fields):
        system = type("Later", (Constant,), {"__annotations__": dict.fromkeys(fields, int), **fields})
        monkeypatch.setitem(SYSTEMS, "constant", dataclass(system, kw_only=True))
        return workspace.write_plan({"name": "a", "system": "constant"}).run_plan()["a"]["seconds"]

    assert run_with_options(old=1) == run_with_options(old=1, new=1) != run_with_options(old=2, new=1)


def test_killed_command_resumes(workspace):
    (workspace.directory / "die-2").touch()
    command = [sys.executable, "-m", "blindrun_baselines", *workspace.write_plan(STEPS).arguments]
    assert subprocess.run(command, capture_output=True).returncode == -signal.SIGKILL
    assert pop_steps_and_seeds(workspace) == [(1, 0), (2, 0)]
    assert [len(experiment["runs"]) for experiment in workspace.run_plan("--report").values()] == [1, 0]
    (workspace.directory / "die-2").unlink()
    assert [len(experiment["runs"]) for experiment in workspace.run_plan().values()] == [1, 1]
    assert pop_steps_and_seeds(workspace) == [(2, 0)]
    assert not list(workspace.output_directory.rglob("*.part"))


def test_failed_run_does_not_affect_other_runs(workspace):
    (workspace.directory / "fail-1").touch()
    with pytest.raises(
        SystemExit, match=r"(?s)1 run failed.*'s-1', draw 0, seed 0: RuntimeError\('injected failure'\)"
    ):
        workspace.write_plan(STEPS).run_plan()
    assert pop_steps_and_seeds(workspace) == [(1, 0), (2, 0)]
    assert [len(experiment["runs"]) for experiment in workspace.read_results().values()] == [0, 1]
    assert "in _learn" in next(workspace.output_directory.glob("runs/*.log")).read_text()
    (workspace.directory / "fail-1").unlink()
    workspace.run_plan()
    assert pop_steps_and_seeds(workspace) == [(1, 0)]


def test_run_locked_by_another_process_is_skipped(workspace, capsys):
    locked_directory = (
        workspace.output_directory / workspace.write_plan(STEPS).run_plan("--only", "*-1")["s-1"]["runs"][0]["folder"]
    )
    shutil.rmtree(locked_directory)
    with FileLock(locked_directory.parent / ".locks" / locked_directory.name):
        workspace.run_plan()
    assert pop_steps_and_seeds(workspace) == [(1, 0), (2, 0)]
    assert "Another process has 1 run in progress" in capsys.readouterr().err


def test_shuffled_test_labels_change_scores_but_not_predictions(workspace):
    before = workspace.write_plan({"name": "a", "system": "char-ngram", "train_size": 60}).run_plan()["a"]
    predicted = workspace.get_predictions_path(before).read_bytes()
    path = workspace.directory / "sample/splits/test/truth.jsonl"
    truth = read_lines(path)
    labels = random.Random(0).sample([line["label"] for line in truth], len(truth))
    write_lines(path, [line | {"label": label} for line, label in zip(truth, labels, strict=True)])
    rescored = workspace.run_plan()["a"]
    assert rescored["runs"] == before["runs"]
    assert rescored["figures"][0]["mean"] < 0.6 < before["figures"][0]["mean"]
    shutil.rmtree(workspace.output_directory)
    assert workspace.get_predictions_path(workspace.run_plan()["a"]).read_bytes() == predicted


def test_edited_augmenter_invalidates_run_but_not_source_stage(workspace, tiny_bert, monkeypatch):
    for name, count in {"train": 8, "shots": 16}.items():
        lines = [
            {"text": text, "label": label, "lang": "en"} for text, label in zip(*generate_texts(count), strict=True)
        ]
        write_lines(workspace.directory / f"sample/train/{name}.jsonl", lines)
    options = {"model": tiny_bert, "augmenter": "mine.py:grow", "epochs": 1, "shot_learning_rate": 0.01}
    workspace.write_plan({"name": "a", "system": "finetune", "options": options})
    monkeypatch.chdir(workspace.directory / "sample")
    code = workspace.directory / "mine.py"

    def compute_mean_score(label):
        code.write_text(f"def grow(examples, context): return [('zzz ' * 9, '{label}')] * 32")
        lines = read_lines(workspace.get_predictions_path(workspace.run_plan()["a"]))
        scores = [line["score"] for line in lines]
        return sum(scores) / len(scores)

    assert compute_mean_score(1) > compute_mean_score(0)
    assert len(list(workspace.output_directory.glob("stages/*.zip"))) == 1

    code.write_text("def grow(examples, context):\n    open(context_file, 'a').write('#')\n    return []\n")
    code.write_text(f"context_file = {str(code)!r}\n{code.read_text()}")
    with pytest.raises(SystemExit, match="was edited after this command started"):
        workspace.run_plan()
    assert not workspace.read_results()["a"]["runs"]
