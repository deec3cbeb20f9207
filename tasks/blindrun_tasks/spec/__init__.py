"""The schema of task.yaml: a task's labels, tracks, metrics, splits, limits and baselines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Protocol, Self

import yaml
from pydantic import (
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from blindrun_tasks.core.formatting import format_examples, quote_value
from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.core.normalisation import normalise_label
from blindrun_tasks.declarations.kinds import DEFAULT_KIND, KINDS, Kind, get_kind
from blindrun_tasks.declarations.metrics import Metric
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.yaml_files import format_validation_error, read_yaml
from blindrun_tasks.spec.baselines import BaselineSpec as BaselineSpec
from blindrun_tasks.spec.evaluator import EvaluatorSpec
from blindrun_tasks.spec.section import Keyword, Name, Section, ShortText

FORMAT_VERSION = 1
MAX_LABELS = 1000
# These limits apply to new tasks and settings. They are not in the model, which must still load stored tasks.
MAX_SPLITS = 100
MAX_LIMITS = {
    "cpus": 1024,
    "memory_mb": 16 << 20,
    "time_s": 30 * 86_400,
    "output_mb": 1 << 20,
    "output_files": 10_000_000,
    "tmp_mb": 16 << 20,
    "stage_mb": 25_000,
}
RESERVED_FIELDS = ("id", "text", "label", "group", "track", "source_id")
TRANSFORMER_LIMITS = {"memory_mb": 8192, "time_s": 7200}  # for baselines that fine-tune one on a CPU
SMALL_BASELINES = ("constant", "char-ngram", "word-ngram")


class TaskLimits(Section):
    cpus: float = Field(2.0, gt=0)
    memory_mb: int = Field(4096, gt=0)
    time_s: int = Field(1800, gt=0)
    output_mb: int = Field(256, gt=0)
    output_files: int = Field(10_000, gt=0)
    tmp_mb: int = Field(1024, gt=0)
    stage_mb: int = Field(8192, gt=0)

    @property
    def output_bytes(self) -> int:
        return self.output_mb << 20


class SplitSpec(Section):
    public_labels: bool = False


class TrackSpec(Section):
    """A track, which has its own ranking. It inherits each field that it omits from the task.

    In a validated `TaskSpec`, `kind` is always the name of a kind. It is serialised only if it is not the task's.
    """

    name: Name
    title: str = Field("", max_length=200)
    labels: list[ShortText] = Field([], max_length=MAX_LABELS)
    positive: ShortText | None = None
    metrics: list[ShortText] = []
    kind: Keyword = ""
    _has_task_kind: bool = False

    @model_serializer(mode="wrap")
    def _omit_inherited_kind(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        fields: dict[str, Any] = serialise(self)
        if self._has_task_kind or not self.kind:
            fields.pop("kind", None)
        return fields

    @property
    def kind_declaration(self) -> Kind:
        return get_kind(self.kind or DEFAULT_KIND)

    @property
    def declared_metrics(self) -> list[Metric]:
        """The declarations of `metrics`, in their order."""
        return [self.get_metric(name) for name in self.metrics]

    def get_metric(self, name: str) -> Metric:
        """Return the kind's metric `name`. Any other, such as an evaluator's, has the default properties."""
        return next((metric for metric in self.kind_declaration.supported_metrics if metric.name == name), Metric(name))


class _Named(Protocol):
    @property
    def name(self) -> str: ...


def find_track[Track: _Named](tracks: Iterable[Track], name: str | None) -> Track | None:
    """Return the track called `name`, ignoring case and surrounding spaces, or the first track if `name` is None."""
    return next((track for track in tracks if name is None or track.name.casefold() == name.strip().casefold()), None)


class TaskSpec(Section):
    format: int = FORMAT_VERSION
    title: ShortText
    kind: Keyword = DEFAULT_KIND
    labels: list[ShortText] = Field([], max_length=MAX_LABELS)
    positive: ShortText | None = None
    metrics: list[ShortText] = []
    tracks: list[TrackSpec] = Field([], max_length=50)
    slices: list[ShortText] = Field([], max_length=20)
    splits: dict[Name, SplitSpec] = Field(default_factory=lambda: {"smoke": SplitSpec(), "test": SplitSpec()})
    limits: TaskLimits = Field(default_factory=lambda: TaskLimits.model_validate({}))
    baselines: list[BaselineSpec] = Field(
        default_factory=lambda: [BaselineSpec.model_validate(name) for name in SMALL_BASELINES], max_length=100
    )
    models: list[ShortText] = Field([], max_length=100)  # that submissions may mount, as NAME or NAME@REVISION
    id_column: ShortText = "id"
    label_column: ShortText = "label"
    evaluator: EvaluatorSpec | None = None

    @field_validator("splits", mode="before")
    @classmethod
    def _accept_bare_names(cls, splits: Any) -> Any:
        if isinstance(splits, list):
            if any(isinstance(split, dict) for split in splits):
                raise ValueError("a split with settings is a key, not a list item: remove the dashes before the names")
            return {str(name): {} for name in splits}
        return {name: split or {} for name, split in splits.items()} if isinstance(splits, dict) else splits

    @field_validator("baselines")
    @classmethod
    def _deduplicate_baselines(cls, baselines: list[BaselineSpec]) -> list[BaselineSpec]:
        by_name: dict[str, BaselineSpec] = {}
        for baseline in baselines:
            first = by_name.setdefault(baseline.name.casefold(), baseline)
            if (first.system.casefold(), first.options) != (baseline.system.casefold(), baseline.options):
                raise ValueError(f"two are called {quote_value(baseline.name)}; give each a unique name")
        return list(by_name.values())

    @model_validator(mode="after")
    def _resolve_defaults(self) -> Self:
        if self.format != FORMAT_VERSION:
            raise ValueError(f"this Blindrun reads format {FORMAT_VERSION}, not {self.format}; upgrade it")
        self._check_kinds()
        kind = self.kind_declaration
        if kind.has_evaluator != (self.evaluator is not None):
            raise ValueError("kind: evaluator and an evaluator section require each other")
        if self.evaluator and "baselines" not in self.model_fields_set:
            self.baselines = []
        if "smoke" not in self.splits:
            raise ValueError("splits must include smoke, a small split of public data on which teams debug")
        self.splits["smoke"] = SplitSpec(public_labels=True)
        if kind.partition_field and len(self.tracks) > 1:
            raise ValueError(f"a {self.kind} task has one track, and its {kind.partition_field} values are slices")
        if kind.partition_field and (kind.partition_field,) not in self.slice_fields:
            self.slices = [kind.partition_field, *self.slices]
        reserved_fields = dict.fromkeys((*RESERVED_FIELDS, *(get_kind(name).target.field for name in self.kinds)))
        for fields in self.slice_fields:
            if any(not field or "=" in field or field in reserved_fields for field in fields):
                raise ValueError(f"a slice's field has no '=' and is none of {', '.join(reserved_fields)}")
        self.tracks = [
            self._resolve_track(track) for track in self.tracks or [TrackSpec.model_validate({"name": "main"})]
        ]
        if len({track.name.casefold() for track in self.tracks}) < len(self.tracks):
            raise ValueError("two tracks have the same name")
        return self

    def _check_kinds(self) -> None:
        kinds = dict.fromkeys((self.kind, *self.kinds))
        for name in kinds:
            if name not in KINDS:
                raise ValueError(f"kind {quote_value(name)} is not one of {format_examples(KINDS, len(KINDS))}")
        mixable_kinds = [name for name in KINDS if get_kind(name).is_mixable]
        if len(kinds) > 1 and not kinds.keys() <= set(mixable_kinds):
            raise ValueError(
                f"the kinds {format_examples(kinds)} cannot share a task; only {', '.join(mixable_kinds)} can"
            )

    def _get_track_kind(self, track: TrackSpec) -> str:
        return self.kind if track._has_task_kind or not track.kind else track.kind

    def _resolve_track(self, track: TrackSpec) -> TrackSpec:
        """Return `track` with the fields that it inherits filled in. Raise ValueError if they are inconsistent."""
        kind_name = self._get_track_kind(track)
        kind, has_task_kind = get_kind(kind_name), kind_name == self.kind
        # A track of another kind inherits no metrics, and labels only if it needs some.
        labels = track.labels or (self.labels if has_task_kind or kind.target.needs_labels else [])
        labels = labels if kind.target.allows_labels else []
        has_too_few_labels = len(labels) < 2 and kind.target.needs_labels
        if has_too_few_labels or len(set(map(normalise_label, labels))) < len(labels):
            raise ValueError("labels must list two or more labels that differ in more than letter case")
        inherits = (has_task_kind and kind.target.allows_labels and not track.labels) or self.positive in labels
        positive = track.positive or (self.positive if inherits else None)
        if positive is not None and positive not in labels:
            raise ValueError(
                f"positive is {quote_value(positive)}, which is not among the labels {format_examples(labels)}"
            )
        known_metrics = self.known_metrics if self.evaluator else kind.metrics
        inherited_metrics = self.metrics if has_task_kind else []
        defaults = [metric.name for metric in known_metrics if positive or not metric.needs_positive]
        available = defaults + [
            metric.name
            for metric in kind.optional_metrics
            if (positive or not metric.needs_positive) and (len(labels) == 2 or not metric.allows_abstention)
        ]
        names_by_key = {name.casefold(): name for name in available}
        metrics = list(
            dict.fromkeys(
                names_by_key.get(name.casefold(), name) for name in track.metrics or inherited_metrics or defaults
            )
        )
        if unknown := [metric for metric in metrics if metric not in available]:
            hint = "; naming a positive label gives more" if len(defaults) < len(known_metrics) else ""
            if any(metric.allows_abstention and metric.name in unknown for metric in kind.optional_metrics):
                hint = "; the abstention metrics need exactly two labels, one of them named as positive"
            raise ValueError(f"cannot compute {format_examples(unknown)}: the metrics are {', '.join(available)}{hint}")
        title = track.title or track.name
        resolved = TrackSpec(
            name=track.name, title=title, labels=labels, positive=positive, metrics=metrics, kind=kind_name
        )
        resolved._has_task_kind = has_task_kind
        return resolved

    @property
    def kind_declaration(self) -> Kind:
        """The declaration of the task's kind. For a target or a metric, use the track's: it can be another."""
        return get_kind(self.kind)

    @property
    def kinds(self) -> list[str]:
        """The names of the tracks' kinds, without duplicates."""
        return list(dict.fromkeys(map(self._get_track_kind, self.tracks))) or [self.kind]

    @property
    def known_metrics(self) -> tuple[Metric, ...]:
        """The metrics that any track can have. Metrics of one name have the same direction and range in all kinds."""
        if self.evaluator is None:
            metrics = [metric for name in self.kinds for metric in get_kind(name).metrics]
            metrics += [metric for track in self.tracks for metric in track.declared_metrics]
            return tuple({metric.name: metric for metric in metrics}.values())
        return tuple(Metric(name, direction == "higher") for name, direction in self.evaluator.metrics.items())

    @property
    def has_statistics(self) -> bool:
        """Whether scores can have intervals and replicates. The leak budget counts them only then."""
        return self.evaluator is None or self.evaluator.has_statistics

    @property
    def has_jackknife(self) -> bool:
        return self.evaluator is not None and self.evaluator.jackknife is not None

    @property
    def slice_fields(self) -> list[tuple[str, ...]]:
        """Each slicing's fields: `lang,domain` crosses two."""
        return [tuple(field.strip() for field in slicing.split(",")) for slicing in self.slices]

    @property
    def positives(self) -> str | None:
        """The class tracks' positive labels, comma-separated, or None if one is a non-positive label of another."""
        tracks = [track for track in self.tracks if track.kind_declaration.target.is_class]
        labels = list(dict.fromkeys(track.positive for track in tracks if track.positive is not None))
        is_unambiguous = all(label == track.positive for track in tracks for label in labels if label in track.labels)
        return (
            ",".join(labels) if is_unambiguous and labels and (len(labels) == 1 or "," not in "".join(labels)) else None
        )

    def get_track(self, name: str | None, *, option: OptionRef | str | None = None) -> TrackSpec:
        """Return the track called `name`, or the first track if `name` is None. Raise InputError for an unknown name.

        With `option`, the setting through which the user names a track, `name` is required if there are several.
        """
        is_ambiguous = name is None and option is not None and len(self.tracks) > 1
        if not is_ambiguous and (track := find_track(self.tracks, name)):
            return track
        names = format_examples([track.name for track in self.tracks], 50)
        if is_ambiguous:
            raise InputError(t"This task has several tracks. Name one with {option}: {names}.")
        raise InputError(f"There is no track {quote_value(name)}. Choose from {names}.")

    def is_higher_better(self, metric: str) -> bool:
        return {declaration.name: declaration.higher_is_better for declaration in self.known_metrics}[metric]


