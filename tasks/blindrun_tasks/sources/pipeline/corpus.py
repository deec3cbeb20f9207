"""A text source's description of its corpus, and the batches of rows that it reads."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from blindrun_tasks.declarations.kinds import DEFAULT_KIND, Target, get_kind
from blindrun_tasks.formats.tables import Table
from blindrun_tasks.sources.base.draft import Track

REMOVED_LABEL_KEY = "removed label"


@dataclass(frozen=True)
class Subtask:
    """One target of each row, with its labels."""

    name: str
    labels: tuple[str, ...] = ()  # if empty, the labels in the data
    positive: str | None = None
    optional: bool = False  # an empty or NULL cell means that the subtask does not apply to the row
    kind: str = ""  # if empty, classification, and cells that look like fractions or lists are rejected
    columns: tuple[str, ...] = ()  # the label columns of the source `table`

    @property
    def target(self) -> Target:
        return get_kind(self.kind or DEFAULT_KIND).target


@dataclass(frozen=True)
class Corpus:
    """The metadata from which `assembly.assemble` builds a task."""

    title: str
    introduction: str  # opens the task's page, and credits the corpus
    questions: Sequence[Subtask]
    tracks: Sequence[Track] = ()  # if empty, one for each subtask
    subset_field: str = ""  # the public field that names each batch's subset
    public_fields: Sequence[str] = ()
    slices: Sequence[str] = ()
    id_column: str = "id"
    label_column: str = "label"
    public_labels: bool = False
    test_only: bool = False  # with public labels, it needs no training data
    kind: str = ""  # of a task with several tracks; by default the first track's


@dataclass
class Batch:
    """Labelled rows. The table's keys are text, id, group, and those from `get_label_key` and `get_field_key`."""

    part: str  # train, dev or test
    table: Table
    subset: str = ""  # a language or a platform


@dataclass(frozen=True)
class CorpusSchema:
    """The accepted names of a corpus's columns."""

    text: tuple[str, ...]
    labels: Mapping[str, tuple[str, ...]]  # by subtask
    id: tuple[str, ...] = ()
    group: str | None = None
    fields: Sequence[str] = ()
    headerless_truth: bool = False
    id_required: bool = False
    keeps_whitespace: bool = False
    requires_full_rows: bool = False
    training_labels: Mapping[str, tuple[str, ...]] | None = None  # replaces `labels` in the training file
    select_extra: Callable[[Sequence[str]], Iterable[str]] | None = None  # selects further columns of the training file


def get_label_key(subtask: str) -> str:
    """Return the key of the label column of `subtask` in a batch's table."""
    return f"label {subtask}"


def get_field_key(name: str) -> str:
    """Return the key of the field `name` in a batch's table."""
    return f"field {name}"


def get_stratum_key(subtask: str) -> str:
    """Return the key of the column of strata in a batch's table, for a `subtask` whose target is not one class."""
    return f"stratum {subtask}"


def mark_removed_labels(table: Table, indices: Sequence[int]) -> None:
    """Record in the column REMOVED_LABEL_KEY of `table` that --map removed a label of the rows at `indices`."""
    if indices:
        marks = table.columns.get(REMOVED_LABEL_KEY) or [""] * len(table.rows)
        for index in indices:
            marks[index] = "1"
        table.columns[REMOVED_LABEL_KEY] = marks
