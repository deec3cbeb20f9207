"""Author profiling in PAN's layout: one model for each language, with an author's posts as one text."""

from collections.abc import Callable
from pathlib import Path
from xml.etree import ElementTree

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import TRAINING_FILES, Example
from blindrun_baselines.systems.base import System
from blindrun_baselines.texts import Text


def is_profiling(directory: Path) -> bool:
    return not any((directory / name).exists() for name in ("items.jsonl", *TRAINING_FILES)) and bool(
        list_languages(directory)
    )


def read_authors(directory: Path) -> list[Example]:
    """Return the labelled authors in one language's `directory`."""
    labels, feed_paths = _read_truth(directory / "truth.txt"), _find_feeds(directory)
    if missing := sorted(labels.keys() - feed_paths.keys()):
        raise BaselineError(f"{directory} has no file for the author {missing[0]!r}, whom truth.txt lists.")
    return [Example(_read_feed(feed_paths[author]), label) for author, label in labels.items()]


def read_feeds(directory: Path) -> list[Text]:
    return list(map(_read_feed, _find_feeds(directory).values()))


def predict_authors(get_model: Callable[[str], System], input_directory: Path, output_directory: Path) -> int:
    """Write a prediction, <lang>/<id>.xml, for each author, and return the author count."""
    predictions = {}
    for lang in list_languages(input_directory):
        feeds = read_feeds(input_directory / lang)
        for author, label in zip((feed.id for feed in feeds), get_model(lang).predict(feeds), strict=True):
            predictions[output_directory / lang / f"{author}.xml"] = ElementTree.Element(
                "author", id=author, lang=lang, type=label
            )
    for path, prediction in predictions.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(ElementTree.tostring(prediction) + b"\n")
    return len(predictions)


def list_languages(directory: Path) -> list[str]:
    return sorted(path.name for path in directory.glob("[!.]*") if _find_feeds(path))


def _find_feeds(directory: Path) -> dict[str, Path]:
    """Return the path of each author's feed in `directory`, by author id."""
    return {path.stem: path for path in sorted(directory.glob("[!.]*.xml"))}


def _read_feed(path: Path) -> Text:
    try:
        posts = tuple(document.text or "" for document in ElementTree.parse(path).iter("document"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BaselineError(f"{path} is not well-formed XML ({error}). Use `blindrun prepare pan21`.") from None
    return Text("\n".join(posts), id=path.stem, lang=path.parent.name, posts=posts)


def _read_truth(path: Path) -> dict[str, str]:
    """Return each author's label, sorted by id so that the order of the lines changes no result."""
    if not path.is_file():
        raise BaselineError(f"{path} is missing. Set --train to a profiling bundle's train/ directory.")
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = sorted([cell.strip() for cell in line.split(":::")] for line in lines if line.strip())
    if not rows or any(len(row) != 2 for row in rows):
        raise BaselineError(f"{path} needs a line ID:::LABEL for each author, in UTF-8, and nothing else.")
    return {row[0]: row[1] for row in rows}
