"""Leak checks on hand-written bundles, each with a similar bundle that does not leak."""

import gzip
import json
import random

import pytest

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.validation import public_data_leaks
from tests.tasks.bundles import generate_truth, read_lines, write_lines, write_manual_bundle
from tests.tasks.sources.synthetic_corpora import save_lines, save_table

TRUTH = generate_truth(200)
TEXTS = [f'Grüße & "more" about {line["id"]} today' for line in TRUTH]
ITEMS_PATH = "splits/test/input/items.jsonl"


@pytest.fixture
def root(tmp_path):
    write_manual_bundle(tmp_path, TRUTH)
    write_lines(
        tmp_path / ITEMS_PATH, [{"id": line["id"], "text": text} for line, text in zip(TRUTH, TEXTS, strict=True)]
    )
    return tmp_path


def open_and_check(root):
    with open_bundle(root) as bundle:
        return check_bundle(bundle)


def add_to_items(root, create_fields):
    rng = random.Random(2)
    pairs = zip(read_lines(root / ITEMS_PATH), TRUTH, strict=True)
    write_lines(root / ITEMS_PATH, [item | create_fields(int(line["label"]), rng) for item, line in pairs])


@pytest.mark.parametrize(
    "create_fields",
    [
        lambda label, rng: {"toxicity": (label + rng.random()) / 2},
        lambda label, rng: {"vote": label ^ (rng.random() < 0.03)},
        lambda label, rng: {"file": f"{'ab'[label]}/{rng.random()}.txt"},
        lambda label, rng: {"meta": {"seen": rng.random(), "hue": "ab"[label]}},
        lambda label, rng: {"target": "someone"} if label else {},
        lambda label, rng: {"text": f"words {rng.random()}\t{label}"},
        lambda label, rng: {"text": f"__label__{label} {rng.random()}"},
    ],
    ids=["number", "nearly", "path", "nested", "presence", "tab", "fasttext"],
)
def test_label_in_inputs_is_rejected(root, create_fields):
    add_to_items(root, create_fields)
    with pytest.raises(InputError, match=r"leaks the label|hold their labels"):
        open_and_check(root)


def test_weakly_correlated_fields_are_allowed(root):
    add_to_items(root, lambda label, rng: {"domain": label ^ (rng.random() < 0.2), "time": rng.random()})
    assert open_and_check(root) == []


def test_word_that_determines_label_gives_warning(root):
    add_to_items(root, lambda label, rng: {"text": f"{rng.random()} {'ab'[label]}"})
    assert "word at the end" in open_and_check(root)[0]


def test_ids_that_encode_label_within_group_are_rejected(tmp_path):
    truth = [
        {"id": f"{index}{'ab'[label]}", "label": str(label), "group": str(index)}
        for index in range(50)
        for label in (0, 1)
    ]
    random.Random(0).shuffle(truth)
    with pytest.raises(InputError, match="ids leak labels"):
        open_and_check(write_manual_bundle(tmp_path, truth))


def test_track_with_items_of_only_one_class_is_rejected(tmp_path):
    truth = [line | {"track": "a"} for line in TRUTH]
    truth += [{"id": f"b{line['id']}", "label": "0", "track": "b"} for line in TRUTH if line["label"] == "1"]
    write_manual_bundle(tmp_path, truth, tracks=[{"name": "a"}, {"name": "b"}])
    items = [{"id": line["id"], "track": line["track"], "text": line["id"].lstrip("b")} for line in truth]
    write_lines(tmp_path / ITEMS_PATH, items)
    with pytest.raises(InputError, match="set of tracks"):
        open_and_check(tmp_path)


def write_public_texts(root, relative_path, texts):
    path = root / relative_path
    lines = [{"id": f"t{index}", "text": text.upper(), "label": "0"} for index, text in enumerate(texts)]
    if path.suffix == ".jsonl":
        write_lines(path, lines)
    elif path.suffix == ".gz":
        path.write_bytes(gzip.compress(json.dumps(lines).encode()))
    else:
        save_table(path, [list(line.values()) for line in lines])


@pytest.mark.parametrize(
    "relative_path",
    [
        *(f"train/{name}.jsonl" for name in ("train", "dev", "shots", "resources/more")),
        *("train/resources/all.csv", "train/.old/all.xlsx", "train/all.json.gz", "splits/smoke/input/x", "README.md"),
    ],
)
def test_small_text_overlap_gives_warning_and_large_is_rejected(root, relative_path):
    write_public_texts(root, relative_path, TEXTS[:8])
    assert any("also has 8 texts of the split 'test'" in warning for warning in open_and_check(root))
    write_public_texts(root, relative_path, TEXTS[:50])
    with pytest.raises(InputError, match=r"also has 50 texts .* \(25%\).* remove them"):
        open_and_check(root)


def test_overlap_is_only_reported_where_labels_are_public(tmp_path):
    write_manual_bundle(tmp_path, TRUTH, splits={"smoke": {}, "test": {"public_labels": True}})
    write_public_texts(tmp_path, "train/dev.jsonl", [f"about {line['id']}" for line in TRUTH])
    assert open_and_check(tmp_path) == ["train/ also has 200 texts of the split 'test'."]


def test_lexicon_is_not_a_leak(root):
    add_to_items(root, lambda label, rng: {"text": f"word{rng.random()}"})
    save_lines(root / "train/resources/lexicon.txt", [item["text"] for item in read_lines(root / ITEMS_PATH)])
    assert open_and_check(root) == []


def test_partly_searched_file_gives_warning(root, monkeypatch):
    monkeypatch.setattr(public_data_leaks, "MAX_SEARCH_BYTES_PER_FILE", 1000)
    save_lines(root / "train/vectors.txt", ["word 0.1 0.2"] * 100)
    assert open_and_check(root) == ["Searched only the start of 'train/vectors.txt' for hidden texts."]


@pytest.mark.parametrize("header", [[], [("Tweet ID", "gold")]])
def test_hidden_ids_are_rejected_only_with_their_true_labels(root, header):
    rows = [(line["id"], ("no", "yes")[int(line["label"])]) for line in TRUTH]
    save_table(root / "train/resources/key.csv", [*header, *rows[:40]])
    with pytest.raises(InputError, match="ids and labels of 40 items"):
        open_and_check(root)
    save_table(
        root / "train/resources/key.csv", [*header, *((item_id, index % 2) for index, (item_id, _) in enumerate(rows))]
    )
    assert open_and_check(root) == []


def test_hidden_group_in_smoke_split_is_rejected(tmp_path):
    write_manual_bundle(tmp_path, [*TRUTH, {"id": "x", "label": "0", "group": "thread"}])
    write_lines(tmp_path / "splits/smoke/truth.jsonl", [{"id": "p", "label": "0", "group": "thread"}])
    with pytest.raises(InputError, match="'smoke' has items of 1 group"):
        open_and_check(tmp_path)
