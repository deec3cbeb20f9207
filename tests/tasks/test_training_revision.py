"""Applying uploads to training data, describing the changes, and updating the smoke split."""

import json
import random
import shutil

import pytest

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.spec import read_spec
from blindrun_tasks.training_revision import describe_changes, revise_training_data, update_smoke_split
from tests.support.bundles import write_bundle
from tests.support.tracks import write_track_bundle


def read_records(path):
    return list(map(json.loads, path.read_text().splitlines()))


def revise(root, path):
    spec, old_directory = read_spec(root / "task.yaml"), shutil.copytree(root / "train", root.parent / "old")
    revise_training_data(spec, root / "train", path)
    changes = describe_changes(spec, old_directory, root / "train")
    return changes + update_smoke_split(
        spec, old_directory, root / "train", root / "splits/smoke", can_remove_items=True
    )


@pytest.mark.parametrize(
    ("kind", "field"), [("classification", "label"), ("regression", "value"), ("multilabel", "labels")]
)
def test_random_corrections_reach_the_training_data_and_the_smoke_split(tmp_path, kind, field):
    generator = random.Random(kind)
    cells = {"classification": ["x", "y"], "regression": ["0.5", "2", "3.25"], "multilabel": ['"x,y"', "x", "y"]}[kind]
    rows = "".join(f"text {generator.random()},{generator.choice(cells)}\n" for _ in range(200))
    (tmp_path / "data.csv").write_text(f"text,label\n{rows}")
    prepare("table", tmp_path / "data.csv", root := tmp_path / "bundle", Options(kind=kind))
    before = read_records(root / "train/train.jsonl")
    rows = "".join(f"{record['id']},{generator.choice(cells)}\n" for record in generator.sample(before, 60))
    (tmp_path / "fixes.csv").write_text(f"id,{field}\n{rows}")
    changes = revise(root, tmp_path / "fixes.csv")
    after = read_records(root / "train/train.jsonl")
    assert changes[0].startswith(f"train.jsonl: {sum(map(dict.__ne__, before, after, strict=True))} items relabelled")
    assert changes[1].startswith("Smoke split:")
    targets = {record["text"]: record[field] for record in after}
    texts = {item["id"]: item["text"] for item in read_records(root / "splits/smoke/input/items.jsonl")}
    assert all(targets[texts[row["id"]]] == row[field] for row in read_records(root / "splits/smoke/truth.jsonl"))
    with open_bundle(root) as bundle:
        check_bundle(bundle)


def test_correction_changes_only_its_track(tmp_path):
    root = write_track_bundle(tmp_path / "bundle")
    before = read_records(root / "train/train.jsonl")
    label = {"yes": "no", "no": "yes"}[before[0]["label"]]
    (tmp_path / "fixes.tsv").write_text(f"id\ttrack\tlabel\ttext\ntrain-0\tb\t{label}\t\nnew\tc\tyes\tA text\n")
    assert revise(root, tmp_path / "fixes.tsv") == [
        "train.jsonl: 1 item added ('new').",
        "train.jsonl: 1 item relabelled ('train-0').",
    ]
    changed = [record for record in read_records(root / "train/train.jsonl") if record not in before]
    assert [(record["id"], record["track"]) for record in changed] == [("train-0", "b"), ("new", "c")]


def test_archive_replaces_all_files_and_loses_its_enclosing_directory(tmp_path):
    root = write_bundle(tmp_path / "bundle")
    (shutil.copytree(root / "train", tmp_path / "new/train") / "notes.txt").write_text("Text")
    shutil.make_archive(tmp_path / "upload", "zip", tmp_path / "new")
    assert revise(root, tmp_path / "upload.zip") == ["1 file added ('notes.txt')."]
    shutil.make_archive(tmp_path / "whole", "zip", root)
    with pytest.raises(InputError, match="is a task bundle"):
        revise_training_data(read_spec(root / "task.yaml"), root / "train", tmp_path / "whole.zip")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("fixes.csv", "id,label\nabsent,yes\n", "an id that the training data does not have"),
        ("fixes.csv", "id,label\ntrain-1,yes\ntrain-1,no\n", "a repeated id"),
        ("fixes.csv", "id,label\ntrain-1,maybe\n", "maybe"),
        ("fixes.csv", "id,label\n", "no rows|empty"),
        ("notes.pdf", "Text", "Expected a zip of all the training files, or one of 'train.jsonl'"),
    ],
)
def test_invalid_upload_is_rejected(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        revise(write_bundle(tmp_path / "bundle"), tmp_path / name)
