"""Word lists in a bundle's train/resources/: a lexicon such as HurtLex, and synonyms such as WordNet's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.data.words import fold_case
from blindrun_tasks.formats.tables.text import open_text
from blindrun_tasks.keywords.files import read_keywords

LEXICON_SUFFIXES = (".tsv", ".csv", ".txt", ".xlsx", ".json", ".jsonl")
WORDNET_FILES = ("data.noun", "data.verb", "data.adj", "data.adv")
HEADER = re.compile(r"\W*(word|term|lemma)\W+synonym", re.IGNORECASE)


def find_lexicon_files(path: Path, lang: str) -> list[Path]:
    """Return the lexicon files for `lang` at `path`.

    A single file applies to every language. In a directory, a file's name ends in its language: hurtlex_DE.tsv, de.txt.
    """
    if path.is_file():
        return [path]
    stem_pattern = re.compile(rf"(.*[\W_])?{re.escape(lang or 'en')}", re.IGNORECASE)
    files = (file for file in sorted(path.rglob("[!.]*")) if file.suffix.lower() in LEXICON_SUFFIXES)
    return [file for file in files if stem_pattern.fullmatch(file.stem)]


def read_lexicon(path: Path, lang: str) -> frozenset[str]:
    """Return the case-folded terms of the lexicon for `lang` at `path`, a file or a directory."""
    if not (files := find_lexicon_files(path, lang)):
        raise BaselineError(
            f"{path} has no lexicon for {lang or 'en'!r}. Add one named like hurtlex_{lang or 'en'}.tsv."
        )
    return frozenset(fold_case(term) for file in files for term in read_keywords(file))


def read_synonyms(path: Path) -> dict[str, list[str]]:
    """Return each word's synonyms. `path` is WordNet's directory, or a file with one set of synonyms per line."""
    synonyms: dict[str, set[str]] = defaultdict(set)
    for names in _read_wordnet_synsets(path) if path.is_dir() else _read_listed_synsets(path):
        for key in map(fold_case, filter(None, names)):
            synonyms[key] |= {name for name in names if name and fold_case(name) != key}
    if not any(synonyms.values()):
        raise BaselineError(
            f"{path} has no synonyms. Pass WordNet's directory, or a file with lines such as: big, large, huge."
        )
    return {name: sorted(alternatives) for name, alternatives in synonyms.items() if alternatives}


def _read_listed_synsets(path: Path) -> Iterator[list[str]]:
    with open_text(path) as lines:
        for line in lines:
            if line.lstrip().startswith(("{", "[")):
                raise BaselineError(f"{path} looks like JSON. Write one set of synonyms per line: big, large, huge.")
            if not line.startswith(("#", "sep=")) and not HEADER.match(line):
                yield [name.strip(' \xa0"\r\n') for name in re.split(r"[,;\t|]", line)]


def _read_wordnet_synsets(directory: Path) -> Iterator[list[str]]:
    for path in (file for name in WORDNET_FILES for file in sorted(directory.rglob(name))):
        with open_text(path) as lines:
            for line in lines:
                if synset := re.match(r"\d{8} \d\d \w ([0-9a-f]{2}) (.*)", line):
                    names = synset[2].split()[: 2 * int(synset[1], 16) : 2]
                    yield [re.sub(r"\(\w+\)$", "", name).replace("_", " ") for name in names]
