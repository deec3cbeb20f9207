import pytest

from blindrun_baselines.cli import main
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.runner import train_and_predict
from blindrun_baselines.systems import Constant, House
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import prepare
from tests.tasks.bundles import load_test_truth
from tests.tasks.pan_files import write_release


@pytest.fixture
def bundle(tmp_path):
    """The word that marks a spreader in English marks a non-spreader in Spanish, so a shared model fails."""
    write_release(tmp_path / "release")
    for path in tmp_path.glob("release/es/*.xml"):
        path.write_text(path.read_text().replace("amable", "rude").replace("grosero", "kind"))
    prepare("pan21", tmp_path / "release", tmp_path / "bundle")
    return tmp_path / "bundle"


def run_baseline(name, bundle, output_directory):
    directory_flags = ["--train", bundle / "train", "-i", bundle / "splits/test/input", "-o", output_directory]
    main([name, "--set", "positive=1", *map(str, directory_flags)])


@pytest.mark.parametrize(("name", "expected"), [("constant", 0.5), ("char-ngram", 1), ("word-ngram", 1)])
def test_profiling_trains_per_language_and_writes_pan_xml(bundle, tmp_path, name, expected):
    run_baseline(name, bundle, output := tmp_path / "out")
    inputs = bundle / "splits/test/input"
    assert {p.relative_to(output) for p in output.rglob("*")} == {p.relative_to(inputs) for p in inputs.rglob("*")}
    assert score(load_test_truth(bundle), output)[0].metrics["mean_accuracy"].value == expected


@pytest.mark.parametrize(
    ("pattern", "content", "message"),
    [
        ("train/es/truth.txt", "a,1", "needs a line ID:::LABEL"),
        ("train/es/truth.txt", "nobody:::1", "no file for the author 'nobody'"),
        ("splits/test/input/es/*.xml", "<author>", "not well-formed"),
    ],
)
def test_invalid_file_is_rejected_without_output(bundle, tmp_path, pattern, content, message):
    next(bundle.glob(pattern)).write_text(content)
    with pytest.raises(SystemExit, match=message):
        run_baseline("constant", bundle, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_authors_are_rejected_by_single_text_system_and_with_single_text_input(bundle, task_directory):
    with pytest.raises(BaselineError, match="single texts, not authors"):
        train_and_predict(House(), bundle / "train", bundle / "splits/test/input", task_directory / "out")
    with pytest.raises(BaselineError, match="from one bundle"):
        train_and_predict(Constant(), bundle / "train", task_directory, task_directory / "out")