def parse_spec(fields: object, origin: str = "task.yaml") -> TaskSpec:
    """Validate `fields` as a task specification. Raise InputError with a message that names `origin`."""
    try:
        return TaskSpec.model_validate(fields)
    except ValidationError as error:
        raise InputError(format_validation_error(error, origin)) from None


def check_new_spec(spec: TaskSpec) -> None:
    """Raise InputError if `spec` exceeds a limit that applies to new tasks but not to stored ones."""
    if "\\u0000" in spec.model_dump_json():
        raise InputError("task.yaml holds a NUL character, which a site cannot store. Remove it.")
    if len(spec.splits) > MAX_SPLITS:
        raise InputError(f"task.yaml lists {len(spec.splits):,} splits, and the maximum is {MAX_SPLITS}.")
    for name, value in spec.limits:
        if value > MAX_LIMITS[name]:
            raise InputError(f"task.yaml: limits.{name} may be {MAX_LIMITS[name]:,} at most; got {value:,}.")


def read_spec(path: Path) -> TaskSpec:
    return parse_spec(read_yaml(path))


def format_spec(spec: TaskSpec) -> str:
    """Return `spec` as task.yaml.

    Each setting occurs once, in the task or in its tracks, so that an edit takes effect.
    """
    fields = spec.model_dump(mode="json")
    tracks = fields["tracks"]
    for key in ("labels", "positive", "metrics"):
        is_shared = all(track[key] == tracks[0][key] and "kind" not in track for track in tracks)
        fields[key] = tracks[0][key] if is_shared else None
        for track in tracks if fields[key] is not None else ():
            track[key] = None
    fields["tracks"] = [{key: value for key, value in track.items() if value is not None} for track in tracks]
    if fields["tracks"] == [{"name": "main", "title": "main"}]:
        fields["tracks"] = None
    explicit_fields = {key: value for key, value in fields.items() if value is not None}
    return yaml.safe_dump(explicit_fields, sort_keys=False, allow_unicode=True)
