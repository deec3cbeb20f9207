"""An evaluator's statistics, without containers. The sandbox's script runs in this machine's shell."""

import csv
import io
import json
import subprocess
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from blindrun_runners.job import SandboxLimits, create_evaluator_job
from blindrun_runners.sandbox import contract, jackknife
from blindrun_tasks.comparing import compare_evaluated
from blindrun_tasks.errors import EvaluatorError, InputError, PredictionError
from blindrun_tasks.kinds.evaluator import (
    check_format,
    check_items,
    copy_predictions,
    read_evaluation,
    write_evaluator_input,
)
from blindrun_tasks.kinds.evaluator.blocks import load_blocks
from blindrun_tasks.kinds.evaluator.records import read_item_files
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.spec.evaluator import ItemFilesSpec
from blindrun_tasks.statistics.jackknife import compute_t_quantile
from tests.benchmarks.jackknife import simulate_jackknife

IDS = [f"i{index}" for index in range(20)]


def create_spec(slices=(), **fields):
    evaluator = {"convention": "codabench", "metrics": {"F": "higher", "Other": "lower"}, **fields}
    return parse_spec({"title": "T", "kind": "evaluator", "slices": list(slices), "evaluator": evaluator})


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return directory


def read_files(directory):
    return {str(path.relative_to(directory)): path.read_bytes().decode() for path in directory.rglob("*.*")}


def join_lines(template, header=""):
    return lambda ids: header + "".join(template.replace("@", item_id) for item_id in ids)


# The settings of one side, and a function from ids to its files.
LAYOUTS = {
    "csv": ({}, lambda ids: {"a.csv": join_lines('"x,\r\n""y""",@\r\n', "\ufefftext,ID\r\n")(ids)}),
    "tsv": ({"column": 2}, lambda ids: {"a b.tsv": join_lines('"open\t@\n')(ids)}),
    "pan": ({"column": 1, "delimiter": ":::"}, lambda ids: {"en/truth.txt": join_lines("@:::1\n")(ids)}),
    "jsonl": ({}, lambda ids: {"a.jsonl": join_lines('{"id": "@"}\n')(ids)}),
    "array": ({}, lambda ids: {"a.json": "[\n" + join_lines(',{"id": "@"}\n')(ids)[1:] + "]\n"}),
    "object": ({}, lambda ids: {"a.json": "{\n" + join_lines(',"@": [1]\n')(ids)[1:] + "}\n"}),
    "line": ({"by": "line"}, lambda ids: {"a.txt": join_lines("7: é @\n")(ids).replace("7: é i3\n", "\n")}),
    "file": ({"by": "file", "files": "$ *.xml"}, lambda ids: {f"en/$ {item_id}.xml": "x" for item_id in ids}),
}


@pytest.mark.parametrize(
    ("truth_layout", "run_layout"),
    [("csv", "line"), ("pan", "file"), ("array", "object"), ("jsonl", "tsv"), ("line", "line")],
)
def test_each_subset_lacks_one_block_in_truth_and_predictions(tmp_path, monkeypatch, truth_layout, run_layout):
    (truth_fields, format_truth), (run_fields, format_run) = LAYOUTS[truth_layout], LAYOUTS[run_layout]
    spec = create_spec(jackknife={"truth": truth_fields, "predictions": run_fields})
    root = tmp_path / "root"
    write_files(root / "truth", format_truth(IDS))
    write_evaluator_input(spec, write_files(tmp_path / "upload", format_run(IDS)), root, root)
    (root / "plan/blocks").write_text("0\n1\n11\n")
    targets = [tmp_path / name for name in ("ref", "res", "out")]
    for directory in (*targets, root / "output", tmp_path / "seen"):
        directory.mkdir()
    paths = contract.MountTargets((str(targets[0]),), (str(targets[2]),), str(targets[1]))
    monkeypatch.setitem(contract.MOUNT_TARGETS, "codabench", paths)
    monkeypatch.setattr(contract, "JACKKNIFE_PATH", str(root))
    limits = SandboxLimits(1, 1, 1, 1, 1, 1)
    job = create_evaluator_job("", "", "codabench", limits, truth=root, predictions=root, program=None)
    argv = jackknife.wrap_argv(job, ["sh", "-c", "d=seen/$(ls seen | wc -l); mkdir $d; cp -R ref res $d"])
    argv[2] = argv[2].replace("/tmp/.jackknife.log", "log")
    subprocess.run(argv, cwd=tmp_path, check=True)

    block_by_id = dict(zip(IDS, load_blocks(spec.evaluator.jackknife, root).block_by_id.values(), strict=True))
    assert sorted(block_by_id.values()) == list(range(20))
    for index, block in enumerate([None, 0, 1, 11]):
        ids = [item_id for item_id in IDS if block_by_id[item_id] != block]
        assert read_files(tmp_path / f"seen/{index}/ref") == format_truth(ids)
        assert read_files(tmp_path / f"seen/{index}/res") == format_run(ids)


