"""PAN's author-profiling files: an XML feed for each author, and a truth.txt for each language."""

import re
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from blindrun_tasks.core.formatting import escape_unprintable, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.formats.tables.text import open_text

MAX_FILE_BYTES = 16 << 20
PAN_TRUTH_FILE = "truth.txt"
SEPARATOR = ":::"
LANGUAGE = re.compile(r"[a-z]{2,3}(-[a-z0-9]{2,8})?")
MAX_NAMESPACE_LENGTH = 200
_LONG_NAMESPACE = re.compile(
    rf"""xmlns(?<=\sxmlns)[^\s=]*+\s*+=\s*+(["'])(?:(?!\1)[^<]){{{MAX_NAMESPACE_LENGTH + 1}}}"""
)
_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def is_xml(path: Path) -> bool:
    return path.suffix.lower() == ".xml"


def get_display_name(path: Path) -> str:
    """Return the file name of `path`, prefixed with its directory if that is a language code."""
    return f"{path.parent.name}/{path.name}" if LANGUAGE.fullmatch(path.parent.name) else path.name


def quote_display_name(path: Path) -> str:
    return quote_value(get_display_name(path))


def read_xml(path: Path, errors: str = "strict") -> Element:
    """Parse `path` and return its root element, with tags and attribute names in lower case and without namespaces."""
    text = _read_text(path, errors).lstrip()
    # A namespace, like an attribute's default, is copied for each element.
    if _LONG_NAMESPACE.search(text):
        raise InputError(
            f"{quote_display_name(path)} has a namespace of over {MAX_NAMESPACE_LENGTH} characters. Remove it."
        )
    try:
        root = fromstring(text, forbid_dtd="<!ATTLIST" in text)
    except DefusedXmlException:
        raise InputError(f"{quote_display_name(path)} declares XML entities or defaults. Remove its DOCTYPE.") from None
    except ParseError as error:
        raise InputError(
            f"{quote_display_name(path)} is not well-formed XML ({escape_unprintable(str(error))}). "
            "It needs one outer element, closed tags, and attribute values in quotes."
        ) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
        element.attrib = {name.rpartition("}")[2].lower(): value.strip() for name, value in element.items()}
    return root


def read_feed(path: Path) -> tuple[Element, list[str]]:
    """Return the root element and the posts of the author's feed at `path`."""
    root = read_xml(path)
    documents = list(root.iter("document"))
    if root.tag != "author" or root.find("documents") is None or any(map(len, documents)):
        raise InputError(
            f"{quote_display_name(path)} is not an author's feed. "
            "PAN's format is <author><documents><document>TEXT</document>...</documents></author>."
        )
    return root, [document.text or "" for document in documents]


def format_feed(lang: str, posts: Iterable[str], label: str | None = None) -> str:
    """Return the XML of a feed of `posts`, with the line layout of PAN's files, which some software reads by line."""
    sections = (_INVALID_XML_CHARACTER.sub(" ", post).replace("]]>", "]]]]><![CDATA[>") for post in posts)
    documents = "".join(f"\t\t<document><![CDATA[{section}]]></document>\n" for section in sections)
    class_attribute = "" if label is None else f' class="{label}"'
    return f'<author lang="{lang}"{class_attribute}>\n\t<documents>\n{documents}\t</documents>\n</author>\n'


def read_pan_truth(path: Path) -> Table:
    """Return a table with the `id` and `label` of each line of the truth.txt at `path`."""
    lines = {line_number: line for line_number, line in enumerate(_read_text(path).split("\n"), 1) if line.strip()}
    cells = [[cell.strip() for cell in line.split(SEPARATOR)] for line in lines.values()]
    table = Table(get_display_name(path), {}, list(lines))
    malformed = (index for index, row in enumerate(cells) if len(row) != 2 or not all(row))
    table.reject_rows(malformed, "something other than an id and a label", f"Write each line as ID{SEPARATOR}LABEL.")
    table.columns = {"id": [row[0] for row in cells], "label": [row[1] for row in cells]}
    return table


def _read_text(path: Path, errors: str = "strict") -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{quote_display_name(path)} is larger than {MAX_FILE_BYTES >> 20} MB, the maximum for a PAN file."
        )
    with open_text(path, errors=errors) as file:
        return file.read()
