"""A baseline's section of task.yaml: its system and options, description, citation and published figures."""

import shlex
from typing import Annotated, Any, Self

from pydantic import Field, SerializerFunctionWrapHandler, StringConstraints, model_serializer, model_validator

from blindrun_tasks.spec.section import Name, Section, ShortText

OptionValue = Annotated[str, StringConstraints(max_length=500, pattern=r"^[^\x00-\x1f]*$")]
Paragraph = Annotated[str, StringConstraints(strip_whitespace=True, max_length=3000)]
WebUrl = Annotated[str, StringConstraints(strip_whitespace=True, max_length=500, pattern=r"^https?://[^\s\x00-\x1f]+$")]


class _CompactSection(Section):
    """A section that is serialised without the fields that have their default values."""

    @model_serializer(mode="wrap")
    def _omit_defaults(self, serialise: SerializerFunctionWrapHandler) -> Any:
        fields = type(self).model_fields
        return self._abbreviate({key: value for key, value in serialise(self).items() if value != fields[key].default})

    def _abbreviate(self, fields: dict[str, Any]) -> str | dict[str, Any]:
        """Return the shorthand for the serialised `fields`, if the section has one."""
        return fields


class Citation(_CompactSection):
    """A reference to a method's publication. A bare string is shorthand for `text`."""

    text: Annotated[Paragraph, StringConstraints(min_length=1)]
    url: WebUrl | None = None

    @model_validator(mode="before")
    @classmethod
    def _accept_bare_text(cls, data: Any) -> Any:
        return {"text": data} if isinstance(data, str) else data


class PublishedFigure(_CompactSection):
    """What a publication reports for one system on one metric: for its whole test set, for slices of it, or both."""

    metric: ShortText
    value: float | None = None
    slices: dict[ShortText, float] = Field({}, max_length=100)  # by the slice's name in scores, such as lang=de
    track: Name | None = None  # None is the task's first track
    source: ShortText  # the publication's system and table
    protocol: Paragraph = ""  # how its protocol differs from this task's
    other_data: bool = False  # it was measured on another corpus than this task's

    @model_validator(mode="after")
    def _require_value(self) -> Self:
        if self.value is None and not self.slices:
            raise ValueError("a published figure needs a value, or values in slices")
        return self


class BaselineSpec(_CompactSection):
    """A system of `blindrun-baseline` with its options. A bare name is shorthand for the system of that name.

    `description`, `citation` and `published` are plain text for the baseline's page, and do not affect its runs.
    """

    name: Name
    system: Name
    options: dict[Name, OptionValue] = Field({}, max_length=50)
    resources: Name | None = None  # a resource class of the site, such as one with a GPU
    endpoint: Annotated[str, StringConstraints(pattern=r"^[a-z0-9.-]{1,40}$")] | None = None  # one that the task offers
    description: Paragraph = ""
    citation: Citation | None = None
    published: list[PublishedFigure] = Field([], max_length=50)

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, data: Any) -> Any:
        fields = data if isinstance(data, dict) else {"name": data}
        fields = {key: value for key, value in fields.items() if value is not None}
        return dict.fromkeys(("name", "system"), fields.get("name", fields.get("system"))) | fields

    def _abbreviate(self, fields: dict[str, Any]) -> str | dict[str, Any]:
        return self.name if fields == {"name": self.name, "system": self.name} else fields

    def get_run_options(self, positive: str | None) -> dict[str, str]:
        """Return the `--set` options of this baseline's runs, in a task whose `TaskSpec.positives` is `positive`."""
        return ({"positive": positive} if positive else {}) | dict(sorted(self.options.items()))

    def build_arguments(self, positive: str | None = None) -> list[str]:
        """Return the arguments of `blindrun-baseline` for the system and `get_run_options`.

        Names start with a letter or digit, so none is parsed as a flag.
        """
        settings = (f"{key}={value}" for key, value in self.get_run_options(positive).items())
        return [self.system, *(argument for setting in settings for argument in ("--set", setting))]

    def build_command(self, positive: str | None) -> str:
        """Return the shell command that trains this baseline and predicts in the sandbox."""
        arguments = shlex.join(self.build_arguments(positive))
        paths = ("--train", "$trainDataset", "-i", "$inputDataset", "-o", "$outputDir")
        return " ".join(["blindrun-baseline", arguments, *paths])
