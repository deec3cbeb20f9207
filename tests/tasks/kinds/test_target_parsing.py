"""`parse_targets` and `parse_predictions` of the kinds whose target is not a class."""

import csv
import json
import random
import tracemalloc

import numpy as np
import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Column, TableSchema, read_table
from blindrun_tasks.kinds import load_target_kind
from blindrun_tasks.kinds.spans import parsing as span_parsing
from blindrun_tasks.spec import TrackSpec

ABC = ["a", "b", "c"]


@pytest.fixture
def parse(tmp_path):
    """Return a function that parses `cells`, which are one column's or a dictionary of columns, from a CSV file."""

    def parse_columns(kind, cells, labels=(), *, positive=None, is_prediction=False):
        columns = cells if isinstance(cells, dict) else {"target": cells}
        with (path := tmp_path / "data.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(
                [["id", *columns], *((n, *row) for n, row in enumerate(zip(*columns.values(), strict=True)))]
            )
        table = read_table(path, TableSchema([Column("id"), *map(Column, columns)]))
        module = load_target_kind(kind)
        if is_prediction:
            track = TrackSpec(name="main", labels=list(labels), positive=positive, kind=kind)
            return module.parse_predictions(table, list(columns), track)
        return module.parse_targets(table, list(columns), labels=labels, positive=positive)

    return parse_columns


def convert_to_scores(pairs):
    return [{"label": label, "score": np.float32(score)} for label, score in pairs]


@pytest.mark.parametrize("seed", range(5))
def test_label_sets_are_equal_in_every_format(parse, seed):
    rng = random.Random(seed)
    labels = sorted(rng.sample(["hate speech", "it's", "insulte é", "x:y", "threat", 'say "no"', "a\\b"], 4))
    expected = [[label for label in labels if rng.random() < 0.4] for _ in range(30)]
    writers = [json.dumps, repr, "|".join, "; ".join, ",".join]
    writers += [lambda row, convert=convert: repr(convert(row)) for convert in (tuple, set, np.array)]
    writers += [lambda row: str(np.array(row)), lambda row: repr(list(np.array(row)))]
    for write in writers:
        for known_labels in (labels, ()):
            assert list(map(sorted, parse("multilabel", list(map(write, expected)), known_labels))) == expected
    for values in ((0, 1), (False, True), ("0.0", "1.0"), ("", "x")):
        assert parse("multilabel", {label: [values[label in row] for row in expected] for label in labels}) == expected
    scores = [{label: 0.9 if label in row else 0.2 for label in labels} for row in expected]
    writers = [json.dumps, lambda row: repr([convert_to_scores(row.items())]), lambda row: np.array([*row.values()])]
    for write in writers:
        assert parse("multilabel", list(map(write, scores)), labels, is_prediction=True) == expected


@pytest.mark.parametrize("seed", range(5))
def test_spans_are_equal_in_every_format(parse, seed):
    rng = random.Random(seed)
    bounds = [sorted(rng.sample(range(60), 2 * rng.randrange(4))) for _ in range(30)]
    expected = [[row[index : index + 2] for index in range(0, len(row), 2)] for row in bounds]

    def list_offsets(spans):
        return [offset for start, end in spans for offset in range(start, end)]

    for write in (
        json.dumps,
        lambda spans: repr([tuple(np.array(span)) for span in reversed(spans)]),
        lambda spans: str(np.array(spans)),
        lambda spans: repr(np.array(spans, np.int32)),
        list_offsets,
        lambda spans: np.array(list_offsets(spans), float),
        lambda spans: [{"start": start, "end": end, "text": "it's [x]"} for start, end in spans],
    ):
        assert parse("spans", list(map(write, expected))) == expected
    entities = [
        [{"entity_group": "TOXIC", "score": np.float32(0.9), "start": start, "end": end} for start, end in spans]
        for spans in expected
    ]
    labelled = [[[*span, "toxic"] for span in spans] for spans in expected]
    assert parse("spans", entities, ["toxic", "other"], is_prediction=True) == labelled


