"""Correcting a truth with a corrected copy of the table that `prepare` converted."""

import csv
import json
import random

import pytest

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.truth_revision import revise_truth

COLUMNS = {
    "stars": ["1", "2", "4", "5"],
    "flag": ["0", "1"],
    "tone": ["rude", "mean", "kind"],
    "share": ["0", "0,25", "0,75", "1"],
    "topics": ["food", "sport", "food|sport"],
}


class Corpus:
    """A table of 120 rows, the bundle prepared from it with `options`, and `row`, which is in the test split."""

    def __init__(self, directory, **options):
        rng, self.directory, self.encoding = random.Random(0), directory, options.get("encoding", "utf-8")
        self.rows = [
            {"key": f"{rng.getrandbits(40):x}k", "tweet": f"café {rng.getrandbits(60):x}", "author": f"a{index // 2}"}
            | {name: rng.choice(values) for name, values in COLUMNS.items()}
            for index in range(120)
        ]
        prepare("table", self.write_table(), directory / "bundle", Options(text_column="tweet", **options))
        with open_bundle(directory / "bundle") as bundle:
            self.spec, self.split_directory = bundle.spec, bundle.split_dir("test")
        item = json.loads((self.split_directory / "input/items.jsonl").read_text().splitlines()[0])
        self.item_id, self.row = item["id"], next(row for row in self.rows if row["tweet"] == item["text"])

    def write_table(self, columns=None):
        with (path := self.directory / "table.csv").open("w", encoding=self.encoding, newline="") as file:
            writer = csv.DictWriter(file, columns or list(self.rows[0]), delimiter=";", extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self.rows)
        return path

    def revise(self, columns=None):
        return revise_truth(self.spec, self.split_directory, self.write_table(columns))

    def read_records(self):
        records = map(json.loads, (self.split_directory / "truth.jsonl").read_text().splitlines())
        return [record for record in records if record["id"] == self.item_id]


@pytest.mark.parametrize("id_column", [None, "key"])
@pytest.mark.parametrize(
    ("options", "column", "expected_targets"),
    [
        ({"threshold": 3}, "stars", {"1": "0", "5": "1"}),
        ({"threshold": 0.5, "label_map": ("0=no", "1=yes")}, "share", {"0,25": "no", "0,75": "yes"}),
        ({"label_map": ("0=1", "1=0")}, "flag", {"0": "1", "1": "0"}),
        ({"label_map": ("mean=rude",), "encoding": "cp1252"}, "tone", {"mean": "rude", "kind": "kind"}),
        ({"kind": ("multilabel",), "label_map": ("food=diet",)}, "topics", {"food": ["diet"], "sport": ["sport"]}),
        ({"kind": ("regression",)}, "share", {"0,25": 0.25, "1": 1}),
    ],
)
def test_original_table_is_read_with_its_options(tmp_path, options, column, expected_targets, id_column):
    corpus = Corpus(tmp_path, label_columns=(column,), id_column=id_column, **options)
    field = corpus.spec.tracks[0].kind_declaration.target.field
    with pytest.raises(InputError, match="already has"):
        corpus.revise()
    for cell, expected in sorted(expected_targets.items(), key=lambda pair: pair[1] == corpus.read_records()[0][field]):
        corpus.row[column] = cell
        assert corpus.revise().summary == "1 label changed"
        assert corpus.read_records()[0][field] == expected


@pytest.mark.parametrize("kind", [(), ("topics=multilabel",)])
def test_grouped_tracks_and_a_rule_that_no_longer_matches(tmp_path, kind):
    columns = ("tone", "topics" if kind else "flag")
    corpus = Corpus(tmp_path, label_columns=columns, label_map=("tone:mean=rude",), group_column="author", kind=kind)
    for row in corpus.rows:
        row["tone"] = row["tone"].replace("mean", "rude")
    corpus.row["tone"] = "rude" if corpus.row["tone"] == "kind" else "kind"
    assert corpus.revise().summary == "1 label changed"
    assert corpus.read_records()[0]["label"] == corpus.row["tone"]


def test_table_without_texts_has_either_kind_of_label(tmp_path):
    corpus = Corpus(tmp_path, label_columns=("stars",), id_column="key", threshold=3)
    corpus.row["stars"] = "1" if corpus.row["stars"] > "3" else "5"
    assert corpus.revise(["key", "stars"]).summary == "1 label changed"
    corpus.row["stars"] = "1" if corpus.row["stars"] > "3" else "5"
    for row in corpus.rows:
        row["stars"] = str(int(row["stars"] > "3"))
    assert corpus.revise(["key", "stars"]).summary == "1 label changed"


def test_error_is_that_of_the_original_reading_and_changes_nothing(tmp_path):
    corpus = Corpus(tmp_path, label_columns=("stars",), threshold=3)
    records, corpus.row["stars"] = corpus.read_records(), "many"
    with pytest.raises(InputError, match=r"not one number.*many"):
        corpus.revise()
    assert corpus.read_records() == records


def test_table_with_the_tasks_own_labels_gets_no_reading_file(tmp_path):
    assert not (Corpus(tmp_path, label_columns=("tone",)).split_directory / "reading.yaml").exists()
