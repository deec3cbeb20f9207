"""Helpers that write small bundles directly, as an organiser without `prepare` would, and read them back."""

import json
import random

import yaml

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.scoring import load_truth


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def read_directory(directory):
    """Return the bytes of each file below `directory`, by relative path."""
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def generate_truth(count=60):
    rng = random.Random(1)
    return [{"id": f"i{index}", "label": rng.choice("01")} for index in range(count)]


def write_manual_bundle(root, truth, **spec):
    """Write a bundle to `root` whose test split has the records `truth`. `spec` overrides fields of task.yaml."""
    root.mkdir(parents=True, exist_ok=True)
    (root / "task.yaml").write_text(yaml.safe_dump({"title": "By hand", "labels": [0, 1], **spec}))
    (root / "README.md").write_text("A task.")
    public_record = {**truth[0], "id": "p", "group": "p"}
    write_lines(root / "train/train.jsonl", [{**public_record, "text": "about p"}])
    for split, lines in (("smoke", [public_record]), ("test", truth)):
        write_lines(root / f"splits/{split}/truth.jsonl", lines)
        ids = dict.fromkeys(line["id"] for line in lines)
        write_lines(
            root / f"splits/{split}/input/items.jsonl", [{"id": item_id, "text": f"about {item_id}"} for item_id in ids]
        )
    return root


def load_test_truth(root, **options):
    with open_bundle(root) as bundle:
        return load_truth(bundle.spec, bundle.split_dir("test"), **options)