def test_blocks_keep_groups_together_and_follow_the_seed(tmp_path):
    spec = create_spec(jackknife={"truth": {"group": "thread"}, "predictions": {}}).evaluator.jackknife
    rows = "".join(f"{index},t{index // 3}\n" for index in range(180))
    first, second = (
        load_blocks(spec, write_files(tmp_path, {"truth/a.csv": f"id,thread\n{rows}", "seed.txt": seed}))
        for seed in "ab"
    )
    blocks = np.array(list(first.block_by_id.values()))
    assert np.bincount(blocks).tolist() == [6] * 30
    assert not np.ptp(blocks.reshape(-1, 3), axis=1).any()
    assert first.block_by_id != second.block_by_id
    assert first.find_block("007") == first.find_block("7.0") == first.block_by_id["7"]


@pytest.mark.parametrize(
    ("fields", "files", "message", "needs_truth"),
    [
        ({"files": "a.csv"}, {"b.csv": "id\n"}, "Expected a file named 'a.csv'; got 'b.csv'", False),
        ({}, {"a.csv": "key,label\n1,1\n"}, "no column 'id'", False),
        ({}, {"a.csv": "label,id\n1\n"}, "Row 2 has no column", False),
        ({}, {"a.csv": "id\ni1\n".encode("utf-16")}, "UTF-8", False),
        ({}, {"a.json": '[{"id": '}, "not valid JSON", False),
        ({}, {"a.csv": "id\nother\n"}, "No id is an item", True),
        ({"by": "line"}, {"a.txt": "1\n" * 21}, "has 21 items; expected 20", True),
    ],
)
def test_predictions_that_cannot_be_subsetted_are_invalid(tmp_path, fields, files, message, needs_truth):
    spec = create_spec(jackknife={"truth": {}, "predictions": fields})
    write_files(tmp_path / "truth", LAYOUTS["csv"][1](IDS))
    upload = write_files(tmp_path / "upload", files)
    with pytest.raises(PredictionError, match=message):
        write_evaluator_input(spec, upload, tmp_path / "input", tmp_path)
    if needs_truth:
        check_format(spec, upload, None)
    else:
        with pytest.raises(PredictionError, match=message):
            check_format(spec, upload, None)


@pytest.mark.parametrize(("decimals", "has_interval"), [(2, False), (6, True)])
def test_jackknife_gives_no_interval_if_rounding_hides_the_variation(tmp_path, decimals, has_interval):
    write_files(tmp_path / "truth", LAYOUTS["csv"][1](IDS))
    values = np.random.default_rng(0).normal(0.71, 0.002, 20)
    results = {f".jackknife/{block}/scores.txt": f"F: {value:.{decimals}f}" for block, value in enumerate(values)}
    output = write_files(tmp_path / "output", results | {"scores.txt": "F: 0.71"})
    [score] = read_evaluation(create_spec(jackknife={"truth": {}, "predictions": {}}), output, tmp_path)
    assert (score.metrics["F"].low is not None) == ("F" in score.replicates) == has_interval


def test_jackknife_has_nominal_coverage_and_level():
    assert compute_t_quantile(19) == pytest.approx(stats.t.ppf(0.975, 19), abs=2e-5)
    assert simulate_jackknife(600, 600, np.random.default_rng(0)) == pytest.approx([0.95, 0.05, 0.05], abs=0.025)


@settings(max_examples=40, derandomize=True)
@given(st.lists(st.text('a,;"\t\r\n é'), min_size=1, max_size=5), st.sampled_from([",", ";"]))
def test_csv_records_keep_their_bytes_and_ids(tmp_path_factory, texts, delimiter):
    rows = [[text, f"i{index}"] for index, text in enumerate(texts)]
    csv.writer(table := io.StringIO(), delimiter=delimiter).writerows([["text", "id"], ["", ""], *rows])
    [file] = read_item_files(write_files(tmp_path_factory.mktemp("run"), {"a.csv": table.getvalue()}), ItemFilesSpec())
    assert "".join(record.text for record in file.records) == table.getvalue()
    assert [record.item_id for record in file.records] == [None, None, *(row[1] for row in rows)]


