import json
import re
import subprocess

import numpy as np
import pytest
import yaml

from blindrun.services.images.baseline_images import ImageSize, build_baseline_archive
from blindrun_baselines.precompute.__main__ import main
from blindrun_baselines.precompute.run import list_changed_defaults
from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.precomputed import OUTPUT_DIRECTORY, InputDigests, list_precomputed
from blindrun_tasks.scoring import load_truth, score
from blindrun_tasks.sources.baselines import selection, shipped
from blindrun_tasks.sources.corpora import sample
from blindrun_tasks.sources.demo import get_demo_writers
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.tasks.bundles import read_lines

SYNTHETIC_SLUGS = list(get_demo_writers(None))
CORPUS_SLUGS = ["xhate999", "composed-spreaders", "hate-bias", "hatecheck-bias"]
# By whether torch is used: the largest difference in the ranking metric, and the smallest fraction of equal labels,
# which is also the smallest correlation of the scores.
TOLERANCES = {False: (0.01, 0.99), True: (0.05, 0.9)}


@pytest.fixture
def archive_directory(tmp_path, monkeypatch):
    """An empty replacement for the package's directory of predictions."""
    monkeypatch.setattr(shipped, "ARCHIVE_DIRECTORY", tmp_path / "predictions")
    return tmp_path / "predictions"


def regenerate(tmp_path, tasks, only):
    main(["--tasks", tasks, "--only", only, "--stages", str(tmp_path / "stages")])


def list_prepared_names(slug, path):
    get_demo_writers(None)[slug](path)
    with open_bundle(path) as bundle:
        results = list_precomputed(bundle)
    assert all(predictions.is_current for predictions in results)
    return [predictions.baseline.name for predictions in results]


def test_regeneration_resumes_and_prepare_copies_only_matches(archive_directory, tmp_path, capsys, monkeypatch):
    regenerate(tmp_path, "sample", "constant")
    regenerate(tmp_path, "sample", "constant word-*")
    assert capsys.readouterr().err.count("Running constant") == 1
    assert list_prepared_names("sample", tmp_path / "sample.zip") == ["constant", "word-ngram"]
    assert list_prepared_names("sample-bias", tmp_path / "bias") == []

    with monkeypatch.context() as patch:
        baselines = ["constant", {"name": "word-ngram", "options": {"c": "2"}}]
        patch.setattr(selection, "list_small_baselines", lambda: list(baselines))
        assert list_prepared_names("sample", tmp_path / "sample.zip") == ["constant"]

    [old_archive] = archive_directory.glob("*.tar.xz")
    monkeypatch.setattr(sample, "_FLIP_EVERY", 8)
    assert list_prepared_names("sample", tmp_path / "sample.zip") == []
    regenerate(tmp_path, "sample", "constant")
    assert [archive == old_archive for archive in archive_directory.glob("*.tar.xz")] == [False]
    assert list_prepared_names("sample", tmp_path / "sample.zip") == ["constant"]


def test_profiling_predictions_are_shipped(archive_directory, tmp_path):
    regenerate(tmp_path, "*profiling", "constant")
    assert list_prepared_names("sample-profiling", tmp_path / "bundle") == ["constant"]


@pytest.mark.parametrize(("tasks", "only", "message"), [("xhate*", "", "No task"), ("sample", "x", "No baseline")])
def test_unmatched_pattern_is_rejected(archive_directory, tmp_path, tasks, only, message):
    with pytest.raises(SystemExit, match=message):
        regenerate(tmp_path, tasks, only)


def test_every_archive_belongs_to_demo_task():
    slugs = [archive.name.partition(".")[0] for archive in shipped.ARCHIVE_DIRECTORY.glob("*.tar.xz")]
    assert sorted(slugs) == sorted(SYNTHETIC_SLUGS + CORPUS_SLUGS)


