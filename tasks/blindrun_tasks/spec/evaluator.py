"""The `evaluator` section of task.yaml: an organiser's evaluator, and how it gets statistics."""

from operator import not_
from typing import Literal, Self

from pydantic import Field, model_validator

from blindrun_tasks.spec.section import Section, ShortText


class ItemFilesSpec(Section):
    """How items are identified in the files that an evaluator reads."""

    files: ShortText = "*"  # a pattern for the end of a file's path, in which `*` matches within one name
    by: Literal["column", "line", "file"] = "column"
    column: ShortText = "id"  # a name, or a position from 1
    header: bool = False  # implied where a column is identified by its name
    delimiter: str = Field("", max_length=10)


class TruthFilesSpec(ItemFilesSpec):
    group: ShortText | None = None  # the column whose items are left out together

    @model_validator(mode="after")
    def _check_group(self) -> Self:
        if self.group and self.by == "file":
            raise ValueError("group names a column, so it needs `by: column` or `by: line`; got `by: file`")
        return self


class JackknifeSpec(Section):
    truth: TruthFilesSpec
    predictions: ItemFilesSpec

    @model_validator(mode="after")
    def _check_identifiers(self) -> Self:
        if self.truth.by == "file" and self.predictions.by == "line":
            raise ValueError("predictions with `by: line` follow the truth's order, which `by: file` does not have")
        return self


class EvaluatorSpec(Section):
    """The organiser's own evaluator, for the kind `evaluator`."""

    convention: Literal["tira", "codabench"]
    command: str = Field("", max_length=10_000)
    metrics: dict[ShortText, Literal["higher", "lower"]] = Field(min_length=1, max_length=100)
    # These are serialised only if they are set, so that a 0.1.0 client can read a task that uses none.
    per_item: bool = Field(False, exclude_if=not_)  # the evaluator writes per_item.jsonl
    jackknife: JackknifeSpec | None = Field(None, exclude_if=not_)
    models: list[ShortText] = Field([], max_length=100, exclude_if=not_)  # a site stores each as NAME@COMMIT
    runtime: str = Field("", pattern=r"^[a-z0-9_-]{0,40}$", exclude_if=not_)  # for a program without an image
    drop_enclosing_directory: bool = Field(False, exclude_if=not_)

    @model_validator(mode="after")
    def _check_statistics(self) -> Self:
        if self.per_item and self.jackknife:
            raise ValueError("per_item and jackknife exclude each other; remove one")
        return self

    @property
    def has_statistics(self) -> bool:
        return self.per_item or self.jackknife is not None
