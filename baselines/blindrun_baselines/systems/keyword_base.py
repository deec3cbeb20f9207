"""The base class of the systems that use keywords."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import option
from blindrun_baselines.keywords.extracting import METHODS, Corpus
from blindrun_baselines.systems.base import System
from blindrun_tasks.core.positive_label import resolve_positive_label
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

KEYWORDS_HELP = f"{', '.join(METHODS)}, or a file in `resources`; by default a bias task's keywords, or else hmrf"


@dataclass(kw_only=True)
class KeywordSystem(System):
    keywords: str = option("", KEYWORDS_HELP)
    top: int = option(20, "how many keywords to extract", low=1, high=10_000)
    positive: str = option("", "the label that the keywords indicate, and whose score is written")
    train: str = option("", "a bundle's train/ directory, for its keywords.json; the command uses --train")

    kinds = find_class_kinds(InputLayout.ITEMS)

    def _load_keywords(self, create_corpus: Callable[[], Corpus]) -> list[str]:
        """Return the keywords from the bundle, an extraction method or a file.

        Only extraction calls `create_corpus`.
        """
        from blindrun_tasks.keywords.files import KEYWORDS_FILE, read_keywords

        if not self.keywords and self.train and Path(self.train, KEYWORDS_FILE).is_file():
            return read_keywords(Path(self.train, KEYWORDS_FILE))
        if (method := self.keywords.lower() or "hmrf") in METHODS:
            return list(create_corpus().keywords(method))
        return read_keywords(self.get_resource_path(self.keywords))

    def _get_positive_label(self) -> str:
        """Return the positive label among `classes_`, or raise BaselineError if it is ambiguous."""
        if not (positive := resolve_positive_label(self.classes_, self.positive)):
            raise BaselineError(
                f"Keywords need a positive label; got positive={self.positive!r}. "
                f"Set one of {self.classes_[:20]} with positive=LABEL, "
                "or a label for each track with positive=LABEL,LABEL."
            )
        return positive
