import shutil
import subprocess
import sys
from dataclasses import fields

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun_baselines.cli import main as baseline
from blindrun_tasks.errors import InputError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources import catalogue
from blindrun_tasks.sources.base.draft import PreparationReport
from blindrun_tasks.sources.base.importer import declare_importer
from blindrun_tasks.sources.catalogue import SOURCES, Options, Source, prepare
from tests.tasks.bundles import load_test_truth, read_directory
from tests.tasks.sources import synthetic_corpora

TRACKS = {
    "tweeteval": ["main"],
    "hatecheck": ["main"],
    "haspeede2018": ["FB", "TW", "FB-to-TW", "TW-to-FB"],
    "haspeede3": ["main"],
    "hasoc2020": [f"{lang}-task{n}" for lang in ("en", "de", "hi") for n in (1, 2)],
    "hateval": [f"{lang}-{label}" for lang in ("en", "es") for label in ("HS", "TR", "AG")],
    "olid": ["subtask_a", "subtask_b", "subtask_c"],
    "conan": ["main"],
}


@pytest.mark.parametrize("source", TRACKS)
def test_baseline_learns_every_track(source, tmp_path):
    getattr(synthetic_corpora, f"write_{source}")(tmp_path / "corpus")
    bundle = tmp_path / "bundle"
    prepare(source, tmp_path / "corpus", bundle, Options(test_share=0.3 if source == "hatecheck" else None))
    baseline(["char-ngram", "--train", f"{bundle}/train", "-i", f"{bundle}/splits/test/input", "-o", f"{tmp_path}/run"])
    scores = score(load_test_truth(bundle), tmp_path / "run")
    assert [result.track for result in scores] == TRACKS[source]
    assert min(result.metrics["accuracy"].value for result in scores) >= 0.9
    assert {line.get("track", "main") for line in synthetic_corpora.read_labelled_items(bundle, "smoke")} == set(
        TRACKS[source]
    )
    has_public_labels = source in ("tweeteval", "hatecheck")
    assert load_test_truth(bundle).spec.splits["test"].public_labels == has_public_labels
    assert ("labels are public" in (bundle / "README.md").read_text()) == has_public_labels


@pytest.mark.parametrize("source", TRACKS)
def test_zip_gives_same_bundle_as_directory(source, tmp_path):
    getattr(synthetic_corpora, f"write_{source}")(tmp_path / "packed/hate")
    synthetic_corpora.save_lines(tmp_path / "packed/__MACOSX/._train.csv", ["metadata"])
    prepare(source, tmp_path / "packed/hate", tmp_path / "a")
    prepare(source, shutil.make_archive(tmp_path / "corpus", "zip", tmp_path / "packed"), tmp_path / "b")
    assert read_directory(tmp_path / "a") == read_directory(tmp_path / "b")


@pytest.mark.parametrize("source", TRACKS)
def test_error_names_unrelated_directory(source, tmp_path):
    for name in ("a.csv", "b.csv"):
        synthetic_corpora.save_table(tmp_path / "photos" / name, [("x", "y"), (1, 2)])
    with pytest.raises(InputError, match=r"photos (has no|contains 2 files)"):
        prepare(source, tmp_path / "photos", tmp_path / "bundle")


def test_unsupported_option_and_unknown_source_are_rejected(tmp_path):
    with pytest.raises(InputError, match="conan does not accept --truth"):
        prepare("conan", tmp_path, tmp_path / "b", Options(truth=tmp_path))
    with pytest.raises(InputError, match="no source 'csv'"):
        prepare("csv", tmp_path, tmp_path / "b")


@pytest.mark.parametrize("source", SOURCES)
def test_command_has_flag_for_each_declared_option(source):
    help_text = CliRunner().invoke(app, ["prepare", source, "--help"], env={"COLUMNS": "200", "NO_COLOR": "1"}).output
    flags = {option.name: option.metadata["flag"] for option in fields(Options)}
    assert [name for name in SOURCES[source].options if f"{flags[name]} " not in help_text] == []


def test_repeated_flags_reach_the_source(tmp_path):
    synthetic_corpora.write_hasoc2020(tmp_path)
    flags = ["--languages", "de", "--map", "OFFN=RUDE", "--map", "PRFN=RUDE", "--title", "Two", "-o", f"{tmp_path}/b"]
    result = CliRunner().invoke(app, ["prepare", "hasoc2020", str(tmp_path), *flags])
    spec = load_test_truth(tmp_path / "b").spec
    assert spec.title == "Two"
    assert spec.get_track("de-task2").labels == ["NONE", "HATE", "RUDE"]
    assert "test/de-task1" in result.output


@pytest.mark.parametrize("argv", [["--help"], ["prepare", "--help"]])
def test_help_imports_neither_numpy_nor_a_source_module(argv):
    code = f"import sys; from blindrun.cli import app; app({argv}, standalone_mode=False); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "Commands:" in output
    assert "blindrun_tasks.sources.catalogue" in output
    assert "numpy" not in output
    assert "blindrun_tasks.sources.corpora" not in output
    assert "blindrun_tasks.sources.generic" not in output


def test_declared_importer_needs_only_a_catalogue_entry(tmp_path, monkeypatch):
    @declare_importer("seed")
    def prepare_example(path, output, options):
        return PreparationReport({"test": {path.name: options.seed}}, [])

    monkeypatch.setattr(catalogue, "prepare_example", prepare_example, raising=False)
    monkeypatch.setitem(SOURCES, "example", Source("example", "catalogue:prepare_example", "Example", "A test source."))
    argv = ["prepare", "example", "corpus", "-o", str(tmp_path / "bundle")]
    assert "corpus: 7" in CliRunner().invoke(app, [*argv, "--seed", "7"]).output
    assert "No such option: --title" in CliRunner().invoke(app, [*argv, "--title", "Other"]).output
