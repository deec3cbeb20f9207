import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from blindrun.client.terminal import strip_control_characters


@given(st.text(st.sampled_from("\x1b[]0;m\x07\x9b\r\x08\\a\n") | st.characters()))
def test_only_tab_and_newline_remain_of_control_characters(text):
    stripped = strip_control_characters(text)
    assert {character for character in stripped if unicodedata.category(character) == "Cc"} <= {"\n", "\t"}


def test_escape_sequences_are_removed_completely():
    assert strip_control_characters("\x1b[31mréd\x1b[0m \x1b]0;title\x07[bold]") == "réd [bold]"
