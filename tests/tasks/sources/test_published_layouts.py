"""Synthetic corpora in the layouts of published ones, from `prepare` to the scores of their predictions."""

import json
import random

import polars as pl
import pytest

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import load_test_truth, read_lines, write_lines
from tests.tasks.sources.target_tables import format_csv

TRAIN, TRUTH = "train/train.jsonl", "splits/test/truth.jsonl"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


@pytest.fixture
def prepare_table(tmp_path, root):
    def prepare_table(content, kind, labels="label", **options):
        (path := tmp_path / "data.csv").write_text(content if isinstance(content, str) else format_csv(content))
        return prepare("table", path, root, Options(label_columns=tuple(labels.split()), kind=(kind,), **options))

    return prepare_table


def read_targets(root, field):
    return {line["text"]: line[field] for line in read_lines(root / TRAIN)}


def compute_metric(root, content, metric):
    (path := root.with_name("predictions.txt")).write_text(content)
    return score(load_test_truth(root), path)[0].metrics[metric].value


def test_numbered_labels_without_a_header_keep_their_numerical_order(prepare_table, root):
    rng = random.Random(0)
    lines = (f"post {index} here\t{index % 12},{(index + 1) % 12}\te{rng.getrandbits(30)}\n" for index in range(120))
    prepare_table("".join(lines), "multilabel", "2", text_column="1", id_column="3")
    truth = {line["id"]: line["labels"] for line in read_lines(root / TRUTH)}
    vectors = {key: [int(str(label) in labels) for label in range(12)] for key, labels in truth.items()}
    assert compute_metric(root, json.dumps(vectors), "exact_match") == 1
    # The corpus's column positions, 2 and 3, must not pass for a header among these labels.
    assert compute_metric(root, "".join(f"{key}\t1,2,3\n" for key in truth), "exact_match") == 0


