import json
import random
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.bundle import open_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.spec import parse_spec
from blindrun_tasks.truth_revision import revise_truth
from tests.support.bundles import write_lines
from tests.tasks.pan_files import write_release

SPEC = parse_spec({"title": "T", "labels": ["no", "yes"], "slices": ["lang"]})
LINES = [
    {"id": f"t{index}", "label": "no", "group": f"g{index // 2}", "lang": "en", "source_id": f"{index}"}
    for index in range(4)
]


def read_stored_truth(directory):
    return [json.loads(line) for line in (directory / "truth.jsonl").read_text().splitlines()]


def apply_revision(directory, content, name="new.csv"):
    write_lines(directory / "test" / "truth.jsonl", LINES)
    (directory / name).write_bytes(content.encode())
    return revise_truth(SPEC, directory / "test", directory / name).summary, read_stored_truth(directory / "test")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.csv", "id,label\nt3,no\nt1,yes\nt0,no\nt2,no\n"),
        ("new.csv", "\ufeffCorrected labels\r\n\r\nID;Label\r\nt0;NO\r\nt1;Yes\r\nt2;no\r\nt3;no\r\n;\r\n"),
        ("new.tsv", "0\tno\n1\tyes\n2\tno\n3\tno\n"),
        ("truth.txt", "t0:::no\nt1:::yes\nt2:::no\nt3:::no\n"),
        ("labels", "t0:::no\nt1:::yes\nt2:::no\nt3:::no\n"),
    ],
)
def test_revision_in_any_format_changes_only_its_labels(tmp_path, name, content):
    description, lines = apply_revision(tmp_path, content, name)
    assert description == "1 label changed"
    assert lines == [LINES[0], LINES[1] | {"label": "yes"}, *LINES[2:]]


@settings(max_examples=20)
@given(st.permutations(range(4)), st.sets(st.integers(0, 3), min_size=1))
def test_revision_is_independent_of_row_order(tmp_path_factory, order, flipped):
    rows = "".join(f"t{index},{'yes' if index in flipped else 'no'}\n" for index in order)
    description, lines = apply_revision(tmp_path_factory.mktemp("order"), f"id,label\n{rows}")
    assert {index for index, line in enumerate(lines) if line["label"] == "yes"} == flipped
    assert description.startswith(f"{len(flipped)} label")