@pytest.mark.parametrize("seed", range(5))
def test_distributions_are_equal_in_every_format(parse, seed):
    rng = random.Random(seed)
    votes = [rng.choices("01", k=rng.randint(3, 5)) for _ in range(30)]
    expected = [{label: row.count(label) / len(row) for label in "01"} for row in votes]
    for cells in (
        expected,
        list(map(json.dumps, expected)),
        [row["1"] for row in expected],
        [str(row["1"]).replace(".", ",") for row in expected],
        [f"{row['1']:.8%}" for row in expected],
        [np.array([*row.values()]) for row in expected],
        [convert_to_scores(row.items()) for row in expected],
        [",".join(row) for row in votes],
        [list(map(int, row)) for row in votes],
        {label: [row[label] for row in expected] for label in "01"},
        {f"{label}_count": [row.count(label) for row in votes] for label in "01"},
        {f"annotator{index}": [(*row, "", "")[index] for row in votes] for index in range(5)},
    ):
        for labels in (["0", "1"], ()):
            assert parse("soft", cells, labels) == [pytest.approx(row, abs=1e-6) for row in expected]


@pytest.mark.parametrize("seed", range(5))
def test_values_are_equal_in_every_format(parse, seed):
    rng = random.Random(seed)
    expected = [rng.gauss() * 10 ** rng.randint(-8, 8) for _ in range(30)]
    for write in (
        repr,
        "{:.17e}".format,
        lambda value: repr(value).replace(".", ",").replace("-", "\N{MINUS SIGN}"),
        lambda value: repr(np.float64(value)),
        lambda value: [value],
        lambda value: f"tensor({value}, device='cuda:0', grad_fn=<SelectBackward0>)",
        lambda value: [{"label": "LABEL_0", "score": value}],
    ):
        assert parse("regression", list(map(write, expected))) == expected


@pytest.mark.parametrize(
    ("kind", "cells", "labels", "expected"),
    [
        ("multilabel", ["Sex, gender|Race", "Sex, gender"], (), [["Sex, gender", "Race"], ["Sex, gender"]]),
        ("multilabel", ["a;b", "b,a", "A"], (), [["a", "b"], ["b", "a"], ["a"]]),
        ("multilabel", ["a c", "[0, 1, 0]"], ABC, [["a", "c"], ["b"]]),
        ("multilabel", ["[0, 2]", "1.0", "[1, 1, 0]"], ["0", "1", "2"], [["0", "2"], ["1"], ["0", "1"]]),
        ("multilabel", ["1,2,3", "0"], (), [["1", "2", "3"], ["0"]]),
        ("spans", ["[3, 10]", "4,5,6", ""], (), [[[3, 4], [10, 11]], [[4, 7]], []]),
        ("spans", ["(3, 10, 'a')", "[[0, 10000000, 'b']]"], ABC, [[[3, 10, "a"]], [[0, 10**7, "b"]]]),
        ("soft", ["b", "a;b"], ABC, [{"a": 0, "b": 1, "c": 0}, {"a": 0.5, "b": 0.5, "c": 0}]),
        ("soft", [{"label": "a", "score": 0.75}], ["a", "b"], [{"a": 0.75, "b": 0.25}]),
        ("soft", ["[0.33, 0.33, 0.33]"], ABC, [pytest.approx(dict.fromkeys(ABC, 1 / 3))]),
        ("regression", ["1,234", "0,5"], (), [1.234, 0.5]),
        ("regression", {"first": [1, 2], "second": [4, ""]}, (), [2.5, 2]),
    ],
)
def test_unambiguous_cells_are_accepted(parse, kind, cells, labels, expected):
    assert parse(kind, cells, labels) == expected


def test_tagged_tokens_are_joined(parse):
    tags = [("B-a", 1), ("I-a", 2), ("I-a", 4), ("B-a", 5), ("O", 6)]
    tokens = [{"entity": tag, "index": index, "start": 5 * index, "end": 5 * index + 4} for tag, index in tags]
    assert parse("spans", [tokens], ABC, is_prediction=True) == [[[5, 14, "a"], [20, 24, "a"], [25, 29, "a"]]]


