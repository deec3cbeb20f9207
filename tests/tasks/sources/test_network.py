import csv
import hashlib
import json
import shutil
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.cli import main
from blindrun_tasks.bundle import check_bundle, open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import load_test_truth, read_directory, read_lines, write_lines

IDS = ["u" + hashlib.md5(bytes([number])).hexdigest()[:6] for number in range(100)]


def generate_users(ids):
    return [
        {"id": user, "texts": [f"it's post, {number}", "and\nmore"], "label": int(number >= len(ids) / 2)}
        for number, user in enumerate(ids)
    ]


def write_csv(path, rows, delimiter=","):
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def write_network(directory, ids=IDS, edges=None):
    """Write a chain of users without the last one, with a loop, a repeated edge and an unknown user."""
    chain = [(a, b, 1) for a, b in pairwise(ids[:-1])]
    edges = edges or [*chain, (ids[0], ids[0], 2), (ids[0], ids[1], "4E+00"), (ids[1], "unknown", 1)]
    write_lines(directory / "users.jsonl", generate_users(ids))
    write_csv(directory / "edges.csv", [("source", "target", "count"), *edges])
    return directory


def read_edge_counts(directory):
    return {(line["source"], line["target"]): line["count"] for line in read_lines(directory / "edges.jsonl")}


def prepare_network(path, output, **options):
    return prepare("network", path, output, Options(**{"title": "Net"} | options))


@pytest.fixture
def bundle(tmp_path):
    prepare_network(write_network(tmp_path / "net"), tmp_path / "b", test_share=0.5)
    return tmp_path / "b"


def test_graph_anomalies_are_reported_and_users_are_scored(tmp_path):
    report = prepare_network(write_network(tmp_path / "net"), bundle := tmp_path / "b")
    for message in ("1 repeated edge", "1 loop", "1 unknown user", "1 isolated user"):
        assert any(message in notice for notice in report.notices)
    assert not any("can also read" in notice for notice in report.notices)
    edges = read_edge_counts(bundle / "splits/test/input")
    assert len(edges) == 100
    assert edges[IDS[0], IDS[1]] == 5
    assert edges[IDS[0], IDS[0]] == 2
    assert edges[IDS[1], "unknown"] == 1
    item = read_lines(bundle / "splits/test/input/items.jsonl")[0]
    assert item == {"id": item["id"], "text": f"it's post, {IDS.index(item['id'])}\nand more"}
    predictions = write_lines(tmp_path / "p", read_lines(bundle / "splits/test/truth.jsonl"))
    assert score(load_test_truth(bundle), predictions)[0].metrics["macro_f1"].value == 1


def test_only_test_graph_has_hidden_users(bundle):
    hidden = {line["id"] for line in read_lines(bundle / "splits/test/truth.jsonl")}
    test_edges, public = read_edge_counts(bundle / "splits/test/input"), read_edge_counts(bundle / "train")
    assert {len(hidden.intersection(edge)) for edge in test_edges} == {0, 1, 2}
    assert public == {edge: count for edge, count in test_edges.items() if hidden.isdisjoint(edge)}
    public_bytes = b"".join(
        [*read_directory(bundle / "train").values(), *read_directory(bundle / "splits/smoke").values()]
    )
    assert not [user for user in hidden if user.encode() in public_bytes]
    assert sorted(read_edge_counts(bundle / "splits/smoke/input").values()) == sorted(public.values())


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, 59), st.integers(0, 59), st.integers(1, 9)), min_size=1))
def test_replacing_leaking_ids_preserves_graph(tmp_path_factory, rows):
    directory = write_network(tmp_path_factory.mktemp("net"), list(range(60)), rows)
    prepare_network(directory, bundle := tmp_path_factory.mktemp("bundle"))
    original = {line["id"]: line["source_id"] for line in read_lines(bundle / "splits/test/truth.jsonl")}
    expected = Counter((str(a), str(b)) for a, b, count in rows for _ in range(count))
    edges = read_edge_counts(bundle / "splits/test/input")
    assert {(original.get(a, a), original.get(b, b)): count for (a, b), count in edges.items()} == expected
    assert all(set(original.values()).isdisjoint(edge) for edge in edges)


