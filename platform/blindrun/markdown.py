"""Rendering organisers' Markdown as sanitised HTML, with LaTeX formulas as MathML and without HTML comments."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from html import escape
from itertools import pairwise
from urllib.parse import unquote

import nh3
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MAX_FORMULA_LENGTH = 2000

# Each alternative stops at the next opening delimiter, so a text of unclosed delimiters takes linear time.
_COMMENT = r"<!--(?:(?!<!--).)*?-->"
_DOLLAR_DISPLAY = r"\$\$(?P<display>(?:[^$\\]|\\.)+)\$\$"
# As in Pandoc, an inline formula has no space inside its dollar signs. That excludes prices and shell variables.
_INLINE_PATTERN = re.compile(
    rf"{_COMMENT}|{_DOLLAR_DISPLAY}|\$(?!\s)(?P<inline>(?:[^$\\`]|\\.)+)(?<!\s)\$(?!\w)"
    r"|\\\((?P<inline_parentheses>(?:(?!\\\().)+?)\\\)",
    re.DOTALL,
)
# Within a line, \[ is Markdown's escape for a bracket, so it starts a formula only as a block.
_BLOCK_PATTERN = re.compile(
    rf"(?:{_COMMENT}|{_DOLLAR_DISPLAY}|\\\[(?P<display_brackets>(?:(?!\\[\[\]]).)+)\\\])[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
_DETAILS_PATTERN = re.compile(
    r"(?P<start><details>)?[ \t]*(?:<summary>(?P<summary>[^<]*)</summary>)?|(?P<end></details>)"
)
_MACRO_DEFINITION = re.compile(r"\\(def|(re)?new(command|environment))")  # can expand exponentially
_MATHML_TAGS = {
    *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mfrac", "msqrt", "mroot", "mstyle", "mpadded", "mphantom"),
    *("msub", "msup", "msubsup", "munder", "mover", "munderover", "mtable", "mtr", "mtd", "menclose"),
}
_MATHML_ATTRIBUTES = {
    *("display", "displaystyle", "scriptlevel", "mathvariant", "accent", "stretchy", "fence", "form", "width"),
    *("linethickness", "columnalign", "minsize", "maxsize", "lspace", "rspace", "movablelimits", "notation"),
}
_cleaner = nh3.Cleaner(
    tags=nh3.ALLOWED_TAGS | _MATHML_TAGS,
    attributes=nh3.ALLOWED_ATTRIBUTES | dict.fromkeys(_MATHML_TAGS, _MATHML_ATTRIBUTES),
)


def render_markdown(text: str, figure_urls: Mapping[str, str]) -> str:
    """Return `text` as HTML. `figure_urls` maps the paths of a bundle's figures to their URLs."""
    return _render_cached(text, tuple(figure_urls.items()))


def find_image_sources(text: str) -> list[str]:
    """Return the distinct sources of the images in `text`, with relative paths normalised."""
    return list(dict.fromkeys(_get_source(token) for token in _iterate(_parser.parse(text)) if token.type == "image"))


@lru_cache(maxsize=256)
def extract_summary(text: str) -> str:
    """Return the first top-level paragraph of `text` that has words, as plain text. `text` may be a page's prefix."""
    # The prefix can end inside a comment, which the page does not show.
    if (comment_start := text.rfind("<!--")) > text.rfind("-->"):
        text = text[:comment_start]
    for opening, inline in pairwise(_parser.parse(text)):
        if opening.type == "paragraph_open" and opening.level == 0:
            parts = (
                " " if token.type.endswith("break") else token.content
                for token in inline.children or ()
                if token.type != "image"
            )
            if words := "".join(parts).split():
                return " ".join(words)
    return ""


def find_invalid_formulas(text: str) -> list[str]:
    """Return the formulas in `text` that are shown as source code because they cannot be converted."""
    formulas = (token for token in _iterate(_parser.parse(text)) if _is_formula(token))
    return [token.content.strip() for token in formulas if _convert_formula(token) is None]


@lru_cache(maxsize=32)
def _render_cached(text: str, figure_urls: tuple[tuple[str, str], ...]) -> str:
    tokens, urls = _parser.parse(text), dict(figure_urls)
    for token in _iterate(tokens):
        if token.type == "image" and (url := urls.get(_get_source(token))):
            token.attrSet("src", url)
        elif _is_formula(token):
            token.content = _convert_formula(token) or f"<code>{escape(token.content)}</code>"
            token.type = "html_inline"
    return _cleaner.clean(_parser.renderer.render(tokens, _parser.options, {}))


def _iterate(tokens: list[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        yield from token.children or ()


def _get_source(image: Token) -> str:
    source = unquote(str(image.attrGet("src")))
    return source if "//" in source else posixpath.normpath(source)


def _is_formula(token: Token) -> bool:
    return token.type == "formula" or (token.type == "fence" and token.info.strip() == "math")


def _convert_formula(token: Token) -> str | None:
    if len(token.content) > MAX_FORMULA_LENGTH or _MACRO_DEFINITION.search(token.content):
        return None
    try:
        mathml = convert(token.content, display="inline" if token.info.startswith("inline") else "block")
    except Exception:  # The converter's errors share no base class.
        return None
    return None if "<mi>\\" in mathml else mathml  # It copies an unknown command into an identifier.


def _push_formula(state: StateBlock | StateInline, match: re.Match[str]) -> None:
    """Add a token for the formula that `match` found. A comment, which has no named group, adds none."""
    if match.lastgroup:
        token = state.push("formula", "math", 0)
        token.content, token.info = match[match.lastgroup], match.lastgroup


def _parse_inline(state: StateInline, silent: bool) -> bool:
    if not (match := _INLINE_PATTERN.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        _push_formula(state, match)
    state.pos = match.end()
    return True


def _parse_block(state: StateBlock, start_line: int, end_line: int, silent: bool) -> bool:
    start = state.bMarks[start_line] + state.tShift[start_line]
    if not (match := _BLOCK_PATTERN.match(state.src, start, state.eMarks[end_line - 1])):
        return False
    if not silent:
        _push_formula(state, match)
        state.line = start_line + match[0].count("\n") + 1
    return True


def _parse_details(state: StateBlock, start_line: int, _end_line: int, silent: bool) -> bool:
    """Parse a line that has only the tags of a folded section. No other HTML is interpreted."""
    line = state.src[state.bMarks[start_line] + state.tShift[start_line] : state.eMarks[start_line]].strip()
    if not line or not (match := _DETAILS_PATTERN.fullmatch(line)):
        return False
    if not silent:
        summary = f"<summary>{escape(match['summary'])}</summary>" if match["summary"] else ""
        state.push("html_block", "", 0).content = f"{match['start'] or ''}{summary}{match['end'] or ''}"
        state.line = start_line + 1
    return True


_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_parser.inline.ruler.before("escape", "formula", _parse_inline)
_parser.block.ruler.before("fence", "details", _parse_details, {"alt": ["paragraph"]})
_parser.block.ruler.before("fence", "formula", _parse_block, {"alt": ["paragraph"]})
