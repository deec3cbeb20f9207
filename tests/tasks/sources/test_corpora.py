"""The format quirks of each published corpus."""

import csv
import shutil
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_tasks.errors import InputError, PredictionError
from blindrun_tasks.scoring import score
from blindrun_tasks.sources.catalogue import Options, prepare
from tests.tasks.bundles import load_test_truth, read_directory, read_lines, write_lines
from tests.tasks.sources import synthetic_corpora
from tests.tasks.sources.synthetic_corpora import generate_remarks, read_labelled_items, save_lines, save_table

LINES = st.lists(st.text(st.sampled_from("a \"',\t\x0b\x85\u2028é"), max_size=6), min_size=2, max_size=8)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "corpus"


@pytest.fixture
def output(tmp_path):
    return tmp_path / "bundle"


def read_training_pairs(bundle, track=None):
    lines = read_lines(bundle / "train/train.jsonl")
    return [(line["text"], line["label"]) for line in lines if line.get("track") == track]


@settings(max_examples=25)
@given(LINES, st.sampled_from(["\n", "\r\n", "\r"]))
def test_tweeteval_lines_stay_aligned_blank_or_not(tmp_path_factory, texts, end):
    root = tmp_path_factory.mktemp("tweets")
    synthetic_corpora.write_tweeteval(root / "in")
    save_lines(root / "in/train_text.txt", texts, end)
    save_lines(root / "in/train_labels.txt", [n % 2 for n in range(len(texts))] + [""], end)
    prepare("tweeteval", root / "in", root / "out")
    assert read_training_pairs(root / "out") == [
        (text.strip(), ("not-hate", "hate")[n % 2]) for n, text in enumerate(texts)
    ]


def test_tweeteval_rejects_files_of_unequal_length(root, output):
    synthetic_corpora.write_tweeteval(root)
    save_lines(root / "val_labels.txt", [0] * 11)
    with pytest.raises(InputError, match=r"has 10 lines and 'val_labels.txt' has 11"):
        prepare("tweeteval", root, output)


def test_tweeteval_repository_requires_dataset_option(root, output):
    for name in ("hate", "irony"):
        synthetic_corpora.write_tweeteval(root / "datasets" / name)
    with pytest.raises(InputError, match=r"'hate', 'irony'\. Choose one with --dataset"):
        prepare("tweeteval", root, output)
    prepare("tweeteval", root, output, Options(dataset="Hate"))
    spec = load_test_truth(output).spec
    assert spec.title == "TweetEval hate"
    assert spec.positive == "hate"
    assert "Basile et al. 2019" in (output / "README.md").read_text()


def test_tweeteval_custom_test_set_has_hidden_labels(root, output, tmp_path):
    synthetic_corpora.write_tweeteval(root)
    test, truth = save_lines(tmp_path / "new", ["one", "two"]), save_lines(tmp_path / "key", [1, 0])
    prepare("tweeteval", root, output, Options(test=test, truth=truth))
    assert {line["text"]: line["label"] for line in read_labelled_items(output)} == {"one": "hate", "two": "not-hate"}
    assert not load_test_truth(output).spec.splits["test"].public_labels


def test_hatecheck_is_test_only_and_inputs_have_only_id_and_text(root, output):
    synthetic_corpora.write_hatecheck(root)
    report = prepare("hatecheck", root, output)
    assert report.counts["test"] == {"hateful": 60, "non-hateful": 60}
    assert read_training_pairs(output) == load_test_truth(output).spec.baselines == []
    assert set(Counter(line["group"] for line in read_labelled_items(output)).values()) == {3}
    assert {tuple(item) for item in read_lines(output / "splits/test/input/items.jsonl")} == {("id", "text")}
    predictions = save_table(
        output.parent / "answers.csv", [("case_id", "label"), *((n + 1, "hateful") for n in range(120))]
    )
    slices = score(load_test_truth(output, accept_source_ids=True), predictions)[0].slices
    assert [slices[f"functionality={name}"]["accuracy"].value for name in ("rude_h", "polite_nh")] == [1, 0]
    assert slices["target_ident=cats"]["accuracy"].value == 0.5


