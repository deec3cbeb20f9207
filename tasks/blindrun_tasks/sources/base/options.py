"""The options of all sources. Command-line flags and the site's form fields are generated from these fields."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.errors import InputError


def _declare_option(flag: str, description: str, default: object = None, *, metavar: str | None = None) -> Any:
    return field(default=default, metadata={"flag": flag, "help": description, "metavar": metavar})


def _declare_column_option(flag: str, description: str, default: object = None) -> Any:
    return _declare_option(flag, description, default, metavar="COL")


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `catalogue.prepare`. An option whose default is a tuple is repeatable."""

    text_column: str = _declare_column_option("--text", "The column of texts.", "text")
    label_columns: tuple[str, ...] = _declare_column_option(
        "--label",
        "The column of labels, or a pattern with *. Several are a track each, or one multilabel or soft track.",
        ("label",),
    )
    id_column: str | None = _declare_column_option("--id", "Ids to keep, unless they leak the label.")
    context_columns: tuple[str, ...] = _declare_column_option(
        "--context", "A further column for systems to read, such as the parent comment.", ()
    )
    dataset: str | None = _declare_option(
        "--dataset", "The dataset to read, if the files have several, such as hate.", metavar="NAME"
    )
    train: Path | None = _declare_option(
        "--train", "Data to train on: a table of texts and labels, or a TweetEval dataset."
    )
    dev: Path | None = _declare_option("--dev", "The development set, if it is a separate file.")
    test: Path | None = _declare_option("--test", "The test set, if it is a separate release.")
    truth: Path | None = _declare_option("--truth", "The test set's labels, if they are a separate release.")
    smoke: Path | None = _declare_option(
        "--smoke", "A public sample for smoke runs: a directory or zip with input/ and truth/."
    )
    test_share: float | None = _declare_option(
        "--test-share", "The fraction to hold out: 0.2 if there is no test set; 0 for none yet."
    )
    split_column: str | None = _declare_column_option(
        "--split", "Assigns each row to train, dev or test; by default a column such as split, if there is one."
    )
    threshold: float | None = _declare_option(
        "--threshold", "Label numbers from this value up as 1, and the others as 0."
    )
    kind: tuple[str, ...] = _declare_option(
        "--kind",
        "classification, multilabel, spans, soft or regression; COLUMN=KIND sets it for one track.",
        (),
        metavar="KIND",
    )
    label_map: tuple[str, ...] = _declare_option(
        "--map", "Rename or merge labels; OLD= skips its rows.", (), metavar="OLD=NEW"
    )
    positive: tuple[str, ...] = _declare_option(
        "--positive", "The class of f1, precision and recall.", (), metavar="LABEL"
    )
    group_column: str | None = _declare_column_option("--group", "Rows with the same value stay in the same split.")
    slices: tuple[str, ...] = _declare_column_option("--slice", "Report scores by it; A,B crosses two.", ())
    shots: float = _declare_option("--shots", "Test texts to make public: a fraction, or a count of at least 1.", 0.1)
    domains: str = _declare_option("--domains", "The domains to include, such as Gao,Trac.", "")
    languages: str = _declare_option("--languages", "The languages to include, such as en,de.", "")
    keywords: Path | None = _declare_option("--keywords", "A file of keywords, each of which defines a subgroup.")
    column: str | None = _declare_column_option(
        "--column", "A field whose values are the subgroups, such as target_ident."
    )
    top: int = _declare_option("--top", "The number of keywords to extract from the training data.", 50)
    min_count: int | None = _declare_option(
        "--min-count", "A keyword's minimum count in each class; by default from the test set's size."
    )
    min_class_size: int | None = _declare_option(
        "--min-class-size", "Items of each class that a subgroup needs to count: 10 if any has that many, or 0."
    )
    variant: str = _declare_option("--variant", "Rank keywords as the HMRF 'thesis' or its 'package' does.", "thesis")
    language: str | None = _declare_option("--language", "The language of the stop words; detected by default.")
    posts: int | None = _declare_option("--posts", "The number of posts per author.", metavar="N")
    edges: Path | None = _declare_option("--edges", "The table of edges, if PATH is the table of users.")
    resources: tuple[Path, ...] = _declare_option(
        "--resources", "Public files for train/resources/, such as a lexicon or word vectors.", (), metavar="PATH"
    )
    public_labels: bool = _declare_option(
        "--public-labels", "The test labels are published, so hide no results.", False
    )
    seed: int = _declare_option("--seed", "The random seed for sampling.", 0)
    title: str | None = _declare_option("--title", "The task's title.")
    encoding: str | None = _declare_option("--encoding", "For text that is not Unicode, such as cp1252.")
    sheet: str | None = _declare_option("--sheet", "The worksheet, if several have the columns.")

    @property
    def slice_fields(self) -> list[str]:
        return [name.strip() for slicing in self.slices for name in slicing.split(",")]


def split_option_values(value: str) -> list[str]:
    """Split the value of an option such as `--languages en,de` at commas and spaces."""
    return value.replace(",", " ").split()


def select_values(noun: str, requested: Iterable[str], available: set[str]) -> set[str]:
    """Return the `requested` values of a filter such as --languages, or all `available` ones if none is requested.

    `noun` names one value in the error for a value that is not available.
    """
    selected = set(requested)
    if unknown := sorted(selected - available):
        raise InputError(
            f"The corpus has no {noun} {format_examples(unknown)}. "
            f"Choose from {format_examples(sorted(available), 20)}."
        )
    return selected or available


def select_languages(options: Options, available: set[str]) -> set[str]:
    """Return the languages that --languages selects among the corpus's `available` ones."""
    return select_values("language", split_option_values(options.languages.lower()), available)
