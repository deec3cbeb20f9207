"""The leak check of bundles whose files only their own evaluator can read."""

import bz2
import gzip
import json
import lzma
import random
import shutil
from compression import zstd
from contextlib import nullcontext
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from tests.tasks.bundles import write_lines
from tests.tasks.sources.synthetic_corpora import save_lines, save_table

WORDS = [f"{start}{end}" for start in ("so", "la", "mü", "ti", "re") for end in ("p", "ng", "rden", "ster", "wel")]
SUFFIXES = [".jsonl", ".json", ".csv", ".tsv", ".xlsx", ".xml", ".txt", ".conll"]
COMPRESSORS = {".gz": gzip, ".bz2": bz2, ".xz": lzma, ".zst": zstd}
INSTRUCTION = "Say whether this remark is rude"


def generate_rows(seed, count=60):
    """Return rows of id, text and label. Every split has the same ids."""
    rng = random.Random(seed)
    texts = ('{} {}, "{}" & {} {} {} {} {}'.format(*rng.choices(WORDS, k=8)) for _ in range(count))
    return [(f"i{index}", text, rng.choice(["rude", "kind"])) for index, text in enumerate(texts)]


def write_rows(path, rows, fields=("id", "text", "label")):
    rows = [dict(zip(("id", "text", "label", "prompt"), (*row, INSTRUCTION), strict=True)) for row in rows]
    records = [{field: row[field] for field in fields} for row in rows]
    match path.suffix:
        case ".jsonl":
            return write_lines(path, records)
        case ".json":
            return save_lines(path, [json.dumps({"data": records}, indent=1)])
        case ".xml":
            cells = (f"<{key}>{escape(value)}</{key}>" for record in records for key, value in record.items())
            return save_lines(path, ["<data>", *cells, "</data>"])
        case ".txt":
            return save_lines(path, [row["text"] for row in rows])
        case ".conll":
            tag = "\tO" * ("label" in fields)
            return save_lines(path, ["".join(f"{word}{tag}\n" for word in row["text"].split()) for row in rows])
    return save_table(path, [fields, *(list(record.values()) for record in records)])


def write_task(root, suffix=".jsonl", seed=0):
    evaluator = {"convention": "tira", "command": "true", "metrics": {"accuracy": "higher"}}
    save_lines(root / "task.yaml", [json.dumps({"title": "Remarks", "kind": "evaluator", "evaluator": evaluator})])
    save_lines(root / "README.md", [INSTRUCTION])
    save_lines(root / "evaluator/image.tar", [])
    write_rows(root / f"train/train{suffix}", generate_rows(f"train {seed}"))
    for split in ("smoke", "test"):
        rows = generate_rows(f"{split} {seed}")
        write_rows(root / f"splits/{split}/input/items{suffix}", rows, ("id", "text", "prompt"))
        write_rows(root / f"splits/{split}/truth/gold.tsv", rows, ("id", "label"))
    return rows


def get_leak_warnings(root):
    with open_bundle(root) as bundle:
        return check_bundle(bundle)[1:]


@pytest.mark.parametrize("hidden_suffix", SUFFIXES)
def test_hidden_texts_are_found_in_every_pair_of_formats(tmp_path, hidden_suffix):
    rows = write_task(tmp_path, hidden_suffix)
    for suffix in SUFFIXES:
        path = write_rows(tmp_path / f"train/more{suffix}", rows[:20], ("text", "label"))
        with pytest.raises(InputError, match=rf"'train/more{suffix}.* also has 20 texts of the split 'test'"):
            get_leak_warnings(tmp_path)
        path.unlink()


@settings(max_examples=12, derandomize=True)
@given(st.sampled_from(SUFFIXES), st.integers(1, 1000))
def test_task_without_overlap_is_accepted(tmp_path_factory, suffix, seed):
    write_task(root := tmp_path_factory.mktemp("task"), suffix, seed)
    assert get_leak_warnings(root) == []