def test_hatecheck_keeps_template_in_one_split(root, output):
    synthetic_corpora.write_hatecheck(root)
    prepare("hatecheck", root, output, Options(test_share=0.5))
    hidden = {line["text"].split(" of")[0] for line in read_labelled_items(output)}
    assert len(hidden) == 20
    assert not hidden & {text.split(" of")[0] for text, _ in read_training_pairs(output)}


def test_hatecheck_trains_on_another_corpus(root, output, tmp_path):
    synthetic_corpora.write_hatecheck(root)
    synthetic_corpora.write_tweeteval(tmp_path / "tweets")
    report = prepare("hatecheck", root, output, Options(train=tmp_path / "tweets"))
    assert read_training_pairs(output) == [
        (text, "hateful" if rude else "non-hateful") for text, rude in generate_remarks(60, "train")
    ]
    assert sum(report.counts["test"].values()) == 120
    other_table = save_table(tmp_path / "other.csv", [("text", "label"), ("a", "OFF"), ("b", "0")])
    with pytest.raises(InputError, match=r"unknown label 'OFF'.*--map"):
        prepare("hatecheck", root, output, Options(train=other_table))
    prepare("hatecheck", root, output, Options(train=other_table, label_map=("OFF=hateful",)))
    assert read_training_pairs(output) == [("a", "hateful"), ("b", "non-hateful")]


@settings(max_examples=25)
@given(LINES)
def test_haspeede2018_has_no_quoting(tmp_path_factory, texts):
    root = tmp_path_factory.mktemp("posts")
    texts = ['"open', '"whole"', *texts, 'shut"']
    save_lines(root / "in/haspeede_FB-train.tsv", [f"7\t{text}\t{n % 2}" for n, text in enumerate(texts)])
    prepare("haspeede2018", root / "in", root / "out", Options(test_share=0))
    assert read_training_pairs(root / "out") == [(text.strip(), str(n % 2)) for n, text in enumerate(texts)]


def test_haspeede2018_cross_platform_tracks_train_on_one_and_test_on_the_other(root, output):
    synthetic_corpora.write_haspeede2018(root)
    prepare("haspeede2018", root, output)
    assert read_training_pairs(output, "FB-to-TW") == [
        (text, str(int(rude))) for text, rude in generate_remarks(40, "FB train")
    ]
    crossed = [line for line in read_labelled_items(output) if line["track"] == "FB-to-TW"]
    assert {(line["text"], line["label"] == "1") for line in crossed} == set(generate_remarks(20, "TW test"))
    assert {(line["platform"], *line["tracks"]) for line in crossed} == {("TW", "TW", "FB-to-TW")}


def test_haspeede2018_duplicate_ids_keep_their_labels(root, output):
    save_lines(root / "haspeede_TW-train.tsv", ["1\ta\t0", "1\tb\t1"])
    save_lines(root / "haspeede_TW-test.tsv", ["5\tc", "5\td", "6\te"])
    save_lines(root / "haspeede_TW-reference.tsv", ["6\te\t0", "5\td\t1", "5\tc\t0"])
    report = prepare("haspeede2018", root, output)
    expected = {("5", "c", "0"), ("5-2", "d", "1"), ("6", "e", "0")}
    assert {(line["id"], line["text"], line["label"]) for line in read_labelled_items(output)} == expected
    assert "Kept the repeats of 2 ids: '1', '5'." in report.notices
    save_lines(root / "haspeede_TW-reference.tsv", ["6\t0", "5\t1", "5\t0"])
    with pytest.raises(InputError, match="a repeated id in 2 rows"):
        prepare("haspeede2018", root, output)


