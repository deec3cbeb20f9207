"""The task kinds' modules, which validate a bundle's data and score predictions. `KINDS` declares them."""

from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

from blindrun_tasks.declarations.kinds import KINDS, Kind
from blindrun_tasks.declarations.metrics import Metric

if TYPE_CHECKING:
    from blindrun_tasks.data.results import TrackScore
    from blindrun_tasks.data.truth import TrackTruth, Truth
    from blindrun_tasks.formats.tables import Table
    from blindrun_tasks.spec import TaskSpec, TrackSpec
    from blindrun_tasks.spec.bundle_layout import Bundle

__all__ = ["KINDS", "Kind", "KindModule", "Metric", "TargetModule", "load_kind", "load_scorer", "load_target_kind"]


class KindModule(Protocol):
    """The functions that the module of a task kind defines."""

    def check_data(self, bundle: Bundle, truths: Mapping[str, Truth]) -> list[str]:
        """Raise InputError for inputs or training data that disagree with `truths` or leak them. Return warnings."""

    def check_format(self, spec: TaskSpec, predictions: Path, track: str | None) -> None:
        """Raise InputError for an error in a plain file or a directory that does not depend on the truth."""

    def score_predictions(self, truth: Truth, predictions: Path, track: str | None) -> list[TrackScore]:
        """Score `predictions`, a plain file or a directory, on each track that it covers, or on `track` alone."""


class TargetModule(KindModule, Protocol):
    """The further functions of a kind whose target is not a class."""

    def parse_targets(
        self, table: Table, column_keys: Sequence[str], *, labels: Sequence[str] = (), positive: str | None = None
    ) -> list[Any]:
        """Return the JSON value of the target's field for each row of `table`. Raise InputError for an invalid row.

        `column_keys` has one column with whole targets (read it with `allows_lists`), or a column for each label or
        annotator, which `table.header_names` names. With `labels`, any other label is an error. Without them, each
        label keeps its first spelling. Rows with equal cells share one value, so copy a value before changing it.
        """

    def read_targets(self, table: Table, track: TrackSpec) -> Any:
        """Return `TrackTruth.targets` from the target's field in `table`."""

    def parse_predictions(self, table: Table, column_keys: Sequence[str], track: TrackSpec) -> list[Any]:
        """Return what `parse_targets` does, under the stricter rules for predictions."""

    def score_track(self, truth: TrackTruth, predictions: Sequence[Any]) -> TrackScore:
        """Score `predictions`, which are JSON values in the order of the items of `truth`."""


def load_kind(name: str) -> KindModule:
    """Import and return the module of the kind `name`."""
    return cast(KindModule, import_module(f"{__name__}.{name}"))


def load_target_kind(name: str) -> TargetModule:
    """Import and return the module of the kind `name`, whose target is not a class."""
    return cast(TargetModule, load_kind(name))


def load_scorer(spec: TaskSpec) -> KindModule:
    """Return the module that reads and scores predictions for all tracks of `spec`, whose kinds may differ."""
    names = [track.kind for track in spec.tracks if not track.kind_declaration.target.is_class]
    return load_kind((names or spec.kinds)[0])