def write_item_ids(directory, item_count, **fields):
    lines = ({"id": index, "group": index // 2, "lang": "ab"[index % 2], **fields} for index in range(item_count))
    return write_files(directory, {"truth/item_ids.jsonl": "".join(json.dumps(line) + "\n" for line in lines)})


def write_item_output(directory, values, *, reported=None, order=None):
    lines = [{"id": index, "F": value, "group": "ignored", "lang": "ignored"} for index, value in enumerate(values)]
    scores = {"F": round(np.mean(values), 3) if reported is None else reported, "Other": 7}
    text = "".join(json.dumps(lines[index]) + "\n" for index in order or range(len(lines)))
    return write_files(directory, {"scores.json": json.dumps(scores), "per_item.jsonl": text})


def test_per_item_values_give_intervals_slices_and_order_independent_replicates(tmp_path):
    spec, values = create_spec(["lang"], per_item=True), np.random.default_rng(0).random(200).tolist()
    [score], [reversed_score] = (
        read_evaluation(
            spec, write_item_output(tmp_path / "output", values, order=order), write_item_ids(tmp_path, 200)
        )
        for order in (None, range(199, -1, -1))
    )
    group_means = np.reshape(values, (-1, 2)).mean(axis=1)
    assert score.metrics["F"][1:] == pytest.approx(stats.ttest_1samp(group_means, 0).confidence_interval(), abs=0.003)
    assert score.metrics["Other"] == (7, None, None)
    assert score.sizes[""] == (200, 100)
    assert score.slices["lang=b"]["F"].value == pytest.approx(np.mean(values[1::2]))
    assert np.array_equal(score.replicates["F"], reversed_score.replicates["F"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"values": [0.5, 0.7], "reported": 60}, "reports 'F' as 60, but the mean in per_item.jsonl is 0.6"),
        ({"values": [0.5, float("nan")], "reported": 0.5}, "expected a finite number"),
    ],
)
def test_inconsistent_per_item_values_are_an_evaluator_error(tmp_path, options, message):
    with pytest.raises(EvaluatorError, match=message):
        read_evaluation(create_spec(per_item=True), write_item_output(tmp_path, **options), write_item_ids(tmp_path, 2))


@pytest.mark.parametrize(
    ("order", "message"), [([1], "1 missing id"), ([0, 1, 2], "1 unknown id"), ([0, 0, 1], "1 repeated id")]
)
def test_per_item_values_of_other_items_are_invalid_predictions(tmp_path, order, message):
    output = write_item_output(tmp_path / "output", [0.5] * 3, order=order)
    with pytest.raises(PredictionError, match=message):
        read_evaluation(create_spec(per_item=True), output, write_item_ids(tmp_path, 2))


def test_selected_track_ignores_the_items_of_another(tmp_path):
    tracks = [{"name": "a", "metrics": ["F"]}, {"name": "b", "metrics": ["Other"]}]
    spec = parse_spec(create_spec(per_item=True).model_dump() | {"tracks": tracks})
    output = write_item_output(tmp_path / "output", [0.5, 0.7])
    for fields, message in (({}, "2 missing ids"), ({"track": "A"}, "no items for the track 'b'")):
        write_item_ids(tmp_path, 2, **fields)
        assert [score.track for score in read_evaluation(spec, output, tmp_path, "A")] == ["a"]
        with pytest.raises(PredictionError, match=message):
            read_evaluation(spec, output, tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "has no item_ids.jsonl"), ("\n", "is empty"), ('{"id": 1}\n{"id": "1"}', "repeats"), ("{}", "an `id`")],
)
def test_invalid_item_list_is_rejected(tmp_path, text, message):
    write_files(tmp_path, {"truth/item_ids.jsonl": text} if text else {})
    with pytest.raises(InputError, match=message):
        check_items(create_spec(per_item=True), tmp_path)


def test_compare_pairs_per_item_values(tmp_path):
    spec, values = create_spec(per_item=True), np.random.default_rng(0).random(100)
    runs = {"a": values, "b": values - values**2 / 50}
    paths = [write_item_output(tmp_path / name, run.tolist()) for name, run in runs.items()]
    write_item_ids(tmp_path, 100)
    comparison = compare_evaluated(spec, paths, lambda path, track: read_evaluation(spec, path, tmp_path, track))
    assert comparison.pairs[0].differences["F"].p_value < 0.01


def test_spec_rejects_both_kinds_of_statistics():
    with pytest.raises(InputError, match="exclude each other"):
        create_spec(per_item=True, jackknife={"truth": {}, "predictions": {}})


@pytest.mark.parametrize(("should_drop", "expected"), [(False, "a/run/answer.txt"), (True, "answer.txt")])
def test_enclosing_directory_is_dropped_only_on_request(tmp_path, should_drop, expected):
    with zipfile.ZipFile(tmp_path / "run.zip", "w") as archive:
        archive.writestr("a/run/answer.txt", "1")
        archive.writestr("__MACOSX/._run", "")
    copy_predictions(create_spec(drop_enclosing_directory=should_drop), tmp_path / "run.zip", tmp_path / "input")
    assert read_files(tmp_path / "input") == {expected: "1"}