@pytest.mark.parametrize(
    ("title_rows", "dialect"),
    [([], {}), ([], {"quoting": csv.QUOTE_ALL}), ([], {"delimiter": ";"}), ([("Posts",), ("id", "text", "label")], {})],
)
def test_haspeede2018_saved_by_a_spreadsheet_reads_the_same(root, output, title_rows, dialect):
    rows = [("n/a", 'a "so-called" cook', "1"), ("2", "good, thanks", "0"), ("3", "fine", "0")]
    save_table(root / "haspeede_FB-train.tsv", [*title_rows, *rows], **dialect)
    prepare("haspeede2018", root, output, Options(test_share=0))
    assert read_training_pairs(output) == [row[1:] for row in rows]


def test_conan_rejects_incomplete_pair(root, output):
    save_table(root / "CONAN.csv", [("CN ID", "Hate speech", "Counter speech"), ("EN1", "a", "b"), ("EN2", "c", "")])
    with pytest.raises(InputError, match=r"an incomplete pair in 1 row \(row 3\)"):
        prepare("conan", root, output)


def test_haspeede2018_error_names_broken_line(root, output):
    save_lines(root / "haspeede_FB-train.tsv", ["1\ta\t0", "2\tcut", "off\t1", "3\tb\t1"])
    with pytest.raises(InputError, match=r"too few cells in 2 rows \(row 2, 3\)"):
        prepare("haspeede2018", root, output)


def test_haspeede3_accepts_campaign_prediction_file(root, output):
    synthetic_corpora.write_haspeede3(root)
    prepare("haspeede3", root, output)
    rows = [(2 * 10**17 + n, int(rude and n % 2)) for n, (_, rude) in enumerate(generate_remarks(30, "test"))]
    (result,) = score(
        load_test_truth(output), save_table(root / "answers.csv", [("anonymized_tweet_id", "label"), *rows])
    )
    assert next(iter(result.metrics)) == "macro_f1"
    assert [result.slices[f"dataset=test_{name}"]["recall"].value for name in ("politics", "religious")] == [0, 1]


@pytest.mark.parametrize(
    ("source", "tests", "truths"),
    [
        ("haspeede3", "test_*", "gold_*"),
        ("haspeede2018", "*-test.tsv", "*-reference.tsv"),
        ("olid", "testset-*", "labels-*"),
        ("tweeteval", "test_text.txt", "test_labels.txt"),
    ],
)
def test_separate_releases_give_the_same_test_set(root, output, tmp_path, source, tests, truths):
    getattr(synthetic_corpora, f"write_{source}")(root)
    prepare(source, root, tmp_path / "together")
    releases = {}
    for name, pattern in (("test", tests), ("truth", truths)):
        (tmp_path / name).mkdir()
        for path in list(root.glob(pattern)):
            shutil.move(path, tmp_path / name)
        releases[name] = shutil.make_archive(tmp_path / name, "zip", tmp_path / name)
    assert any("Held out" in notice for notice in prepare(source, root, output).notices)
    with pytest.raises(InputError, match=r"--truth|test_labels"):
        prepare(source, root, output, Options(test=releases["test"]))
    prepare(source, root, output, Options(**releases))
    assert read_directory(output / "splits") == read_directory(tmp_path / "together/splits")


def test_hasoc_keeps_line_breaks_and_survives_number_cells(root, output):
    synthetic_corpora.write_hasoc2020(root)
    prepare("hasoc2020", root, output)
    expected = [
        (text.replace(", ", ",\n"), "HOF" if rude else "NOT") for text, rude in generate_remarks(60, "hi train")
    ]
    assert read_training_pairs(output, "hi-task1") == expected
    lines = [line for line in read_labelled_items(output) if line["track"] == "de-task2"]
    assert {line["id"] for line in lines} == {f"hasoc_2020_de_test_{n}" for n in range(20)}
    assert all("\n" in line["text"] for line in lines)
    assert {line["lang"] for line in lines} == {"de"}


def test_language_without_test_set_gets_holdout(root, output):
    synthetic_corpora.write_hasoc2020(root)
    (root / "hindi_test_1509.csv").unlink()
    counts = prepare("hasoc2020", root, output).counts
    sizes = [
        sum(counts[part].values()) for part in ("train/en-task1", "test/en-task1", "train/hi-task1", "test/hi-task1")
    ]
    assert sizes == [60, 20, 48, 12]