@pytest.mark.parametrize("name", ["README.md", "splits/smoke/input/more.csv", "splits/smoke/truth/more.csv"])
def test_hidden_texts_outside_train_are_rejected(tmp_path, name):
    write_rows(tmp_path / name, write_task(tmp_path)[:20], ("text",))
    with pytest.raises(InputError, match="also has 20 texts"):
        get_leak_warnings(tmp_path)


@pytest.mark.parametrize("suffix", [*COMPRESSORS, "zip", "gztar"])
@pytest.mark.parametrize(("field", "message"), [("text", "also has 60 texts"), ("id", "ids and labels of 60 items")])
def test_nested_archives_are_searched(tmp_path, suffix, field, message):
    root = tmp_path / "task"
    path = write_rows(tmp_path / "inner/all.csv", write_task(root), (field, "label"))
    if suffix in COMPRESSORS:
        (tmp_path / "outer").mkdir()
        (tmp_path / f"outer/all.csv{suffix}").write_bytes(COMPRESSORS[suffix].compress(path.read_bytes()))
    else:
        shutil.make_archive(tmp_path / "outer/all", suffix, path.parent)
    shutil.make_archive(root / "train/old", "zip", tmp_path / "outer")
    with pytest.raises(InputError, match=message):
        get_leak_warnings(root)


def test_labels_in_the_hidden_inputs_are_rejected(tmp_path):
    write_rows(tmp_path / "splits/test/input/items.jsonl", write_task(tmp_path))
    with pytest.raises(InputError, match="ids and labels of 60 items"):
        get_leak_warnings(tmp_path)


def test_reformatted_bare_labels_are_rejected(tmp_path):
    labels = [label for *_, label in write_task(tmp_path)]
    save_lines(tmp_path / "splits/test/truth/gold.tsv", labels)
    save_lines(tmp_path / "train/key.json", [json.dumps(labels)])
    with pytest.raises(InputError, match="copy of the truth of the hidden split 'test'"):
        get_leak_warnings(tmp_path)


def test_hidden_summaries_are_rejected_but_short_references_are_not(tmp_path):
    write_task(tmp_path)
    summaries = [text for _, text, _ in generate_rows("summaries")]
    for reference_texts in ([" ".join(summary.split()[:3]) for summary in summaries], summaries):
        assert get_leak_warnings(tmp_path) == []
        save_lines(tmp_path / "splits/test/truth/gold.tsv", reference_texts)
        save_lines(tmp_path / "train/answers.txt", sorted(reference_texts)[1:])
    with pytest.raises(InputError, match="also has 59 texts"):
        get_leak_warnings(tmp_path)


@pytest.mark.parametrize(("row_count", "is_rejected"), [(11, False), (30, True)])
def test_few_hidden_texts_inside_longer_texts_are_tolerated(tmp_path, row_count, is_rejected):
    rows = [(item_id, f"Never say {text}", label) for item_id, text, label in write_task(tmp_path)[:row_count]]
    write_rows(tmp_path / "train/quotations.jsonl", rows, ("text",))
    with pytest.raises(InputError, match="also has 30 texts") if is_rejected else nullcontext():
        assert get_leak_warnings(tmp_path) == []


def test_texts_without_spaces_are_found(tmp_path):
    write_task(tmp_path)
    rng = random.Random(0)
    rows = [(str(index), "".join(rng.choices("山川花鳥風月雨雪", k=12)), "kind") for index in range(30)]
    write_rows(tmp_path / "splits/test/input/items.jsonl", rows, ("id", "text"))
    write_rows(tmp_path / "train/more.csv", rows)
    with pytest.raises(InputError, match="also has 30 texts"):
        get_leak_warnings(tmp_path)


def test_collection_that_every_split_has_is_public(tmp_path):
    write_task(tmp_path)
    for directory in ("train", "splits/smoke/input", "splits/test/input"):
        write_rows(tmp_path / directory / "collection.jsonl", generate_rows("collection"), ("text",))
    assert get_leak_warnings(tmp_path) == []
    for split in ("smoke", "test"):
        (tmp_path / f"splits/{split}/input/items.jsonl").unlink()
    with pytest.raises(InputError, match="also has 60 texts"):
        get_leak_warnings(tmp_path)
