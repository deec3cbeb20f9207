import pytest
import yaml

from blindrun_baselines.files import read_examples
from blindrun_tasks.comparing import mcnemar
from tests.support.graph_systems import needs_torch_geometric
from tests.support.target_bundles import write_target_bundle
from tests.tasks.bundles import load_test_truth, read_lines


def test_apart_trains_one_model_per_language(workspace):
    shots = read_examples(workspace.directory / "sample/train", ["shots.jsonl"])
    languages = {shot.text.lang for shot in shots}
    workspace.write_plan({"name": "each", "apart": "lang"}, {"name": "one"}, train_size=0).run_plan()
    assert [count for *_, count in workspace.pop_training_calls()] == [
        *[len(shots) // len(languages)] * len(languages),
        len(shots),
    ]


def test_only_class_track_of_mixed_task_is_supported(workspace):
    write_target_bundle(workspace.directory / "mixed", ("regression", "classification"))
    defaults = {"datasets": {"mixed": {"bundle": "mixed"}}, "system": "word-ngram", "train_size": 40}
    assert list(workspace.write_plan({"name": "a", "track": "classification"}, **defaults).run_plan()) == ["a"]
    with pytest.raises(SystemExit, match="supports only tracks that predict one class"):
        workspace.write_plan({"name": "b", "track": "regression"}, **defaults).run_plan()


def test_bias_dataset_uses_extracted_keywords_and_mcnemar_matches_site(workspace, keyword_bundle):
    datasets = {"words": {"bundle": str(keyword_bundle)}, "bias": {"source": "bias", "from": "words"}}
    datasets["bias"]["keywords"] = {"method": "tf", "top": 3, "both_classes": True}
    datasets["bias"]["options"] = {"min-class-size": 0}
    workspace.write_plan(
        {"name": "a"}, {"name": "b", "system": "word-ngram", "reference": "a", "mcnemar": True}, datasets=datasets
    )
    a, b = workspace.run_plan().values()
    [bundle] = (workspace.output_directory / "bundles").glob("bias-*")
    assert set(read_lines(bundle / "train/keywords.json")[0]) < {"post", "reply", "today", "thread", "comment"}
    assert b["mcnemar_p"] == [
        mcnemar(load_test_truth(bundle), workspace.get_predictions_path(a), workspace.get_predictions_path(b)).p_value
    ]
    assert b["mcnemar_p"][0] < 0.001


def test_study_is_cached_until_its_command_or_inputs_change(workspace, keyword_bundle):
    def run_study(command):
        study = {"name": "mine", "command": command}
        workspace.plan_path.write_text(
            yaml.safe_dump({"datasets": {"words": {"bundle": str(keyword_bundle)}}, "studies": [study]})
        )
        workspace.run_plan()
        return (workspace.output_directory / "studies/mine/tf.txt").stat().st_mtime_ns

    first = run_study("keywords {words} --method tf")
    assert run_study("keywords {words}  --method tf") == first != run_study("keywords {words} --method tf --set top=2")
    assert "### retrieval" in (workspace.output_directory / "results.md").read_text()
    for invalid_arguments, message in (("--method nothing", "Invalid command"), ("--set top=0", "top must be")):
        with pytest.raises(SystemExit, match=f"'mine': {message}"):
            run_study(f"keywords {{words}} {invalid_arguments}")
    modification_times = []
    for term in ("rude", "rude", "vile"):
        (workspace.directory / "list.txt").write_text(term)
        modification_times.append(run_study("keywords {words} --method tf --lexicon ./list.txt"))
    assert modification_times[0] == modification_times[1] != modification_times[2]


def test_report_does_not_finetune_for_dataset_keywords(workspace, keyword_bundle, capsys):
    datasets = {"words": {"bundle": str(keyword_bundle)}, "bias": {"source": "bias", "from": "words"}}
    datasets["bias"]["keywords"] = {"method": "attention", "model": "absent"}
    workspace.write_plan({"name": "a", "dataset": "words"}, {"name": "b"}, datasets=datasets)
    assert list(workspace.run_plan("--report")) == list(workspace.run_plan("--only", "a")) == ["a"]
    assert "Extracting" not in capsys.readouterr().err


@needs_torch_geometric
def test_apart_passes_edges_to_each_model(workspace, community_bundle):
    experiment = {"name": "a", "system": "user-gcn", "apart": "lang", "options": {"features": "identity"}}
    [result] = workspace.write_plan(experiment, datasets={"net": {"bundle": str(community_bundle)}}).run_plan().values()
    assert result["figures"][0]["mean"] > 0.9