def test_revision_replaces_slice_values(tmp_path):
    description, lines = apply_revision(tmp_path, "id,label,lang\nt0,no,de\nt1,no,\nt2,no,EN\nt3,no,en\n")
    assert description == "0 labels and 1 group or slice value changed"
    assert [line["lang"] for line in lines] == ["de", "en", "en", "en"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("t0,yes\nt1,no\nt2,no\n", "The new truth has 1 missing id"),
        ("t0,no\nt1,no\nt2,no\nt3,no\nt9,no\n", "already has.*Ignored 1 row"),
        ("t0,maybe\nt1,no\nt2,no\nt3,no\n", "unknown label"),
        ("t0,no\nt1,no\nt2,no\nt3,no\n", "already has"),
    ],
)
def test_mismatched_or_unchanged_truth_is_rejected(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        apply_revision(tmp_path, f"id,label\n{rows}")


def test_one_language_of_a_profiling_task_can_be_corrected_alone(tmp_path):
    write_release(tmp_path / "pan")
    prepare("pan21", tmp_path / "pan", tmp_path / "bundle")
    with open_bundle(tmp_path / "bundle") as bundle:
        old = read_stored_truth(directory := bundle.split_dir("test"))
        new = [line | {"label": "1"} if line["lang"] == "en" else line for line in old]
        (tmp_path / "truth.txt").write_text("".join(f"{line['id']}:::1\n" for line in old if line["lang"] == "en"))
        revise_truth(bundle.spec, directory, tmp_path / "truth.txt")
    assert old != read_stored_truth(directory) == new


def test_evaluator_truth_files_are_matched_by_name(tmp_path):
    evaluator = {"convention": "tira", "metrics": {"Hits": "higher"}}
    spec = parse_spec({"title": "T", "kind": "evaluator", "evaluator": evaluator})
    for lang in ("en", "es"):
        write_lines(tmp_path / "test" / "truth" / lang / "gold.txt", ["old"])
    write_lines(tmp_path / "new" / "truth" / "es" / "gold.txt", ["new"])
    archive = tmp_path / shutil.make_archive(tmp_path / "new", "zip", tmp_path / "new")
    assert revise_truth(spec, tmp_path / "test", archive).summary == "1 file changed"
    assert [path.read_text() for path in sorted(tmp_path.glob("test/truth/*/gold.txt"))] == ['"old"\n', '"new"\n']
    with pytest.raises(InputError, match="The evaluator reads"):
        revise_truth(spec, tmp_path / "test", write_lines(tmp_path / "gold.txt", ["which?"]))


def test_revision_preserves_other_fields(tmp_path):
    lines = [line | {"target": ["women", index]} for index, line in enumerate(LINES)]
    write_lines(tmp_path / "test" / "truth.jsonl", lines)
    (tmp_path / "new.csv").write_text("id,label\nt3,no\nt2,no\nt1,no\nt0,yes\n")
    revise_truth(SPEC, tmp_path / "test", tmp_path / "new.csv")
    assert read_stored_truth(tmp_path / "test") == [lines[0] | {"label": "yes"}, *lines[1:]]


def test_label_matches_with_hyphen_or_underscore_for_space(tmp_path):
    write_lines(tmp_path / "test" / "truth.jsonl", [line | {"label": "hate"} for line in LINES])
    (tmp_path / "new.csv").write_text("id,label\nt0,Not-Hate\nt1,not_hate\nt2,hate\nt3,hate\n")
    revise_truth(parse_spec({"title": "T", "labels": ["hate", "not hate"]}), tmp_path / "test", tmp_path / "new.csv")
    assert [line["label"] for line in read_stored_truth(tmp_path / "test")] == ["not hate", "not hate", "hate", "hate"]


@pytest.mark.parametrize("id_column", ["Post", None])
def test_original_table_with_a_column_for_each_track_moves_items_between_tracks(tmp_path, id_column):
    rng = random.Random(0)
    rows = {f"p{index}": rng.choice([["calm", ""], ["rude", "person"], ["rude", "group"]]) for index in range(200)}

    def write_table():
        lines = (f"{key},remark {key},{tone},{target}\n" for key, (tone, target) in rows.items())
        (tmp_path / "all.csv").write_text("Post,text,Tone,Who is meant\n" + "".join(lines))
        return tmp_path / "all.csv"

    options = Options(id_column=id_column, label_columns=("Tone", "Who is meant"))
    prepare("table", write_table(), tmp_path / "bundle", options)
    with open_bundle(tmp_path / "bundle") as bundle:
        directory = bundle.split_dir("test")
        lines = map(json.loads, (directory / "input/items.jsonl").read_text().splitlines())
        item_ids = {line["text"].split()[1]: line["id"] for line in lines}
        added, removed = (next(key for key in item_ids if rows[key][0] == tone) for tone in ("calm", "rude"))
        rows |= {added: ["rude", "group"], removed: ["calm", ""]}
        changes = revise_truth(bundle.spec, directory, write_table())
        assert changes.summary == "4 labels changed"
        assert "Ignored 160 rows" in changes.notices[0]
        assert "gains 1 item" in changes.notices[1]
        stored = {(line["id"], line["track"]): line["label"] for line in read_stored_truth(directory)}
        assert stored == {
            (item_id, track): label
            for key, item_id in item_ids.items()
            for track, label in zip(("Tone", "Who-is-meant"), rows[key], strict=True)
            if label
        }
        rows[removed] = ["", ""]
        with pytest.raises(InputError, match="no label in any track for 1 item"):
            revise_truth(bundle.spec, directory, write_table())


def test_row_adds_item_of_another_track(tmp_path):
    spec = parse_spec({"title": "T", "labels": ["no", "yes"], "tracks": [{"name": "a"}, {"name": "b"}]})
    lines = [line | {"track": "a"} for line in LINES] + [line | {"track": "b"} for line in LINES[:2]]
    write_lines(tmp_path / "test" / "truth.jsonl", lines)
    (tmp_path / "new.csv").write_text("id,track,label\nt0,b,no\nt1,b,no\nt3,b,yes\n")
    assert revise_truth(spec, tmp_path / "test", tmp_path / "new.csv").examples == [("3", "b", "", "yes")]
    assert read_stored_truth(tmp_path / "test") == [*lines, LINES[3] | {"track": "b", "label": "yes"}]


def test_items_whose_rows_share_a_text_and_differ_stay_unchanged(tmp_path):
    items = [{"id": f"t{index}", "text": text} for index, text in enumerate(["same", "same", "one", "two"])]
    write_lines(tmp_path / "test" / "input" / "items.jsonl", items)
    _, lines = apply_revision(tmp_path, "tweet,label\nsame,yes\nsame,no\none,yes\ntwo,no\nother,yes\n")
    assert [line["label"] for line in lines] == ["no", "no", "yes", "no"]
    with pytest.raises(InputError, match=r"1 missing id \('t3'\).*matched by text"):
        apply_revision(tmp_path, "tweet,label\nsame,yes\none,yes\nedited,no\n")
