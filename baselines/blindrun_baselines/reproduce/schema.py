"""The schema of an experiment file."""

import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, model_validator

from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.core.normalisation import find_duplicates


def _require_distinct(values: list[Any]) -> list[Any]:
    if repeated := find_duplicates(values):
        raise ValueError(f"it repeats {format_examples(repeated)}")
    return values


type UniqueList[T] = Annotated[
    list[T],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    AfterValidator(_require_distinct),
]
Line = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
Note = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
PublishedScores = Annotated[
    dict[Line, float], BeforeValidator(lambda value: {"mean": value} if isinstance(value, str) else value)
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Dataset(Section):
    bundle: Line | None = None
    source: Line | None = None
    path: Line | None = None
    builds_on: Line | None = Field(None, alias="from")
    options: dict[Line, UniqueList[str]] = {}
    keywords: dict[Line, str] = {}

    @model_validator(mode="after")
    def _check_location(self) -> Self:
        location_keys = {name for name, value in self if value and name not in ("options", "keywords")}
        if location_keys not in ({"bundle"}, {"source", "path"}, {"source", "builds_on"}) or (
            self.bundle and self.options
        ):
            raise ValueError("set either bundle alone, or source with one of path and from")
        if self.keywords and (str(self.source).lower() != "bias" or "method" not in self.keywords):
            raise ValueError("keywords are for the source bias, and need a method")
        return self


class Experiment(Section):
    """One row of the results, after `defaults` and `sweep` are applied."""

    name: Line
    dataset: Line
    system: Line
    options: dict[Line, str] = {}
    seeds: UniqueList[Seed] = Field([0], min_length=1)
    draws: UniqueList[Seed] = Field([0], min_length=1)
    paired: bool = False
    train_size: float | None = Field(None, ge=0)
    apart: UniqueList[Literal["lang", "domain"]] = []
    split: Line = "test"
    track: Line | None = None
    metrics: UniqueList[Line] = []
    slices: UniqueList[Line] = []
    reference: Line | None = None
    mcnemar: bool = False
    published: PublishedScores = {}
    published_difference: PublishedScores = {}
    note: Note = ""
    last: bool = False

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.paired and len(self.seeds) != len(self.draws):
            raise ValueError("paired needs as many seeds as draws")
        if self.train_size and self.train_size >= 1 and (self.train_size % 1 or self.train_size == 1):
            raise ValueError("train_size must be a fraction below 1 or an integer of at least 2; omit it for all texts")
        if self.published_difference and not self.reference:
            raise ValueError("published_difference needs a reference")
        return self

    @property
    def repeats(self) -> list[tuple[int, int]]:
        """Each run's draw and seed."""
        if self.paired:
            return list(zip(self.draws, self.seeds, strict=True))
        return [(draw, seed) for draw in self.draws for seed in self.seeds]


class Sweep(BaseModel):
    """The keys of an experiment's definition that are read before its sweep is expanded."""

    name: Line
    options: dict[Line, str] = {}
    sweep: dict[Line, Annotated[UniqueList[str], Field(min_length=1)]] = {}


class StudyDefinition(Section):
    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w-]{0,99}$")]
    command: Annotated[
        list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)
    ]
    note: Note = ""


class ExperimentFile(Section):
    title: Line | None = None
    note: Note = ""
    datasets: dict[Line, Dataset] = Field(min_length=1)
    defaults: dict[str, Any] = {}
    experiments: list[dict[str, Any]] = []
    studies: list[StudyDefinition] = []

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not self.experiments and not self.studies:
            raise ValueError("it needs experiments or studies")
        return self
