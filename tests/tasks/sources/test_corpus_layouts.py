"""Corpora as directories, Hugging Face datasets, tables without a header, keyed JSON and a file for each text."""

import json
import shutil

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError
from blindrun_tasks.keywords.files import read_keywords
from blindrun_tasks.sources.catalogue import Options, prepare, preview_table
from tests.tasks.bundles import read_lines

FRAME = pd.DataFrame(
    {
        "id": [f"r{n * 37 % 101}" for n in range(40)],
        "text": [f"post number {n}, again" for n in range(40)],
        "label": [0, 1, 1, 0] * 10,
    }
)
PARTS = {"train": FRAME[:20], "dev": FRAME[20:28], "test": FRAME[28:]}
EXPECTED_COUNTS = {"train": 20, "dev": 8, "test": 12}
FEATURES = {"text": {"dtype": "string", "_type": "Value"}, "label": {"names": ["calm", "angry"], "_type": "ClassLabel"}}
CARD = """---
dataset_info:
  features:
  - name: label
    dtype:
      class_label:
        names: {'0': calm, '1': angry}
---
"""


def write_file(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".parquet":
        pl.DataFrame(content.to_dict("list")).write_parquet(path, **options)
    elif path.suffix == ".arrow":
        pl.DataFrame(content.to_dict("list")).write_ipc_stream(path)
    elif path.suffix == ".json":
        content.set_index("id").to_json(path, orient="index")
    else:
        content.to_csv(path, index=False, **options)
    return path


def count_items(path, output, **options):
    counts = prepare("table", path, output, Options(**options)).counts
    return {part: sum(counts[part].values()) for part in EXPECTED_COUNTS if part in counts}


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    pattern=st.sampled_from(["{}", "posts_{}_v1.2", "{}/data", "corpus/{}Set", "data/{}-00000-of-00001"]),
    suffix=st.sampled_from([".csv", ".csv.gz", ".json", ".parquet"]),
    dev_name=st.sampled_from(["dev", "val", "validation"]),
    is_zipped=st.booleans(),
)
def test_parts_are_found_by_name(tmp_path_factory, pattern, suffix, dev_name, is_zipped):
    root = tmp_path_factory.mktemp("layout")
    for part, frame in PARTS.items():
        write_file(root / "corpus" / (pattern.format(dev_name if part == "dev" else part) + suffix), frame)
    write_file(root / "corpus/README.txt", "About the test set.")
    write_file(root / "corpus/sample_submission.csv", FRAME[["id", "label"]])
    path = shutil.make_archive(root / "packed", "zip", root / "corpus") if is_zipped else root / "corpus"
    assert count_items(path, root / "out", id_column="id") == EXPECTED_COUNTS
    preview = preview_table(path)
    assert (preview.row_count, preview.guesses) == (20, {"text": "text", "label": "label", "id": "id"})


def test_dev_and_test_options_name_files(tmp_path):
    paths = {part: write_file(tmp_path / f"{index}.csv", frame) for index, (part, frame) in enumerate(PARTS.items())}
    assert count_items(paths.pop("train"), tmp_path / "out", **paths) == EXPECTED_COUNTS


def test_separate_label_files_are_joined_with_their_own_part(tmp_path):
    for part, frame in PARTS.items():
        write_file(tmp_path / f"corpus/{part}.csv", frame[["id", "text"]])
        write_file(tmp_path / f"corpus/{part}_labels.csv", frame[["id", "label"]][::-1])
    assert count_items(tmp_path / "corpus", tmp_path / "out") == EXPECTED_COUNTS
    labels = dict(zip(FRAME.text, FRAME.label.astype(str), strict=True))
    assert all(labels[line["text"]] == line["label"] for line in read_lines(tmp_path / "out/train/train.jsonl"))
    assert preview_table(tmp_path / "corpus").columns == ["id", "text", "label"]


@pytest.mark.parametrize("layout", ["metadata", "card", "save_to_disk"])
def test_hugging_face_dataset_gets_class_names(tmp_path, layout):
    root, metadata = tmp_path / "corpus", {"huggingface": json.dumps({"info": {"features": FEATURES}})}
    shards = {
        "train": [FRAME[:12], FRAME[12:20].assign(label=[0, 1] * 3 + [0, -1])],
        "validation": [PARTS["dev"]],
        "test": [PARTS["test"]],
    }
    for part, frames in shards.items():
        for index, frame in enumerate(frames):
            shard = f"{index:05}-of-{len(frames):05}"
            if layout == "save_to_disk":
                write_file(root / f"{part}/data-{shard}.arrow", frame)
                write_file(root / f"{part}/dataset_info.json", json.dumps({"features": FEATURES}))
                write_file(root / f"{part}/state.json", "{}")
            else:
                write_file(
                    root / f"data/{part}-{shard}.parquet", frame, metadata=metadata if layout == "metadata" else None
                )
    write_file(root / "README.md", CARD if layout == "card" else "A dataset.")
    counts = prepare("table", root, tmp_path / "out").counts
    assert (counts["train"], counts["test"]) == ({"calm": 10, "angry": 9}, {"calm": 6, "angry": 6})
    assert preview_table(root).rows[1][2] == "angry"
    next(root.rglob("*00001-of-00002*")).unlink()
    with pytest.raises(InputError, match="one of 2 shards"):
        prepare("table", root, tmp_path / "out")


