import shutil
from collections import Counter

import pytest

from blindrun_tasks.errors import InputError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from blindrun_tasks.sources.demo import get_demo_writers
from tests.tasks.bundles import load_test_truth, read_directory, read_lines, write_lines

CESU_GRIN = b"\xed\xa0\xbd\xed\xb8\x80"


@pytest.fixture
def corpus(tmp_path):
    """A directory of synthetic texts, with the published files' quirks."""
    files = {
        "train/XHate999-EN-Trac-train.txt": b"text\tlabel\n",
        "test/en/XHate999-EN-Trac-test.txt": b"text\tlabel\n",
        "test/hr/XHate999-HR-TRAC.txt": b"translation\tlabel\n",
        "test/es/XHate999-ES-Trac.txt": b"translation\tlabel\r ",
    }
    for number, (name, header) in enumerate(files.items()):
        path = tmp_path / "corpus" / name
        path.parent.mkdir(parents=True)
        rows = (b'"%d ""%d""\t%s\xff"\t%d\n' % (number, row, CESU_GRIN, row % 2) for row in range(20))
        path.write_bytes(header + b"".join(rows))
    return tmp_path / "corpus"


def test_quirks_are_read_and_a_shot_is_a_shot_in_every_language(corpus, tmp_path):
    prepare("xhate999", corpus, tmp_path / "b")
    shots, truth = read_lines(tmp_path / "b/train/shots.jsonl"), read_lines(tmp_path / "b/splits/test/truth.jsonl")
    assert Counter(line["lang"] for line in shots) == {"en": 2, "es": 2, "hr": 2}
    assert not {line["group"] for line in shots} & {line["group"] for line in truth}
    assert {line["domain"] for line in truth} == {"Trac"}
    texts = {item["text"] for item in shots + read_lines(tmp_path / "b/splits/test/input/items.jsonl")}
    assert texts == {f'{number} "{row}"\t😀\ufffd' for number in (1, 2, 3) for row in range(20)}


def test_zip_gives_same_bundle_as_directory(corpus, tmp_path):
    prepare("xhate999", corpus, tmp_path / "a")
    prepare("xhate999", shutil.make_archive(tmp_path / "z", "zip", tmp_path, "corpus"), tmp_path / "b")
    assert read_directory(tmp_path / "a") == read_directory(tmp_path / "b")


@pytest.mark.parametrize(
    ("row_slice", "message"), [(slice(1, None), "lengths differ"), (slice(None, None, -1), "order")]
)
def test_non_parallel_files_are_rejected(corpus, tmp_path, row_slice, message):
    path = corpus / "test/hr/XHate999-HR-TRAC.txt"
    header, *rows = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(header + b"".join(rows[row_slice]))
    with pytest.raises(InputError, match=message):
        prepare("xhate999", corpus, tmp_path / "b")


@pytest.mark.parametrize(("options", "message"), [({"domains": "Wul"}, "no domain"), ({"shots": 20}, "--shots")])
def test_invalid_options_are_rejected(corpus, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        prepare("xhate999", corpus, tmp_path / "b", Options(**options))


def test_demo_finds_corpus_or_raises(corpus, tmp_path):
    assert list(get_demo_writers(corpus)) == list(get_demo_writers(tmp_path)) == ["xhate999"]
    with pytest.raises(InputError, match="contains no supported corpus"):
        get_demo_writers(corpus / "train")


def test_published_corpus_gives_thesis_protocol(data_directory, tmp_path):
    get_demo_writers(data_directory)["xhate999"](tmp_path / "b")
    shots, truth = read_lines(tmp_path / "b/train/shots.jsonl"), read_lines(tmp_path / "b/splits/test/truth.jsonl")
    assert Counter(line["domain"] for line in shots) == {"Gao": 60, "Trac": 180, "Wul": 360}
    constant_predictions = write_lines(tmp_path / "p", [{"id": line["id"], "label": "1"} for line in truth])
    result = score(load_test_truth(tmp_path / "b"), constant_predictions)[0]
    assert result.sizes[""] == (5394, 899)
    assert len(result.slices) == 6 + 3 + 18
    assert result.metrics["f1"].value == pytest.approx(0.671, abs=0.001)
    assert "labels are public" in (tmp_path / "b/README.md").read_text()


@pytest.mark.parametrize(
    ("options", "shot_count", "test_count"),
    [
        ({"shots": 660, "languages": "en"}, 660, 339),
        ({"shots": 0.7, "domains": "wul"}, 6 * 420, 6 * 180),
        ({"shots": 0, "domains": "Gao"}, 0, 6 * 99),
    ],
)
def test_shot_options_give_expected_split_sizes(data_directory, tmp_path, options, shot_count, test_count):
    counts = prepare("xhate999", data_directory / "xhate999", tmp_path / "b", Options(**options)).counts
    assert sum(counts.get("shots", {}).values()) == shot_count
    assert sum(counts["test"].values()) == test_count
