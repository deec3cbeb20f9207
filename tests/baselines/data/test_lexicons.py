import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.data.lexicons import read_lexicon, read_synonyms


def test_lexicon_file_is_selected_by_language(tmp_path):
    (tmp_path / "DE/1.2").mkdir(parents=True)
    (tmp_path / "DE/1.2/hurtlex_DE.tsv").write_text("id\tpos\tlemma\nDE1\tn\tGrob\nDE2\ta\tfies\n")
    (tmp_path / "en.txt").write_text("rude\n")
    (tmp_path / "made.txt").write_text("other\n")
    assert read_lexicon(tmp_path, "de") == {"grob", "fies"}
    assert read_lexicon(tmp_path, "") == read_lexicon(tmp_path / "en.txt", "tr") == {"rude"}
    with pytest.raises(BaselineError, match="no lexicon for 'sq'"):
        read_lexicon(tmp_path, "sq")


def test_synonyms_are_read_from_wordnet_files(tmp_path):
    (tmp_path / "data.adj").write_text(
        "  1 a licence line\n00001740 00 a 03 rude(a) 0 ill_bred 0 Coarse 1 001 ! 00002098 a 0101 | a gloss\n"
    )
    assert read_synonyms(tmp_path)["rude"] == ["Coarse", "ill bred"]


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    st.sampled_from([",", ", ", ";", "\t"]),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
    st.sampled_from(["utf-8-sig", "utf-16"]),
)
def test_synonym_list_accepts_any_separator_line_end_and_encoding(tmp_path_factory, separator, line_end, encoding):
    path = tmp_path_factory.mktemp("synonyms") / "list.csv"
    rows = [["My synonyms"], ["Word", "Synonyms"], ["Rude", "grob", ""], ["rude", "crass"]]
    path.write_bytes(line_end.join(map(separator.join, rows)).encode(encoding))
    assert read_synonyms(path) == {"rude": ["crass", "grob"], "grob": ["Rude"], "crass": ["rude"]}


def test_file_without_synonyms_is_rejected(tmp_path):
    (tmp_path / "words.txt").write_text("one\ntwo\n")
    with pytest.raises(BaselineError, match="has no synonyms"):
        read_synonyms(tmp_path / "words.txt")


def test_json_synonym_file_is_rejected(tmp_path):
    (tmp_path / "words.json").write_text('{"big": ["large", "huge"]}')
    with pytest.raises(BaselineError, match="looks like JSON"):
        read_synonyms(tmp_path / "words.json")