def test_configuration_must_be_selected(tmp_path):
    for part, frame in PARTS.items():
        write_file(tmp_path / f"corpus/en/{part}.csv", frame)
        write_file(tmp_path / f"corpus/de/{part}.csv", frame[:4])
    with pytest.raises(InputError, match=r"'de/dev.csv' and 'en/dev.csv'.*--dataset"):
        count_items(tmp_path / "corpus", tmp_path / "out")
    assert count_items(tmp_path / "corpus", tmp_path / "out", dataset="en") == EXPECTED_COUNTS


def test_withheld_test_labels_are_no_class(tmp_path):
    write_file(tmp_path / "corpus/train.csv", PARTS["train"])
    write_file(tmp_path / "corpus/test.csv", PARTS["test"].assign(label=-1))
    assert count_items(tmp_path / "corpus", tmp_path / "out") == {"train": 16, "test": 4}
    write_file(tmp_path / "corpus/test.csv", PARTS["test"].assign(label=[-1, 0, 1] * 4))
    with pytest.raises(InputError, match="has no label, or be a label"):
        count_items(tmp_path / "corpus", tmp_path / "out")
    assert count_items(tmp_path / "corpus", tmp_path / "out", label_map=("-1=",))["test"] == 8


@pytest.mark.parametrize("has_header", [False, True])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_columns_are_selected_by_position(tmp_path, has_header, separator):
    frame = FRAME.assign(id=range(40), label=FRAME.label + 2)
    path = write_file(tmp_path / "data.txt", frame, sep=separator, header=has_header)
    assert count_items(path, tmp_path / "out", text_column="2", label_columns=("3",)) == {"train": 32, "test": 8}
    if not has_header:
        preview = preview_table(path)
        assert (preview.row_count, preview.guesses["text"], preview.guesses["label"]) == (40, "2", "3")
        with pytest.raises(InputError, match="name the columns by position"):
            count_items(path, tmp_path / "out")


def test_table_without_header_may_have_unpaired_quotes_or_line_breaks(tmp_path):
    options = {"text_column": "1", "label_columns": ("2",)}
    lines = [f"{'"' * (n % 60 == 0)}post number {n}\t{n % 2}\n" for n in range(100)]
    assert sum(count_items(write_file(tmp_path / "a.tsv", "".join(lines)), tmp_path / "out", **options).values()) == 100
    frame = FRAME.assign(text=FRAME.text + "\nand\nmore")[["text", "label"]]
    path = write_file(tmp_path / "a.csv", frame, header=False)
    assert sum(count_items(path, tmp_path / "out", **options).values()) == 40


def test_header_that_is_also_a_label_stays_a_header(tmp_path):
    frame = pd.DataFrame({"Beitrag": FRAME.text, "rude": ["rude", "kind"] * 20})
    assert preview_table(write_file(tmp_path / "a.csv", frame)).columns == ["Beitrag", "rude"]


@pytest.mark.parametrize(("column", "pattern"), [("id", "{}"), ("file", "{}.txt"), ("text", "posts/{}.txt")])
def test_texts_are_read_from_a_file_each(tmp_path, column, pattern):
    for item_id, text in zip(FRAME.id, FRAME.text, strict=True):
        write_file(tmp_path / f"corpus/posts/{item_id}.txt", text)
    write_file(
        tmp_path / "corpus/labels.csv", pd.DataFrame({column: FRAME.id.map(pattern.format), "label": FRAME.label})
    )
    prepare("table", tmp_path / "corpus", tmp_path / "out")
    labels = dict(zip(FRAME.text, FRAME.label.astype(str), strict=True))
    assert all(labels[line["text"]] == line["label"] for line in read_lines(tmp_path / "out/train/train.jsonl"))
    assert preview_table(tmp_path / "corpus").guesses["text"] == "text"
    (tmp_path / f"corpus/posts/{FRAME.id[3]}.txt").unlink()
    with pytest.raises(InputError, match=r"no text file .* \(row 5\)"):
        prepare("table", tmp_path / "corpus", tmp_path / "out")


@pytest.mark.parametrize(
    "content",
    [
        '{"idiot": 0.9, "go away": 0.4}',
        '{"idiot": {"count": 3}, "go away": {"count": 1}}',
        '{"source": 1, "keywords": ["idiot", "go away"]}',
        '[{"ngram": "idiot", "weight": 1}, {"ngram": "go away", "weight": 2}]',
        "weight,ngram\n0.9,idiot\n0.4,go away\n",
        ",ngram,weight\n0,idiot,1\n1,go away,2\n",
    ],
)
def test_lexicon_shape_gives_keywords(tmp_path, content):
    assert read_keywords(write_file(tmp_path / "lexicon", content)) == ["idiot", "go away"]


def test_lexicon_of_word_lists_is_rejected(tmp_path):
    with pytest.raises(InputError, match=r"keys \('insults'\) or the words"):
        read_keywords(write_file(tmp_path / "lexicon", '{"insults": ["idiot"]}'))