def test_vector_is_rejected_if_label_columns_are_not_alphabetical(prepare_table, root):
    rows = [{"text": f"post {n}", "toxic": n % 2, "obscene": n // 2 % 2, "insult": n // 4 % 2} for n in range(40)]
    prepare_table(rows, "multilabel", "toxic obscene insult")
    vectors = {line["id"]: [1, 0, 0] for line in read_lines(root / TRUTH)}
    with pytest.raises(PredictionError, match=r"'toxic', 'obscene', 'insult'.* or in alphabetical order"):
        compute_metric(root, json.dumps(vectors), "macro_f1")


def test_labels_of_a_dataset_keep_the_order_of_its_class_indices(tmp_path, root):
    names = ["joy", "anger", "neutral"]
    write_lines(tmp_path / "data/train.jsonl", [{"text": f"post {n}", "label": [n % 3]} for n in range(30)])
    features = {"label": {"feature": {"names": names, "_type": "ClassLabel"}, "_type": "List"}}
    (tmp_path / "data/dataset_info.json").write_text(json.dumps({"features": features}))
    prepare("table", tmp_path / "data", root, Options(kind=("multilabel",)))
    assert list(load_test_truth(root).spec.tracks[0].labels) == names


def test_threshold_applies_to_label_columns_of_fractions(prepare_table, root):
    content = "text;race;gender;flag\na;0.167;0.5;1\nb;0.833;0.0;0\nc;1.0;1.0;0\n"
    prepare_table(content, "multilabel", "*", threshold=0.5, test_share=0)
    assert read_targets(root, "labels") == {"a": ["flag", "gender"], "b": ["race"], "c": ["gender", "race"]}


@pytest.mark.parametrize("id_column", ["comment_id", None])
def test_rows_of_annotators_become_one_distribution(tmp_path, root, id_column):
    rows = {"comment_id": [7, 8, 7, 7, 8, 7], "text": list("abaaba"), "label": [2.0, 0.0, 2.0, 1.0, 0.0, 2.0]}
    pl.DataFrame(rows).write_parquet(path := tmp_path / "data.parquet")
    report = prepare("table", path, root, Options(kind=("soft",), id_column=id_column, test_share=0))
    assert report.get_item_count("train") == 2
    assert read_targets(root, "distribution") == {"a": {"0": 0, "1": 0.25, "2": 0.75}, "b": {"0": 1, "1": 0, "2": 0}}


def test_ratings_of_one_id_are_averaged(prepare_table, root):
    content = "id,text,label\nx,a,1\nx,a,1\ny,b,0.1\nx,a,4\ny,b,0.1\ny,b,0.1\n"
    prepare_table(content, "regression", id_column="id", test_share=0)
    assert read_targets(root, "value") == {"a": 2, "b": 0.1}


def test_ratings_without_ids_get_a_notice(prepare_table):
    report = prepare_table("text,label\na,1\na,2\nb,3\nb,3\n", "regression", test_share=0)
    assert report.get_item_count("train") == 4
    assert any("annotators' rows" in notice for notice in report.notices)


def test_ratings_of_one_id_and_two_texts_are_rejected(prepare_table):
    with pytest.raises(InputError, match="repeats 1 id"):
        prepare_table("id,text,label\nx,a,1\nx,b,2\n", "regression", id_column="id")


def test_object_keyed_by_annotator_holds_votes(prepare_table, root):
    votes = {"a": {"Ann1": "1", "Ann2": "3"}, "b": {"Ann1": "3", "Ann3": "3"}}
    prepare_table([{"text": text, "label": json.dumps(cell)} for text, cell in votes.items()], "soft", test_share=0)
    assert read_targets(root, "distribution") == {"a": {"1": 0.5, "3": 0.5}, "b": {"1": 0, "3": 1}}


@pytest.mark.parametrize("mask", [[0, 0, 1], [0, 0], [0, 1, 2, 0, 0]])
def test_token_mask_is_not_read_as_offsets(prepare_table, mask):
    with pytest.raises(InputError, match="a tag for each token, or repeated character offsets"):
        prepare_table([{"text": "you are a fool", "label": mask}, {"text": "nice", "label": [1, 2, 3]}], "spans")


def test_spans_with_a_list_for_each_field_are_read(prepare_table, root):
    cells = {"you old fool": {"start": [0, 8], "end": [3, 12]}, "nice": {"start": [], "end": []}}
    prepare_table([{"text": text, "label": json.dumps(cell)} for text, cell in cells.items()], "spans", test_share=0)
    assert read_targets(root, "spans") == {"you old fool": [[0, 3], [8, 12]], "nice": []}


@pytest.mark.parametrize(("end", "has_notice"), [(7, True), (8, False)])
def test_spans_that_end_inside_words_get_a_notice(prepare_table, end, has_notice):
    report = prepare_table(f'text,label\nyou fool,"[[4, {end}]]"\nnice,[]\n', "spans", test_share=0)
    assert any("inside a word" in notice for notice in report.notices) == has_notice


@pytest.mark.parametrize(("kind", "cell"), [("spans", "[[4, 8]]"), ("multilabel", "a,b")])
def test_line_without_its_target_cell_is_rejected(prepare_table, kind, cell):
    with pytest.raises(InputError, match=r"Row 3 .* 1 cell of 2.* empty target, or a part of another row's text"):
        prepare_table(f'text,label\nyou fool,"{cell}"\nstray line\nnice day,\n', kind)


@pytest.mark.parametrize(
    ("kind", "field", "target"), [("spans", "spans", [[0, 4]]), ("multilabel", "labels", ["a", "b"])]
)
def test_prediction_without_its_field_is_empty_unless_others_are_explicit(prepare_table, root, kind, field, target):
    prepare_table([{"text": f"post {n}", "label": json.dumps(target * (n % 2))} for n in range(40)], kind)
    lines = [{"id": line["id"]} | ({field: target} if line[field] else {}) for line in read_lines(root / TRUTH)]
    metric = load_test_truth(root).spec.tracks[0].metrics[0]
    assert compute_metric(root, json.dumps(lines), metric) == 1
    next(line for line in lines if field not in line)[field] = []
    with pytest.raises(PredictionError, match="or a missing result"):
        compute_metric(root, json.dumps(lines), metric)


def test_label_beside_its_confidence_is_not_a_distribution(prepare_table, root):
    prepare_table([{"text": f"post {n}", "label": n % 5 / 4} for n in range(40)], "soft")
    lines = [{"id": line["id"], "label": 1, "confidence": 0.7} for line in read_lines(root / TRUTH)]
    with pytest.raises(PredictionError, match="'label' or 'confidence'"):
        compute_metric(root, json.dumps(lines), "manhattan")


def test_development_set_without_a_context_column_is_rejected(tmp_path, root):
    rows = [{"text": f"post {n}", "label": n % 2} for n in range(60)]
    write_lines(tmp_path / "data/dev.jsonl", rows[:20])
    for name, part in (("train", rows[20:40]), ("test", rows[40:])):
        write_lines(tmp_path / f"data/{name}.jsonl", [row | {"parent": "hello"} for row in part])
    with pytest.raises(InputError, match=r"'dev\.jsonl' has no column 'parent'"):
        prepare("table", tmp_path / "data", root, Options(context_columns=("parent",)))


@pytest.mark.parametrize(
    ("kind", "field", "cells", "plain", "other"),
    [
        ("multilabel", "labels", ["1", "2"], [2, "1"], "1,2"),
        ("multilabel", "labels", ["a", "b"], [], '["a"]'),
        ("spans", "spans", ["[[0, 4]]", "[]"], [[2, 3], [0, 1]], [0, 1, 2]),
        ("soft", "distribution", [0.25, 0.75], {"1": 1}, {"1": 0.25}),
        ("soft", "distribution", [0.25, 0.75], {"0": 0.33, "1": 0.66}, 0.25),
        ("regression", "value", [0.5, 2], 3, "0,5"),
    ],
)
def test_training_line_must_have_the_plain_form(prepare_table, root, kind, field, cells, plain, other):
    def check_training_line(value):
        first, *others = read_lines(root / TRAIN)
        write_lines(root / TRAIN, [first | {field: value}, *others])
        with open_bundle(root) as bundle:
            check_bundle(bundle)

    prepare_table([{"text": f"post {n}", "label": cells[n % 2]} for n in range(20)], kind, test_share=0)
    check_training_line(plain)
    with pytest.raises(InputError, match=rf"Line 1 of train\.jsonl has '{field}' in a form that systems would misread"):
        check_training_line(other)
