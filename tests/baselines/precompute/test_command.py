import json
import shlex
import shutil
import tarfile
from string import Template

import pytest
from filelock import FileLock

from blindrun_baselines.cli import main
from blindrun_baselines.precompute.command import precompute_bundle
from blindrun_baselines.precompute.provenance import get_model_revision
from blindrun_tasks.bundle import check_bundle, open_bundle, pack_bundle
from blindrun_tasks.precomputed import list_precomputed
from blindrun_tasks.scoring import load_truth, score
from blindrun_tasks.sources.corpora.sample import prepare_profiling_sample
from tests.support.tiny_models import generate_texts
from tests.tasks.bundles import generate_truth, read_directory, write_lines, write_manual_bundle

CHAR_NGRAM = {"name": "mine", "system": "char-ngram", "options": {"Max-N": "3", "seed": "4"}}


def write_task(root, *baselines):
    write_manual_bundle(root, generate_truth(), labels=["0", "1"], positive="0", baselines=list(baselines))
    examples = enumerate(zip(*generate_texts(40), strict=True))
    records = ({"id": str(index), "text": str(text), "label": label} for index, (text, label) in examples)
    write_lines(root / "train/train.jsonl", records)
    return root


def read_manifests(path):
    with open_bundle(path) as bundle:
        return {result.baseline.name: result.manifest for result in list_precomputed(bundle) if result.is_current}


def test_output_equals_that_of_manifest_command(tmp_path):
    root = write_task(tmp_path / "task", "constant", CHAR_NGRAM)
    main(["precompute", str(root), "--only", "m*"])
    [(name, manifest)] = read_manifests(root).items()
    assert (name, manifest.seed, manifest.options["positive"], manifest.defaults["min_n"]) == ("mine", 4, "0", "2")
    assert "max_n" not in manifest.defaults
    assert all([manifest.hardware, manifest.commit, manifest.wall_s])
    paths = {"trainDataset": root / "train", "inputDataset": root / "splits/test/input", "outputDir": tmp_path / "out"}
    main(shlex.split(Template(manifest.command).substitute(paths))[1:])
    assert read_directory(tmp_path / "out") == read_directory(root / "baselines/mine/test/output")


def test_only_stale_predictions_are_recomputed(tmp_path, capsys):
    root = write_task(tmp_path / "task", "constant")
    manifest_path = root / "baselines/constant/test/manifest.json"

    def is_recomputed(*flags):
        main(["precompute", str(root), *flags])
        assert list(read_manifests(root)) == ["constant"]
        return "Running constant" in capsys.readouterr().err

    assert [is_recomputed(), is_recomputed(), is_recomputed("--force")] == [True, False, True]
    write_lines(root / "train/shots.jsonl", [{"text": "new", "label": "1"}])
    assert is_recomputed()
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"defaults": {"seed": "1"}}))
    assert is_recomputed()
    manifest_path.write_text("{")
    assert is_recomputed()


def test_failure_does_not_stop_other_baselines(tmp_path):
    invalid = {"name": "invalid", "system": "constant", "options": {"seed": "x"}}
    root = write_task(tmp_path / "task", "unknown", invalid, "constant")
    with pytest.raises(SystemExit, match=r"(?s)2 runs failed.*no system 'unknown'.*invalid on test: seed must be"):
        main(["precompute", str(root)])
    assert list(read_manifests(root)) == ["constant"]
    with open_bundle(root) as bundle:
        assert not any("baselines/" in warning for warning in check_bundle(bundle))


def test_baseline_locked_by_other_process_is_skipped(tmp_path, capsys):
    root = write_task(tmp_path / "task", "constant", CHAR_NGRAM)
    with FileLock(root / "baselines/.locks/constant.test"):
        main(["precompute", str(root)])
    assert list(read_manifests(root)) == ["mine"]
    assert "another process" in capsys.readouterr().err


def test_interleaved_calls_keep_each_others_predictions_in_zip(tmp_path):
    root = write_task(tmp_path / "task", "constant", "word-ngram", CHAR_NGRAM)
    pack_bundle(root, zip_path := tmp_path / "task.zip")
    callbacks = iter([lambda: precompute_bundle(zip_path, only=["word-ngram"]), lambda: None])
    precompute_bundle(zip_path, only=["constant", "mine"], on_finish=lambda *_: next(callbacks)())
    assert list(read_manifests(zip_path)) == ["constant", "word-ngram", "mine"]


def test_profiling_output_is_scorable_directory_of_xml_files(tmp_path):
    prepare_profiling_sample(root := tmp_path / "task")
    shutil.rmtree(root / "baselines", ignore_errors=True)
    main(["precompute", str(root), "--only", "word-ngram"])
    with open_bundle(root) as bundle:
        [predictions] = list_precomputed(bundle)
        assert any(predictions.output_directory.glob("es/*.xml"))
        [result] = score(load_truth(bundle.spec, bundle.split_dir("test")), predictions.output_directory)
    assert result.metrics["mean_accuracy"].value > 0.6


def test_variants_share_stage_and_depend_only_on_resources_that_they_read(tmp_path, tiny_bert):
    options = {"model": "$trainDataset/resources/bert", "epochs": "1", "fit_epochs": "1", "keywords": "words.txt"}
    baselines = [
        {"name": strategy, "system": "debias", "options": options | {"strategy": strategy}}
        for strategy in ("original", "v1", "v3")
    ]
    root = write_task(tmp_path / "task", *baselines)
    shutil.copytree(tiny_bert, root / "train/resources/bert")
    (root / "train/resources/words.txt").write_text("absent\n")
    main(["precompute", str(root), "--stages", str(tmp_path / "stages")])
    assert len(list((tmp_path / "stages").glob("*.zip"))) == 1
    manifests = read_manifests(root)
    assert [list(manifest.resources) for manifest in manifests.values()] == [["bert"], ["bert", "words.txt"], ["bert"]]
    assert manifests["v1"].models == {"$trainDataset/resources/bert": ""}
    (root / "train/resources/words.txt").write_text("other\n")
    assert list(read_manifests(root)) == ["original", "v3"]


def test_model_revision_comes_from_hub_cache(tmp_path, monkeypatch):
    commit = "a" * 40
    write_lines(tmp_path / f"models--owner--model/snapshots/{commit}/config.json", [{}])
    (tmp_path / "models--owner--model/refs").mkdir()
    (tmp_path / "models--owner--model/refs/main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    assert [get_model_revision("owner/model"), get_model_revision("owner/other")] == [commit, ""]


def test_invalid_arguments_are_rejected(tmp_path):
    root = write_task(tmp_path / "task", "constant")
    with pytest.raises(SystemExit, match=r"No baseline matches 'x'\. The names are 'constant'"):
        main(["precompute", str(root), "--only", "x"])
    with tarfile.open(tmp_path / "task.tar", "w") as archive:
        archive.add(root, "task")
    with pytest.raises(SystemExit, match="expected a directory or a zip"):
        main(["precompute", str(tmp_path / "task.tar")])


@pytest.mark.parametrize(("system", "expected"), [("finetune", True), ("gae", False)])
def test_needs_reports_whether_one_training_serves_every_split(capsys, system, expected):
    main([system, "--needs"])
    assert json.loads(capsys.readouterr().out)["trains_once"] is expected
