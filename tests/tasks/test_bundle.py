import shutil

import pytest

from blindrun_tasks.bundle import check_bundle, open_bundle, pack_bundle
from blindrun_tasks.errors import InputError
from tests.tasks.bundles import generate_truth, read_directory, read_lines, write_lines, write_manual_bundle

TRUTH = generate_truth()
LABELS_BY_ID = {line["id"]: line["label"] for line in TRUTH}


@pytest.fixture
def root(tmp_path):
    return write_manual_bundle(tmp_path / "task", TRUTH)


def open_and_check(root):
    with open_bundle(root) as bundle:
        return check_bundle(bundle)


def test_valid_bundle_has_no_warnings(root):
    assert open_and_check(root) == []


@pytest.mark.parametrize("archive_format", ["zip", "gztar", "tar"])
def test_open_bundle_accepts_archive_with_enclosing_directory(root, tmp_path_factory, archive_format):
    (root.parent / "__MACOSX").mkdir()
    archive = shutil.make_archive(tmp_path_factory.mktemp("packed") / "b", archive_format, root.parent)
    with open_bundle(archive) as bundle:
        assert bundle.readme == "A task."
        assert read_directory(bundle.root) == read_directory(root)
    assert not bundle.root.exists()


def test_pack_bundle_preserves_all_files(root, tmp_path):
    pack_bundle(root, tmp_path / "b.zip")
    with open_bundle(tmp_path / "b.zip") as bundle:
        assert read_directory(bundle.root) == read_directory(root)


def test_missing_truth_file_is_reported(root):
    (root / "splits/test/truth.jsonl").unlink()
    with pytest.raises(InputError, match=r"lacks splits/test/truth\.jsonl"):
        open_and_check(root)


def test_bundle_without_test_split_gives_warning(tmp_path):
    root = write_manual_bundle(tmp_path, TRUTH, splits=["smoke"])
    shutil.rmtree(root / "splits/test")
    assert "no test split yet" in open_and_check(root)[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda items: items[1:], "items.jsonl has no line for 1 id: 'i0'"),
        (lambda items: [*items, {"id": "x", "text": ""}], "truth.jsonl has no line for 1 id: 'x'"),
        (lambda items: [*items, items[0]], "repeats 1 id"),
        (lambda items: [{"id": item["id"]} for item in items], "needs an 'id' and a 'text'"),
        (lambda items: [{**item, "Label": "?"} for item in items], "field 'Label'"),
        (lambda items: [{**item, "hue": LABELS_BY_ID[item["id"]] + "x"} for item in items], "'hue' .* leaks the label"),
        (lambda items: sorted(items, key=lambda item: LABELS_BY_ID[item["id"]]), "Shuffle"),
    ],
)
def test_inconsistent_or_leaking_inputs_are_rejected(root, change, message):
    path = root / "splits/test/input/items.jsonl"
    write_lines(path, change(read_lines(path)))
    with pytest.raises(InputError, match=message):
        open_and_check(root)


def test_ids_that_encode_label_are_rejected(tmp_path):
    truth = [{**line, "id": {"0": "ok", "1": "bad"}[line["label"]] + line["id"]} for line in TRUTH]
    with pytest.raises(InputError, match="ids leak labels"):
        open_and_check(write_manual_bundle(tmp_path, truth))


@pytest.mark.parametrize("relative_path", ["splits/test/input/extra.bin", "splits/smoke/input/x", "train/all.dat"])
def test_readable_copy_of_truth_is_rejected(root, relative_path):
    shutil.copy(root / "splits/test/truth.jsonl", root / relative_path)
    with pytest.raises(InputError, match="copy of a hidden split's truth"):
        open_and_check(root)


@pytest.mark.parametrize(("name", "text"), [("gold.txt", "1\n0"), ("backup.csv", "id,label\ni0,1")])
def test_label_file_in_inputs_is_rejected(root, name, text):
    (root / "splits/test/input" / name).write_text(text)
    with pytest.raises(InputError, match="looks like labels"):
        open_and_check(root)


def test_symlink_is_rejected(root):
    (root / "train/more").symlink_to(root / "splits/test")
    with pytest.raises(InputError, match="is a link"):
        open_and_check(root)


def test_hidden_text_in_smoke_split_is_rejected(root):
    write_lines(root / "splits/smoke/input/items.jsonl", [{"id": "p", "text": "about i3"}])
    with pytest.raises(InputError, match="has 1 text of the hidden split"):
        open_and_check(root)


def test_group_in_train_and_test_is_rejected(tmp_path):
    with pytest.raises(InputError, match="Keep each group in one split"):
        open_and_check(write_manual_bundle(tmp_path, [*TRUTH, {"id": "x", "label": "0", "group": "p"}]))
