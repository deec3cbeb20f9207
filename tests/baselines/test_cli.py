import json
import subprocess
import sys

import pytest

from blindrun_baselines.cli import main
from tests.tasks.bundles import write_lines


def run_baseline(task_directory, name, *extra_arguments):
    main(
        [
            name,
            "--train",
            str(task_directory),
            "-i",
            str(task_directory),
            "-o",
            str(task_directory / "out"),
            *extra_arguments,
        ]
    )
    return read_predictions(task_directory)


def read_predictions(task_directory):
    return [json.loads(line) for line in (task_directory / "out/predictions.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["char-ngram", "word-ngram"])
def test_system_trains_on_train_and_shots_and_scores_positive_label(task_directory, name):
    apple, hammer = run_baseline(task_directory, name, "--set", "positive=fruit", "C=2", "--set", "balanced=No")
    assert apple["id"] == "a"
    assert apple["label"] == "fruit"
    assert hammer["id"] == "b"
    assert hammer["label"] == "tool"
    assert apple["score"] > 0.5 > hammer["score"]


def test_directories_default_to_container_variables(task_directory, monkeypatch, capsys):
    for variable, directory in {
        "trainDataset": task_directory,
        "inputDataset": task_directory,
        "outputDir": task_directory / "out",
    }.items():
        monkeypatch.setenv(variable, str(directory))
    main(["constant"])
    assert read_predictions(task_directory) == [{"id": "a", "label": "fruit"}, {"id": "b", "label": "fruit"}]
    assert "--set positive=LABEL" in capsys.readouterr().err


def test_list_shows_systems_and_options(capsys):
    main(["list"])
    output = capsys.readouterr().out
    for expected in ["constant", "char-ngram", "word-ngram", "max_n=4", "profiling, network"]:
        assert expected in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "depth=3"], "no option 'depth'. The options are seed, resources, min_n"),
        (["--set", "max_n=many"], "max_n must be an integer"),
        (["--set", "min_n=9"], "must be from 1 to max_n"),
        (["--set", "c=nan"], "c must be a number above 0"),
        (["--set", "seed=-1"], "seed must be a number of at least 0"),
        (["--set", "positive=rude"], "not a training label"),
        (["--train", "nowhere"], "has no labelled texts"),
        (["-i", "nowhere"], "has no items.jsonl"),
    ],
)
def test_invalid_argument_is_rejected_without_output(task_directory, arguments, message):
    with pytest.raises(SystemExit, match=message):
        run_baseline(task_directory, "char-ngram", *arguments)
    assert not (task_directory / "out").exists()


def test_item_is_predicted_only_in_its_listed_tracks(task_directory):
    lines = [{"text": "a", "label": label, "track": track} for track, label in (("en", "x"), ("de", "y"))]
    write_lines(task_directory / "train.jsonl", lines)
    (task_directory / "shots.jsonl").unlink()
    write_lines(task_directory / "items.jsonl", [{"id": "1", "text": "a", "tracks": ["de"]}, {"id": "2", "text": "a"}])
    predictions = [(row["id"], row["track"], row["label"]) for row in run_baseline(task_directory, "constant")]
    assert predictions == [("1", "de", "y"), ("2", "de", "y"), ("2", "en", "x")]


def test_list_imports_no_slow_module_or_one_missing_from_small_image():
    heavy_modules = {"torch", "sklearn", "transformers", "pydantic", "yaml", "filelock"}
    script = "import sys; from blindrun_baselines.cli import main; main(['list']); "
    script += f"sys.exit(sorted({heavy_modules} & set(sys.modules)) or 0)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stderr == ""
    assert process.returncode == 0


def test_reproduce_lists_built_in_files_for_unknown_file(tmp_path):
    with pytest.raises(SystemExit, match=r"no file 'gone\.yaml'.*few-shot"):
        main(["reproduce", "gone.yaml", "-o", str(tmp_path)])
