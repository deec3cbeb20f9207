"""Converting a competition's pages, which are untrusted HTML or Markdown, to Markdown."""

import re
import warnings
from pathlib import Path

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables.text import open_text

MAX_SOURCE_BYTES = 5 << 20  # embedded images make a page much larger than its text
MAX_TAGS = 20_000
_REMOVED_TAGS = ("script", "style", "head", "iframe", "object", "embed", "svg", "template", "form", "video", "audio")
_LINK_PATTERN = re.compile(r"(https?://|mailto:)[^\s<>()]+", re.IGNORECASE)
_TAG_PATTERN = re.compile(r"</(p|div|span|a|b|i|strong|em|h[1-6]|table|ul|ol|center)>|<(br|img)\b", re.IGNORECASE)
_MARKDOWN_PATTERN = re.compile(r"^(#{1,6} |[-*] |```)", re.MULTILINE)
_IMAGE_PATTERN = re.compile(r"!\[([^\[\]\n]*+)\]\([^()\n]*+\)")


def read_page(path: Path, omissions: list[str]) -> str:
    """Return the page at `path` as Markdown without images, and append what it loses to `omissions`."""
    name = quote_value(path.name)
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"The page {name} is larger than {MAX_SOURCE_BYTES >> 20} MB. Shorten it.")
    with open_text(path) as file:
        text = file.read().replace("\0", "").replace("\r\n", "\n")
    has_tags = bool(_TAG_PATTERN.search(text))
    if path.suffix.lower() in (".html", ".htm") or (has_tags and not _MARKDOWN_PATTERN.search(text)):
        text = _convert_html(text, name, omissions)
    elif has_tags:
        omissions.append(f"the formatting of the HTML tags in {name}, which are shown as text")
    # An image's path would publish that file of the new bundle.
    text, image_count = _IMAGE_PATTERN.subn(r"\1", text)
    if image_count:
        omissions.append(f"the images of {name}")
    return text.strip()


def _convert_html(html: str, name: str, omissions: list[str]) -> str:
    from bs4 import BeautifulSoup, ParserRejectedMarkup
    from markdownify import MarkdownConverter

    if html.count("<") > MAX_TAGS:
        raise InputError(f"The page {name} has more than {MAX_TAGS:,} tags. Shorten it.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about markup that resembles a file name or XML
            document = BeautifulSoup(html, "html.parser")
        removed_names = {tag.extract().name for tag in document.find_all([*_REMOVED_TAGS, "img"])} - {"head", "style"}
        for tag in document.find_all():
            link = str(tag.get("href", "")).strip()
            tag.attrs = {"href": link} if _LINK_PATTERN.fullmatch(link) else {}
        # Underscores stay unescaped, because formulas have them.
        converter = MarkdownConverter(heading_style="atx", escape_underscores=False, table_infer_header=True)
        text = converter.convert_soup(document)
    except RecursionError, ParserRejectedMarkup:
        raise InputError(f"The HTML of the page {name} is malformed or nested too deeply. Simplify it.") from None
    if removed_names:
        omissions.append(f"these elements of {name}: {', '.join(sorted(removed_names))}")
    return re.sub(r"\n{3,}", "\n\n", text)