@pytest.mark.parametrize(
    "build_rows",
    [
        lambda user: [(user["id"], json.dumps(user["texts"]), user["label"])],
        lambda user: [(user["id"], repr(user["texts"]), f"{user['label']}.0")],
        lambda user: [(user["id"], post.replace("\n", " "), user["label"]) for post in user["texts"]],
    ],
    ids=["json", "pandas", "a row for each post"],
)
def test_other_forms_of_the_tables_give_the_same_bundle(bundle, tmp_path, build_rows):
    (directory := tmp_path / "other").mkdir()
    rows = [row for user in generate_users(IDS) for row in build_rows(user)]
    write_csv(directory / "Nodes.csv", [("User ID", "Text", "Label"), *rows], ";")
    edges = (tmp_path / "net/edges.csv").read_text().upper().replace("COUNT", "Weight").replace("UNKNOWN", "unknown")
    (directory / "user_edges.tsv").write_text(edges.replace(",", "\t"))
    prepare_network(shutil.make_archive(directory, "zip", directory), tmp_path / "zipped", test_share=0.5)
    prepare_network(directory / "Nodes.csv", tmp_path / "named", edges=directory / "user_edges.tsv", test_share=0.5)
    assert read_directory(tmp_path / "zipped") == read_directory(tmp_path / "named") == read_directory(bundle)


def test_test_users_can_be_separate_table(tmp_path):
    directory, users = write_network(tmp_path / "net"), generate_users(IDS)
    test = write_lines(tmp_path / "test.jsonl", users[::4])
    with pytest.raises(InputError, match="Both tables have 25 users"):
        prepare_network(directory, tmp_path / "b", test=test)
    write_lines(directory / "users.jsonl", [user for user in users if user not in users[::4]])
    prepare_network(directory, tmp_path / "b", test=test)
    assert {line["id"] for line in read_lines(tmp_path / "b/splits/test/truth.jsonl")} == set(IDS[::4])


@pytest.mark.parametrize(
    ("edge", "message"),
    [
        (("a", "b", 1), "Use the same ids"),
        ((IDS[0], IDS[1], "many"), "not a positive integer"),
        ((IDS[0], IDS[1], "1.000"), "not a positive integer"),
        ((IDS[0], IDS[1], -1), "not a positive integer"),
        ((IDS[0], "", 1), "no target"),
        ((IDS[0], "1.23E+17", 1), "rounded"),
    ],
)
def test_invalid_edges_are_rejected(tmp_path, edge, message):
    with pytest.raises(InputError, match=message):
        prepare_network(write_network(tmp_path / "net", edges=[edge]), tmp_path / "b")


def test_user_with_two_labels_is_rejected(tmp_path):
    directory, users = write_network(tmp_path / "net"), generate_users(IDS)
    write_lines(directory / "users.jsonl", [*users, users[0] | {"label": 1}])
    with pytest.raises(InputError, match=r"different label in 1 row \(row 101"):
        prepare_network(directory, tmp_path / "b")


@pytest.mark.parametrize(
    ("directory", "extra_fields", "message"),
    [
        ("train", {}, "names 50 users of this split"),
        ("splits/smoke/input", {}, "names 50 users of this split"),
        ("splits/test/input", {}, "order of edges.jsonl"),
        ("splits/test/input", {"y": 1}, "and nothing else"),
    ],
)
def test_manually_written_leaking_edges_are_rejected(bundle, directory, extra_fields, message):
    hidden = sorted(read_lines(bundle / "splits/test/truth.jsonl"), key=lambda line: line["label"])
    edges = [{"source": line["id"], "target": "x", "count": 1} | extra_fields for line in hidden]
    write_lines(bundle / directory / "edges.jsonl", edges)
    with open_bundle(bundle) as opened, pytest.raises(InputError, match=message):
        check_bundle(opened)


@pytest.mark.parametrize("name", ["constant", "char-ngram", "word-ngram"])
def test_baselines_classify_every_user(bundle, tmp_path, name):
    main([name, "--train", str(bundle / "train"), "-i", str(bundle / "splits/test/input"), "-o", str(tmp_path / "out")])
    [result] = score(load_test_truth(bundle), tmp_path / "out")
    assert result.sizes[""].item_count == 50
    assert "roc_auc" in result.metrics


def test_zero_test_share_writes_no_test_split(tmp_path):
    report = prepare("network", write_network(tmp_path / "source"), tmp_path / "bundle", Options(test_share=0))
    with open_bundle(tmp_path / "bundle") as bundle:
        assert list(bundle.spec.splits) == ["smoke"]
    assert sum(report.counts["train"].values()) == len(IDS)
