"""The data model of a bundle before it is written, and the report that `prepare` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from blindrun_tasks.core.normalisation import normalise_text
from blindrun_tasks.spec import TaskSpec, TrackSpec

END_OF_POST = "\0"  # terminates each post in an author's text; XML cannot contain it


@dataclass(slots=True)
class Item:
    """A labelled text, or an author or user with their posts."""

    text: str
    label: str  # a class, or the JSON text of any other target
    group: str = ""
    id: str = ""  # the id in the corpus, if it has one
    fields: Mapping[str, str] = field(default_factory=dict)
    # Set in a task with tracks, where `label` is used only for stratification.
    labels: Mapping[str, str] = field(default_factory=dict)  # by subtask
    subset: str = ""
    stratum: str = ""  # replaces `label` in stratified sampling
    text_key: str = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        self.text_key = normalise_text(self.text)


@dataclass(frozen=True)
class Track:
    """A subtask, evaluated on all items or on one subset. An empty subset name means all."""

    name: str
    subtask: str
    title: str = ""
    training_subset: str = ""
    test_subset: str = ""

    def contains_item(self, item: Item, *, training: bool) -> bool:
        """Return whether `item` is in the track's training subset if `training`, or else in its test subset."""
        return (self.training_subset if training else self.test_subset) in ("", item.subset)

    def get_labels(self, items: Sequence[Item], *, training: bool) -> list[str]:
        """Return the label of each of `items` in this track, or "" for an item that is not in the track."""
        subtask, subset = self.subtask, self.training_subset if training else self.test_subset
        return [item.labels.get(subtask, "") if not subset or item.subset == subset else "" for item in items]


@dataclass
class BundleDraft:
    """The contents of a bundle, as a source passes them to a writer."""

    spec: TaskSpec
    readme: str
    test: list[Item]
    train: list[Item]
    dev: list[Item] = field(default_factory=list)
    shots: list[Item] = field(default_factory=list)
    public_fields: Sequence[str] = ()  # the item fields that hidden inputs include
    context_fields: Sequence[str] = ()  # those of `public_fields` that the truth does not need
    input_paths: Sequence[Path] = ()
    resources: Sequence[Path] = ()
    notices: list[str] = field(default_factory=list)
    tracks: Sequence[Track] = ()  # if there are several
    reading: str = ""  # the text of the test split's reading.yaml
    smoke_pool: list[Item] = field(default_factory=list)  # by default the shots, or else dev, or else train

    def get_labels(self, items: Sequence[Item], track: TrackSpec, *, training: bool) -> list[str]:
        """Return the label of each of `items` in `track`, or "" for an item that is not in the track."""
        if not self.tracks:
            return [item.label for item in items]
        return next(other for other in self.tracks if other.name == track.name).get_labels(items, training=training)

    @property
    def public_parts(self) -> dict[str, list[Item]]:
        return {"train": self.train, "dev": self.dev, "shots": self.shots}


@dataclass(frozen=True)
class PreparationReport:
    """The item counts and warnings of a written bundle."""

    counts: dict[str, dict[str, int]]  # by part ("test", or with tracks "test/en-task1"), then label
    notices: list[str]
    item_counts: dict[str, int] = field(default_factory=dict)  # by part, if an item can have several labels
    unit: str = "items"  # "files" if only an evaluator can read them; `counts` then has directories for labels

    def get_item_count(self, part: str) -> int:
        return self.item_counts.get(part, sum(self.counts[part].values()))
