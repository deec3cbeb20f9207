"""The metadata of a results version: its BibTeX entry, its Zenodo record and the README of its archive."""

import html
import json
import re

from blindrun.core.schemas.results_versions import ResultsDocument

# BibTeX counts every brace, even one after a backslash, so a brace in a user's text becomes a command.
_BIBTEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_"}
    | {
        character: rf"{{\text{name}}}"
        for character, name in {
            "{": "braceleft",
            "}": "braceright",
            "\\": "backslash",
            "~": "asciitilde",
            "^": "asciicircum",
            "<": "less",
            ">": "greater",
            "|": "bar",
        }.items()
    }
    | {'"': "{''}", "@": "{@}"}
)
_README = """# {title}

Version {version}, {date}. By {authors}. Licence: {licence}.

The site says whether this version has been superseded or withdrawn: <{url}>

| file | content |
|---|---|
| results.json | Each track's final runs, with ranks, scores, 95% intervals, and paired tests against first place. |
| results.csv | The same, with one row for each run and track. |
{slices}| citation.bib | The BibTeX entry. |
| .zenodo.json | The metadata for a Zenodo record. |
| SHA256SUMS | The digest of each other file. Check them with `sha256sum -c SHA256SUMS`. |

Runs with equal scores share a rank. `tied_with_first` marks the runs that are not significantly different from first
place, after adjusting for the number of runs; `against_first` tests one pair alone. A run with an `edition` is a system
of an earlier edition, evaluated on this test set, and has no rank. An empty value is undefined or not disclosed.
`image_sha256` identifies the image that was run. In the CSV files, a text that begins like a formula has a leading `'`.

{disclosure}

Created with Blindrun {blindrun}.
"""
_SLICES_ROW = "| slices.csv | Each run's scores on slices of the test set. |\n"
_DISCLOSURE_NOTES = {
    "published": "The test set is still in use. Scores are rounded and intervals are rounded outward, and this archive "
    "has none of its texts, ids or labels, and no predictions.",
    "open": "Scores are unrounded. This archive has no test items and no predictions; `predictions_sha256` identifies "
    "the output that was scored.",
}


def escape_bibtex(text: str) -> str:
    """Return `text` as the literal content of a BibTeX field, on one line."""
    return "".join(filter(str.isprintable, " ".join(text.split()))).translate(_BIBTEX_ESCAPES)


def render_bibtex(document: ResultsDocument, *, publisher: str) -> str:
    fields = {
        "author": " and ".join(map(_format_author, document.authors)),
        "title": f"{{{escape_bibtex(document.title)}}}",  # the inner braces preserve capitals
        "year": str(document.created_at.year),
        "publisher": escape_bibtex(publisher),
        "note": f"Version {document.version}",
        "doi": document.doi,
        "url": document.url,
    }
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@misc{{{document.task}-results-{document.url.split('/')[-2][:6]},\n{lines}}}\n"


def render_zenodo_metadata(document: ResultsDocument) -> str:
    """Return the deposition metadata of Zenodo's API, whose `description` is HTML."""
    run_count = len({row.run for track in document.tracks for row in track.rows})
    metadata = {
        "upload_type": "dataset",
        "title": document.title,
        "creators": [{"name": author} for author in document.authors],
        "description": f"<p>{html.escape(document.title)}. Ranks and scores of the final runs ({run_count}).</p>",
        "publication_date": document.created_at.date().isoformat(),
        "version": str(document.version),
        "access_right": "open",
        "license": document.licence.lower(),
        "keywords": ["shared task", "leaderboard"],
        "related_identifiers": [{"identifier": document.url, "relation": "isIdenticalTo"}],
    } | ({"doi": document.doi} if document.doi else {})
    return json.dumps(metadata, indent=1, ensure_ascii=False) + "\n"


def render_readme(document: ResultsDocument, *, has_slices: bool) -> str:
    return _README.format(
        title=_escape_markdown(document.title),
        version=document.version,
        date=document.created_at.date().isoformat(),
        authors=_escape_markdown("; ".join(document.authors)).removesuffix("."),
        licence=document.licence,
        url=document.url,
        slices=_SLICES_ROW * has_slices,
        disclosure=_DISCLOSURE_NOTES[document.level],
        blindrun=document.blindrun,
    )


def _format_author(name: str) -> str:
    """Return `name` for an author list, in braces if BibTeX would split it or fail to parse it."""
    is_plain = re.fullmatch(r"[^,]+(,[^,]+)?", name) and not re.search(r"\b(and|others)\b", name, re.IGNORECASE)
    return escape_bibtex(name) if is_plain else f"{{{escape_bibtex(name)}}}"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>#|~&$]", r"\\\g<0>", " ".join(text.split()))