def test_two_files_for_one_part_are_rejected(root, output):
    synthetic_corpora.write_hasoc2020(root)
    shutil.copy(root / "german_test_1509.csv", root / "german_test_1509 (1).csv")
    with pytest.raises(InputError, match="same part of the corpus"):
        prepare("hasoc2020", root, output)


def test_hateval_reads_crlf_and_keeps_its_development_set(root, output):
    synthetic_corpora.write_hateval(root)
    assert b"AG\r\n" in (root / "hateval2019_es_dev.csv").read_bytes()
    counts = prepare("hateval", root, output, Options(languages="es", label_map=("HS:1=hate",))).counts
    assert counts["dev/es-HS"] == {"0": 10, "hate": 10}
    assert read_training_pairs(output, "es-AG") == [
        (text, str(int("clumsy" in text))) for text, _ in generate_remarks(60, "es train")
    ]
    assert [track.positive for track in load_test_truth(output).spec.tracks] == ["hate", "1", "1"]


def test_olid_null_is_not_a_class_and_inputs_do_not_reveal_it(root, output):
    synthetic_corpora.write_olid(root)
    counts = prepare("olid", root, output).counts
    assert [sum(counts[part].values()) for part in ("train/subtask_b", "test/subtask_a", "test/subtask_b")] == [
        40,
        40,
        20,
    ]
    assert not any("NULL" in labels for labels in counts.values())
    items = read_lines(output / "splits/test/input/items.jsonl")
    assert len(items) == 40
    assert {tuple(item) for item in items} == {("id", "text")}
    predictions = [{"id": item["id"], "label": "UNT" if "clumsy" in item["text"] else "TIN"} for item in items]
    assert (
        score(load_test_truth(output), write_lines(root / "b", predictions), track="subtask_b")[0]
        .metrics["accuracy"]
        .value
        == 1
    )
    with pytest.raises(PredictionError, match=r"have 1 unknown id \('x'\)"):
        score(
            load_test_truth(output),
            write_lines(root / "b", [*predictions, {"id": "x", "label": "TIN"}]),
            track="subtask_b",
        )


def test_conan_rows_are_two_items_and_a_hate_text_keeps_its_replies(root, output):
    synthetic_corpora.write_conan(root)
    counts = prepare("conan", root, output).counts
    assert counts["train"] == {"hate": 96, "counter": 96}
    assert counts["test"] == {"hate": 24, "counter": 24}
    hidden = read_labelled_items(output)
    assert all((line["label"] == "hate") == ("claim" in line["text"]) for line in hidden)
    assert set(Counter(line["group"] for line in hidden).values()) == {12}
    assert not {line["text"] for line in hidden} & {text for text, _ in read_training_pairs(output)}
    assert all(line["lang"].upper() in line["text"] for line in hidden)
    assert sum(prepare("conan", root, output, Options(languages="it")).counts["train"].values()) == 96


@pytest.mark.parametrize(("dataset", "sizes"), [("hate", [9000, 1000, 2970]), ("offensive", [11916, 1324, 860])])
def test_published_tweeteval_has_expected_sizes(data_directory, output, dataset, sizes):
    report = prepare("tweeteval", data_directory / "tweeteval", output, Options(dataset=dataset))
    assert [sum(report.counts[part].values()) for part in ("train", "dev", "test")] == sizes
    assert ("Kept 8 rows with an empty text." in report.notices) == (dataset == "hate")


def test_published_hatecheck_has_expected_sizes(data_directory, output):
    report = prepare(
        "hatecheck", data_directory / "hatecheck", output, Options(train=data_directory / "tweeteval/datasets/hate")
    )
    assert report.counts["test"] == {"hateful": 2563, "non-hateful": 1165}
    assert [len({line[key] for line in read_labelled_items(output)}) for key in ("group", "functionality")] == [845, 29]
    assert "CC BY 4.0" in (output / "README.md").read_text()