@pytest.mark.parametrize(
    ("kind", "cells", "labels", "message"),
    [
        ("multilabel", ["a", "a,d"], ABC, r"unknown label .* \(row 3\)"),
        ("multilabel", ["a,b"], ["a", "b", "a,b"], "one label or several"),
        ("multilabel", ["[1, 0, 0]"], ["c", "b", "a"], "task's order .* or in alphabetical order"),
        ("multilabel", ["[1, 0, 0]"], (), "repeated labels, or a 0 or 1"),
        ("multilabel", ["['a', 'b'"], ABC, "malformed"),
        ("multilabel", {"a": [1, 0.5], "b": [0, 1]}, (), "other than 0 or 1"),
        ("multilabel", {"a": [1, 0, ""], "b": [0, 1, 1]}, (), r"other than 0 or 1.*row 4"),
        ("spans", ["[3, 10]", "[]"], (), "character offsets, or the start and the end"),
        ("spans", ["[3, 10, 14, 20]"], (), "character offsets, or the start and the end"),
        ("spans", ["[[5, 3]]"], (), "reversed or empty"),
        ("spans", [[[0, 10**12]]], (), "invalid character offset"),
        ("spans", ["[[-1, 3]]", "[[0.5, 3]]", "[[0, NaN]]"], (), "invalid character offset .* 3 rows"),
        ("spans", ["[[0, 3, 'a'], [4, 5]]"], (), "span without a label"),
        ("spans", [np.arange(2000)], (), "abbreviated"),
        ("spans", ["[" * 100_000], (), "nested"),
        ("soft", [{"a": 0.5, "b": 0.4}], ABC, r"sum is not 1 \('0.9'\)"),
        ("soft", ["[NaN, 0.5, 0.5]"], ABC, "not a probability"),
        ("soft", ["0.2", "1.5"], (), r"not a probability .*row 3"),
        ("soft", ["0.2"], ["a", "b"], "that of 'a' or of 'b'"),
        ("soft", ["0.2"], ABC, "one number for 3 labels"),
        ("soft", ["0,1", "0,0"], (), "decimal comma, or two annotators"),
        ("soft", ["[0, 1]", "[1, 0]"], (), "votes, or a count or a probability"),
        ("soft", {"hate": [2, 0], "other": [1, 4]}, (), "one annotator's votes, or the number of votes"),
        ("regression", ["1,234", "7"], (), "decimal comma or a thousands separator"),
        ("regression", ["nan", "inf", "1e200", "1_0", "(3)", "[1, 2]"], (), "not a finite number .* 6 rows"),
        ("regression", ["1", ""], (), "no value"),
    ],
)
def test_invalid_or_ambiguous_cells_are_rejected(parse, kind, cells, labels, message):
    with pytest.raises(InputError, match=message):
        parse(kind, cells, labels)


@pytest.mark.parametrize(
    ("kind", "cells", "labels", "message"),
    [
        ("multilabel", [convert_to_scores([("a", 0.3)])], ABC, "all those listed, or those of 0.5 or more"),
        ("multilabel", {"a": [2.5], "b": [-1], "c": [0]}, ABC, "not a probability"),
        ("spans", [[[0, 3, "LABEL_0"], [3, 5, "LABEL_1"]]], (), "all of the spans, or those of one label"),
        ("soft", [{"a": 2, "b": 1}], ABC, "not a probability"),
    ],
)
def test_ambiguous_predictions_are_rejected(parse, kind, cells, labels, message):
    with pytest.raises(InputError, match=message):
        parse(kind, cells, labels, is_prediction=True)


@pytest.mark.parametrize("kind", ["multilabel", "spans", "soft", "regression"])
def test_random_cells_give_a_finite_value_or_an_input_error(parse, kind):
    rng = random.Random(kind)
    parts = [*"[[]]{}(),,:'|; 0011ab", "0.5", "'a'", '"label"', "'score'", "'start'", "'end'", "nan", "None", "array("]
    parts += ["1e999", "9" * 400, "{'start': 0, 'end': ", "{'label': 'a', 'score': ", "\\", "true"]
    accepted_count = 0
    for _ in range(400):
        cell, labels = "".join(rng.choices(parts, k=rng.randint(1, 6))), rng.choice([(), ["a", "b"], ["0", "1"]])
        try:
            json.dumps(parse(kind, [cell], labels, is_prediction=bool(labels) and rng.random() < 0.5), allow_nan=False)
        except InputError:
            continue
        accepted_count += 1
    assert accepted_count


def test_memory_does_not_depend_on_span_length(parse):
    tracemalloc.start()
    try:
        parse("spans", [[[index, span_parsing.MAX_OFFSET]] for index in range(100)])
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("cells", [[[[0, 1], [2, 3]]] * 3, [[[index, 9]] for index in range(6)]])
def test_span_count_is_limited(parse, monkeypatch, cells):
    monkeypatch.setattr(span_parsing, "MAX_SPAN_COUNT", 5)
    with pytest.raises(InputError, match="5 spans for a track at most"):
        parse("spans", cells)
