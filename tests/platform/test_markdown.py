import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun.markdown import find_image_sources, find_invalid_formulas, render_markdown


@pytest.mark.parametrize(
    ("text", "display"),
    [
        (r"Ranked by $\frac{a_1}{b_1}$.", "inline"),
        (r"Ranked by \(\frac{a_1}{b_1}\).", "inline"),
        (r"Ranked by $$\frac{a_1}{b_1}$$ here.", "block"),
        ("Ranked by\n$$\n1\n- \\frac{a_1}{b_1}\n$$", "block"),
        ("\\[\n\\frac{a_1}{b_1}\n\\]", "block"),
        ("```math\n\\frac{a_1}{b_1}\n```", "block"),
        (r"| x |" + "\n|---|\n" + r"| $\frac{a_1}{b_1}$ |", "inline"),
    ],
)
def test_formula_is_rendered_as_mathml(text, display):
    html = render_markdown(text, {})
    assert f'<math display="{display}">' in html
    assert "<mfrac>" in html
    assert "frac{" not in html


@pytest.mark.parametrize(
    "text",
    ["Prizes of $5 and $10.", "Read $inputDataset/$name.", "`$a$`", "    $a$", r"\$a\$", r"See \[1\] and \[2\]."],
)
def test_prices_variables_and_code_are_not_formulas(text):
    assert "<math" not in render_markdown(text, {})


@pytest.mark.parametrize("formula", [r"\left( x", r"\nosuchcommand", r"\newcommand{\a}{b}\a", "x" * 2001])
def test_invalid_formula_is_shown_as_source(formula):
    assert f"<code>{formula}</code>" in render_markdown(f"${formula}$", {})
    assert find_invalid_formulas(f"${formula}$ and $x$") == [formula]


@pytest.mark.parametrize("text", ["a <!-- note --> b", "a\n\n<!-- first\n\n- note\n-->\n\nb", "a\n<!-- note -->\nb"])
def test_comment_is_hidden(text):
    assert re.sub("<[^>]*>", "", render_markdown(text, {})).split() == ["a", "b"]


def test_only_bare_details_tags_are_html():
    html = render_markdown("<details><summary>A & B</summary>\n\n*x*\n</details>\n\n<details onclick=f>", {})
    assert html.startswith("<details><summary>A &amp; B</summary><p><em>x</em></p>\n</details>")
    assert "&lt;details onclick" in html


def test_comment_in_code_is_shown():
    assert "&lt;!-- note --&gt;" in render_markdown("```xml\n<!-- note -->\n```", {})


def test_figure_path_is_normalised_and_replaced_by_its_url():
    text = "![a](./img/my%20plot.png) <!-- ![b](draft.png) -->"
    assert find_image_sources(text) == ["img/my plot.png"]
    assert 'src="/figure"' in render_markdown(text, {"img/my plot.png": "/figure"})


FRAGMENTS = ["$", "$$", r"\(", r"\)", r"\text{", "}", "<script>", "<img src=x onerror=f()>", "<!--", "-->", "\n", "x"]


@given(st.lists(st.sampled_from([*FRAGMENTS, r"\href{javascript:f()}{x}", r"\style{color:red}{x}"]), max_size=12))
def test_no_markup_becomes_active_content(fragments):
    tags = " ".join(re.findall("<[^>]*>", render_markdown("".join(fragments), {})))
    assert not re.search("script|onerror|style=|href", tags.replace("scriptlevel", ""))
