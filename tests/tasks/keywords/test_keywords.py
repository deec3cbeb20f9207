import math
import re

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from blindrun_tasks.errors import InputError
from blindrun_tasks.keywords.files import read_keywords
from blindrun_tasks.keywords.hmrf import compute_hmrf, extract_keywords
from blindrun_tasks.keywords.matching import find_keywords


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)), max_size=20))
def test_hmrf_is_harmonic_mean_of_two_cdfs(counts):
    class_counts, other_counts = np.array([(1, 1), (2, 1), *counts], float).T
    frequencies = class_counts / class_counts.sum(), class_counts / (class_counts + other_counts)
    empirical = stats.hmean([stats.ecdf(values).cdf.evaluate(values) for values in frequencies])
    normal = stats.hmean([stats.norm.cdf(values, values.mean(), values.std()) for values in frequencies])
    assert compute_hmrf(class_counts, class_counts + other_counts) == pytest.approx(empirical)
    assert compute_hmrf(class_counts, class_counts + other_counts, "package") == pytest.approx(normal)


def test_extract_keywords_returns_content_words_and_phrases_of_positive_class():
    positive = ["Those ROTTEN turnips, really! @farmer http://x.y/soil #USER# 42 garden"] * 4
    keywords = extract_keywords([*positive, "a lovely garden", "the garden grows"] * 2, ([True] * 4 + [False] * 2) * 2)
    assert list(keywords.words) == ["rotten", "turnips"]
    assert keywords.language == "english"
    assert keywords.phrases == {"rotten turnips": pytest.approx(math.log2(6))}


def test_extract_keywords_detects_language_for_stop_words():
    keywords = extract_keywords(["los nabos de la huerta", "una huerta con sol"], [True, False])
    assert list(keywords.words) == ["nabos"]
    assert keywords.language == "spanish"


def test_min_class_count_skips_words_missing_from_one_class():
    common = [f"word{letter}" for letter in "abcdefghij"]
    texts = [" ".join(["unique", *common])] * 6 + [" ".join(common)] * 2 + ["rain snow hail"] * 9
    is_positive = [True] * 6 + [False] * 11
    assert next(iter(extract_keywords(texts, is_positive).words)) == "unique"
    assert list(extract_keywords(texts, is_positive, min_class_count=5).words) == common


@pytest.mark.parametrize(
    ("keyword", "matching_texts", "other_texts"),
    [
        ("cat", ["CAT!", "#cat", "cat's", "cats cat"], ["cats", "bobcat", "cat_2"]),
        ("red cat", ["Red\n cat"], ["red, cat", "bored cat"]),
        ("c*t", ["a c*t"], ["cct", "t"]),
        ("straße", ["STRASSE"], ["straßen"]),
        ("ırk", ["IRK"], ["ırklar"]),
        ("कम", ["कम है"], ["कमी"]),
        ("🐍", ["a🐍b"], ["snake"]),
    ],
)
def test_keywords_match_whole_words_in_any_case(keyword, matching_texts, other_texts):
    assert find_keywords([keyword], matching_texts + other_texts) == {keyword: list(range(len(matching_texts)))}


@given(st.text("abB", min_size=1, max_size=3), st.lists(st.text("aAb .", max_size=8)))
def test_matching_agrees_with_word_boundaries(keyword, texts):
    expected = [index for index, text in enumerate(texts) if re.search(rf"\b{keyword}\b", text, re.IGNORECASE)]
    assert find_keywords([keyword], texts)[keyword] == expected


@pytest.mark.parametrize(
    "text",
    [
        "cat\nred fox\n#owl\n",
        "\ufeff# my list\r\n\r\n Cat \r\nred  fox # two words\r\nCAT\r\n#owl",
        "cat, red fox, #owl",
        "Keywords: cat; red fox;\n#owl",
        "Animals:\n- cat\n- “red fox”\n- #owl",
        "1. cat\n2) red fox\n3. #owl",
        "Keywords\ncat\nred fox\n#owl",
        "word\ncat\nred fox\n#owl",
        "My list;\n;\nid;Keyword\n1;cat\n2;red fox\n3;#owl\n",
        'cat\t0.9\n"red fox"\t0.8\n#owl\t0.7',
        '["cat", "red fox", "#owl"]',
        "['cat', 'red fox', '#owl']",
        '{"keyword": "cat"}\n{"keyword": "red fox"}\n{"keyword": "#owl"}',
    ],
)
def test_read_keywords_accepts_common_list_formats(tmp_path, text):
    (tmp_path / "k").write_bytes(text.encode())
    assert read_keywords(tmp_path / "k") == ["cat", "red fox", "#owl"]


@pytest.mark.parametrize(
    "text", ["keyword\ncat\nkeyword", "keyword,n\ncat,1\nkeyword,n\nkeyword,2", "cat, keyword", None]
)
def test_read_keywords_accepts_value_equal_to_header(tmp_path, text):
    workbook = openpyxl.Workbook()
    for word in ("keyword", "cat", "keyword"):
        workbook.active.append([word])
    (tmp_path / "k").write_text(text) if text else workbook.save(tmp_path / "k")
    assert read_keywords(tmp_path / "k") == ["cat", "keyword"]


def test_read_keywords_reads_workbook_column(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("Keyword", "note"), ("Cat", "a"), (88, "b")]:
        workbook.active.append(row)
    workbook.save(tmp_path / "k")
    assert read_keywords(tmp_path / "k") == ["cat", "88"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# none\n", "no keywords"),
        ("keyword,origin\n", "no keywords"),
        ("Rank;Word;Count", "no keywords"),
        ("cat,pet\nfox,wild", "which column"),
        ("a " * 99, "invalid keywords"),
    ],
)
def test_read_keywords_rejects_empty_ambiguous_or_invalid_file(tmp_path, text, message):
    (tmp_path / "k").write_text(text)
    with pytest.raises(InputError, match=message):
        read_keywords(tmp_path / "k")