@pytest.mark.parametrize("slug", SYNTHETIC_SLUGS + CORPUS_SLUGS)
def test_shipped_predictions_are_current(request, tmp_path, slug):
    get_demo_writers(request.getfixturevalue("data_directory") if slug in CORPUS_SLUGS else None)[slug](tmp_path)
    with open_bundle(tmp_path) as bundle:
        archive = shipped.find_archive(InputDigests.from_bundle(bundle, "test"))
        assert archive, "The inputs have changed: run `make references`."
        with shipped.open_archive(archive) as root:
            shipped_names = {directory.name for directory in root.iterdir()}
        results, truth = list_precomputed(bundle), load_truth(bundle.spec, bundle.split_dir("test"))
        assert {predictions.baseline.name for predictions in results} == shipped_names
        for predictions in results:
            assert list_changed_defaults(predictions.manifest) == [], predictions.baseline.name
            assert all(predictions.manifest.models.values())
            assert bundle.spec.tracks[0].metrics[0] in score(truth, predictions.output_directory)[0].metrics
            for path in predictions.output_directory.glob("*.jsonl"):
                assert read_lines(path)[0].keys() <= {"id", "label", "score"}


def read_labels(directory):
    """Return the predicted label by id, from predictions.jsonl or PAN's XML files."""
    return {line["id"]: line["label"] for path in directory.glob("*.jsonl") for line in read_lines(path)} | {
        path.stem: re.search('type="(.*?)"', path.read_text())[1] for path in directory.glob("*/*.xml")
    }


@pytest.mark.parametrize("slug", SYNTHETIC_SLUGS)
def test_shipped_learned_baselines_predict_both_labels(slug):
    [archive] = shipped.ARCHIVE_DIRECTORY.glob(f"{slug}.test.*.tar.xz")
    with shipped.open_archive(archive) as root:
        labels = {path.parent.name: set(read_labels(path).values()) for path in root.glob(f"*/{OUTPUT_DIRECTORY}")}
    del labels["constant"]
    assert labels
    assert labels == {name: {"0", "1"} for name in labels}


def read_scores(directory):
    """Return the scores in predictions.jsonl, sorted by id. PAN's XML files have none."""
    lines = [line for path in directory.glob("*.jsonl") for line in read_lines(path)]
    return [line["score"] for line in sorted(lines, key=lambda line: line["id"])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slug", "name", "uses_torch"),
    [
        ("sample", "char-ngram", False),
        ("sample", "distilmbert-mma", True),
        ("sample", "hagnn", True),
        ("sample-profiling", "char-pca", False),
        ("sample-profiling", "mean-embedding", True),
        ("sample-bias", "debias-v2", True),
    ],
)
def test_sandboxed_run_reproduces_shipped_predictions(docker_host, pytestconfig, tmp_path, slug, name, uses_torch):
    get_demo_writers(None)[slug](root := tmp_path / "bundle")
    with open_bundle(root) as bundle:
        results = {predictions.baseline.name: predictions for predictions in list_precomputed(bundle)}
        truth, metric = load_truth(bundle.spec, bundle.split_dir("test")), bundle.spec.tracks[0].metrics[0]
    assert name in results, f"Run `make references TASKS={slug} ONLY={name}`."
    manifest, expected_output = results[name].manifest, results[name].output_directory
    models = [f"{model}@{revision}" for model, revision in manifest.models.items()]
    (root / "task.yaml").write_text(yaml.safe_dump(bundle.spec.model_dump(mode="json") | {"models": models}))
    cache = pytestconfig.cache.mkdir("full-baseline-image")
    image = build_baseline_archive(docker_host, cache, ImageSize.FULL, on_status=print)

    arguments = ["try", root, "--split", "test", "--image", image, "--command", manifest.command, "--json"]
    arguments += ["--output", tmp_path / "output", *(f"--model={model}" for model in manifest.models)]
    environment = build_clean_environment(DOCKER_HOST=docker_host, XDG_CACHE_HOME=pytestconfig.cache.mkdir("models"))
    environment.pop("HF_HUB_OFFLINE", None)
    process = subprocess.run([*BLINDRUN, *map(str, arguments)], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr

    max_difference, min_agreement = TOLERANCES[uses_torch]
    expected_value = score(truth, expected_output)[0].metrics[metric].value
    assert json.loads(process.stdout)["metrics"][metric]["value"] == pytest.approx(expected_value, abs=max_difference)
    expected_labels = read_labels(expected_output)
    assert (
        len(read_labels(tmp_path / "output").items() & expected_labels.items()) / len(expected_labels) >= min_agreement
    )
    # Equal labels say little about a system that predicts one class.
    if expected_scores := read_scores(expected_output):
        assert np.corrcoef(expected_scores, read_scores(tmp_path / "output"))[0, 1] >= min_agreement
