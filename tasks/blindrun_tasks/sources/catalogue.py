"""The catalogue of sources, and the `prepare` function that the command line and the site share.

A source's module imports numpy, so it is loaded on first use: listing the sources loads none of them.
"""

from dataclasses import dataclass, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef, join_messages
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base.options import Options

if TYPE_CHECKING:
    from blindrun_tasks.sources.base.draft import PreparationReport
    from blindrun_tasks.sources.base.importer import Importer
    from blindrun_tasks.sources.generic.preview import Preview

__all__ = ["SOURCES", "Options", "Source", "download_corpus", "prepare", "preview_table"]


@dataclass(frozen=True)
class Source:
    """A catalogue entry: what a list of sources shows, and where the source's `Importer` is."""

    name: str
    importer_path: str  # "module:name", relative to this package
    title: str
    description: str
    path_help: str = "The corpus, as a directory or a zip."

    @property
    def importer(self) -> Importer:
        """The declared import function. Reading it imports the source's module."""
        return resolve_name(f"{__package__}.{self.importer_path}")

    @property
    def options(self) -> tuple[str, ...]:
        """The names of the `Options` fields that the source accepts."""
        return self.importer.option_names


SOURCES: dict[str, Source] = {
    source.name: source
    for source in (
        Source(
            "table",
            "generic.table:prepare_table",
            "Table",
            "Any table of texts and labels.",
            "A CSV, TSV, JSON, Parquet or xlsx file, or a directory or zip of train, dev and test files.",
        ),
        Source(
            "xhate999",
            "corpora.xhate999:prepare_xhate999",
            "XHate-999",
            "Few-shot detection of abusive language in six languages.",
        ),
        Source(
            "pan21",
            "corpora.pan21:prepare_pan21",
            "PAN 2021 and 2020",
            "Spreader profiling, from PAN's author files.",
            "The training release, as a directory or a zip.",
        ),
        Source(
            "composed",
            "corpora.synthetic_authors:prepare_composed",
            "Composed authors",
            "Spreader profiling, with authors composed from TweetEval's hate tweets.",
            "TweetEval, or its hate set, as a directory or a zip.",
        ),
        Source(
            "network",
            "generic.network:prepare_network",
            "User network",
            "Classify users, given their posts and retweet edges.",
            "A directory or a zip with the tables users and edges, or the table of users.",
        ),
        Source(
            "tweeteval",
            "corpora.tweeteval:prepare_tweeteval",
            "TweetEval",
            "A TweetEval dataset, such as hate or offensive.",
            "A dataset such as datasets/hate, or the whole repository: a directory or a zip.",
        ),
        Source(
            "hatecheck",
            "corpora.hatecheck:prepare_hatecheck",
            "HateCheck",
            "HateCheck's functional tests for hate speech detection.",
        ),
        Source(
            "haspeede2018",
            "corpora.haspeede:prepare_haspeede2018",
            "HaSpeeDe 2018",
            "Italian hate speech on Facebook and Twitter, in four tracks.",
        ),
        Source(
            "haspeede3",
            "corpora.haspeede:prepare_haspeede3",
            "HaSpeeDe 3",
            "Italian hate speech about politics and religion.",
        ),
        Source(
            "hasoc2020",
            "corpora.hasoc:prepare_hasoc2020",
            "HASOC 2020",
            "Two subtasks on offensive tweets in English, German and Hindi.",
        ),
        Source(
            "hateval",
            "corpora.hateval:prepare_hateval",
            "HatEval",
            "Hate, its target and aggression, in English and Spanish.",
        ),
        Source("olid", "corpora.olid:prepare_olid", "OLID", "Offensive tweets, in three nested subtasks."),
        Source("conan", "corpora.conan:prepare_conan", "CONAN", "Classify texts as hate speech or counter-speech."),
        Source(
            "bias",
            "generic.bias:prepare_bias_from_options",
            "Bias evaluation",
            "A binary task, ranked by how evenly systems treat keywords or other subgroups.",
            "A classification task's bundle.",
        ),
        Source(
            "codabench",
            "generic.codabench:prepare_codabench",
            "Codabench competition",
            "A Codabench or CodaLab competition, with its pages, phases and scoring program.",
            "The competition's bundle with competition.yaml, as a zip or a directory.",
        ),
    )
}


def prepare(source: str, path: Path, output: Path, options: Options | None = None) -> PreparationReport:
    """Convert the corpus at `path` with `source`, and write a validated bundle to `output`, a directory or a .zip.

    Raise InputError for unusable input, and for an option that the source does not accept.
    """
    definition, options = _get_source(source), options or Options()
    specified = (option for option in fields(options) if getattr(options, option.name) != option.default)
    if unsupported := [
        OptionRef(option.metadata["flag"].removeprefix("--"))
        for option in specified
        if option.name not in definition.options
    ]:
        raise InputError(t"The source {definition.name} does not accept {join_messages(', ', unsupported)}.")
    return definition.importer(Path(path), Path(output), options)


def download_corpus(source: str, directory: Path, mirror: str | None = None) -> int:
    """Download the openly published corpus of `source` into `directory`, and return the number of new files."""
    from blindrun_tasks.sources.pipeline.download import download_release

    if not (release := _get_source(source).importer.release):
        raise InputError(f"{source} cannot be downloaded. Ask its publishers for a copy.")
    return download_release(release, directory, mirror)


def preview_table(
    path: Path, *, rows: int = 5, encoding: str | None = None, sheet: str | None = None, dataset: str | None = None
) -> Preview:
    """Return a table's column names, its first `rows` rows, and guesses for its text, label and id columns."""
    from blindrun_tasks.sources.generic.preview import read_preview

    return read_preview(Path(path), rows=rows, encoding=encoding, sheet=sheet, dataset=dataset)


def _get_source(name: str) -> Source:
    if name not in SOURCES:
        raise InputError(f"There is no source {quote_value(name)}. Choose from {format_examples(SOURCES, 50)}.")
    return SOURCES[name]
