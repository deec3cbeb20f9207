"""`prepare table` with --kind and --context, and the validation of its bundles."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.scoring import load_truth, score
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.pipeline.label_spans import align_spans
from tests.tasks.bundles import write_lines
from tests.tasks.sources.target_tables import format_csv, generate_rows

ITEMS, TRUTH, TRAIN = "splits/test/input/items.jsonl", "splits/test/truth.jsonl", "train/train.jsonl"
KIND_COLUMNS = {"multilabel": "tags", "spans": "spans", "soft": "share", "regression": "severity"}
FIELDS = {"multilabel": "labels", "spans": "spans", "soft": "distribution", "regression": "value"}


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def check_directory(root):
    with open_bundle(root) as bundle:
        return check_bundle(bundle)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "bundle"


@pytest.fixture
def prepare_rows(tmp_path, root):
    def prepare_rows(rows, labels, *kinds, **options):
        (path := tmp_path / "data.csv").write_text(format_csv(rows), newline="")
        return prepare("table", path, root, Options(label_columns=tuple(labels.split()), kind=kinds, **options))

    return prepare_rows


def get_tags(row):
    return [name for name in ("insult", "threat") if row[name]]


@pytest.mark.parametrize(
    ("labels", "kind", "get_expected"),
    [
        ("tags", "multilabel", get_tags),
        ("insult threat", "multilabel", get_tags),
        ("spans", "spans", lambda row: json.loads(row["spans"])),
        ("share", "soft", lambda row: pytest.approx({"0": 1 - row["share"], "1": row["share"]})),
        ("rater_*", "soft", lambda row: pytest.approx({"no": 1 - row["share"], "yes": row["share"]})),
        ("severity", "regression", lambda row: row["severity"]),
    ],
)
def test_targets_are_written_in_the_field_of_their_kind(prepare_rows, root, labels, kind, get_expected):
    rows = {row["text"]: row for row in generate_rows(100)}
    report = prepare_rows(list(rows.values()), labels, kind)
    assert (report.get_item_count("train"), report.get_item_count("test")) == (80, 20)
    test = [item | truth for item, truth in zip(read_lines(root / ITEMS), read_lines(root / TRUTH), strict=True)]
    for line in read_lines(root / TRAIN) + test:
        assert line[FIELDS[kind]] == get_expected(rows[line["text"]])
    assert f"`{FIELDS[kind]}` is " in (root / "README.md").read_text()
    assert check_directory(root) == []


def test_mixed_task_scores_its_own_truth(prepare_rows, root, tmp_path):
    kinds = ("insult,threat=multilabel", "spans=spans", "rater*=soft", "severity=regression")
    report = prepare_rows(generate_rows(100), "rude insult threat spans rater* severity", *kinds)
    assert report.get_item_count("test/severity") == 20
    assert check_directory(root) == []
    lines = [{key: value for key, value in line.items() if key != "group"} for line in read_lines(root / TRUTH)]
    with open_bundle(root) as bundle:
        assert [track.name for track in bundle.spec.tracks] == ["rude", "multilabel", "spans", "rater", "severity"]
        assert bundle.spec.kinds == ["classification", "multilabel", "spans", "soft", "regression"]
        truth = load_truth(bundle.spec, bundle.split_dir("test"))
    assert len(score(truth, write_lines(tmp_path / "predictions.jsonl", lines))) == 5


def test_holdout_has_rare_labels_and_the_whole_range_of_values(prepare_rows, root):
    rows = [row | {"severity": index} for index, row in enumerate(generate_rows(100))]
    for row in rows[:2]:
        row["tags"] += ";rare"
    assert prepare_rows(rows, "tags", "multilabel").counts["test"]["rare"] == 1
    prepare_rows(rows, "severity", "regression")
    assert sorted(line["value"] // 20 for line in read_lines(root / TRUTH)) == sorted([*range(5)] * 4)


def test_map_renames_and_removes_labels_and_skips_rows(prepare_rows):
    rows = generate_rows(40)
    report = prepare_rows(rows, "rater*", "soft", label_map=("yes=rude",), positive=("rude",), test_share=0)
    assert report.counts["train"].keys() == {"no", "rude"}
    rows[0] |= {"tags": "unsure", "severity": ""}
    report = prepare_rows(rows, "tags", "multilabel", label_map=("unsure=",), test_share=0)
    assert (report.get_item_count("train"), "unsure" in report.counts["train"]) == (40, False)
    with pytest.raises(InputError, match=r"no value in 1 row \(row 2\)"):
        prepare_rows(rows, "severity", "regression")
    assert prepare_rows(rows, "severity", "regression", label_map=("=",), test_share=0).get_item_count("train") == 39


@pytest.mark.parametrize("prefix", ["  ", "\n\t", "first line\r\n"])
def test_spans_follow_whitespace_in_a_csv_cell(prepare_rows, root, prefix):
    rows = [
        {"text": f"{prefix}you fool {index} ", "spans": [[len(prefix) + 4, len(prefix) + 8]] * (index % 2)}
        for index in range(10)
    ]
    prepare_rows(rows, "spans", "spans", test_share=0)
    assert {line["text"][start:end] for line in read_lines(root / TRAIN) for start, end in line["spans"]} == {"fool"}


@settings(max_examples=60, derandomize=True)
@given(st.text(" \nab", min_size=1), st.data())
def test_trimming_keeps_the_characters_of_a_span(text, data):
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.integers(start + 1, len(text)))
    [spans] = align_spans(Table("data", {"text": [text]}, [1]), [[[start, end]]])
    assert "".join(text.strip()[first:last] for first, last in spans).strip() == text[start:end].strip()


@pytest.mark.parametrize(
    ("change", "labels", "kinds", "options", "message"),
    [
        ({"spans": [[0, 500]]}, "spans", ["spans"], {}, r"outside its text in 1 row \(row 2\)"),
        ({"text": "a\r\nyou fool", "spans": [[6, 10]]}, "spans", ["spans"], {}, "Windows line end"),
        ({}, "judge*", ["soft"], {}, "matches no column"),
        ({}, "rude", ["share=soft"], {}, "not among the label columns"),
        ({}, "share", ["soft", "regression"], {}, "COLUMN=KIND"),
        ({}, "tags", ["multilabel"], {"context_columns": ("insult",)}, "'insult' leaks the label"),
        ({}, "rater*", ["soft"], {"context_columns": ("share",)}, "'share' leaks the label"),
        ({}, "rude", [], {"context_columns": ("rude",)}, "name the same column"),
        ({}, "rude", [], {"context_columns": ("text",)}, "reserved"),
        ({}, "rude", [], {"context_columns": ("title",)}, "no column 'title'"),
    ],
)
def test_invalid_options_and_cells_are_rejected(prepare_rows, change, labels, kinds, options, message):
    rows = generate_rows(200)
    with pytest.raises(InputError, match=message):
        prepare_rows([rows[0] | change, *rows[1:]], labels, *kinds, **options)


def test_context_reaches_systems_and_keeps_a_reply_with_its_parent(prepare_rows, root):
    rows = generate_rows(100)
    for parent, reply in zip(rows[::2], rows[1::2], strict=True):
        reply["parent"] = parent["text"]
    prepare_rows(rows, "rude", context_columns=("parent",))
    items, train = read_lines(root / ITEMS), read_lines(root / TRAIN)
    assert {line["text"]: line["parent"] for line in items + train} == {row["text"]: row["parent"] for row in rows}
    assert not {item["text"] for item in items} & {line["parent"] for line in train}
    write_lines(root / TRAIN, [line | {"parent": item["text"]} for line, item in zip(train, items, strict=False)])
    with pytest.raises(InputError, match="train/ also has 20 texts"):
        check_directory(root)


def test_ids_in_the_order_of_the_value_are_replaced(prepare_rows):
    rows = sorted(generate_rows(200), key=lambda row: row["severity"])
    report = prepare_rows(
        [row | {"id": index} for index, row in enumerate(rows)], "severity", "regression", id_column="id"
    )
    assert any("The ids leak the label" in notice for notice in report.notices)


@pytest.mark.parametrize("kind", FIELDS)
def test_validation_finds_leaks_and_invalid_targets(prepare_rows, root, kind):
    prepare_rows(generate_rows(200), KIND_COLUMNS[kind], kind, test_share=0.5)
    field, items, truth, train = FIELDS[kind], *(read_lines(root / path) for path in (ITEMS, TRUTH, TRAIN))
    pairs = [(item, line[field]) for item, line in zip(items, truth, strict=True)]
    by_target = sorted(pairs, key=lambda pair: str(pair[1]) if kind == "soft" else pair[1])
    edits = [
        (ITEMS, [item | {field: None} for item in items], "belongs in truth.jsonl"),
        (ITEMS, [item | {"hint": target} for item, target in pairs], "leaks the label"),
        (ITEMS, [item for item, _ in by_target], "The order of"),
        (ITEMS, [item | {"text": f"{item['text']}\t{json.dumps(target)}"} for item, target in pairs], "hold their"),
        (TRAIN, train + [item | {field: target} for item, target in pairs], "also has 100 texts"),
        (TRAIN, [*train, train[0] | {field: "unknown"}], "row 101"),
        ("train/extra.jsonl", [{"id": item["id"], field: target} for item, target in pairs], "has the ids and labels"),
    ]
    if kind == "spans":
        words = [item | {"hint": " ".join(item["text"][slice(*span)] for span in spans)} for item, spans in pairs]
        edits += [(ITEMS, words, "leaks the label")]
        edits += [
            (path, [lines[0] | {field: [[0, 500]]}, *lines[1:]], "outside its text")
            for path, lines in ((TRUTH, truth), (TRAIN, train))
        ]
    for path, lines, message in edits:
        original = read_lines(root / path) if (root / path).exists() else []
        write_lines(root / path, lines)
        with pytest.raises(InputError, match=message):
            check_directory(root)
        write_lines(root / path, original)


def test_smoke_split_of_a_large_pool_is_stratified(prepare_rows, monkeypatch):
    monkeypatch.setattr("blindrun_tasks.sources.writers.writer._MAX_SMOKE_POOL_SIZE", 100)
    monkeypatch.setattr("blindrun_tasks.sources.writers.writer._SMOKE_SUBSET_SIZE", 300)
    counts = prepare_rows([{"text": f"remark {index}", "label": index % 2} for index in range(600)], "label").counts
    assert sum(counts["smoke"].values()) == 120
    assert min(counts["smoke"]["0"], counts["smoke"]["1"]) > 45


def test_line_of_spaces_is_not_an_item_of_a_span_task(tmp_path, root):
    (path := tmp_path / "data.csv").write_text('text,label\nyou fool,"[[4, 8]]"\n   \nnice day,[]\n')
    assert prepare("table", path, root, Options(kind=("spans",), test_share=0)).get_item_count("train") == 2
