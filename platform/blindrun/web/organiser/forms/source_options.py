"""The form for a source's options, generated from the catalogue."""

from dataclasses import Field
from typing import Any, get_args

from django import forms

from blindrun.models import Preparation
from blindrun.services.tasks.preparation import (
    FILE_OPTIONS,
    OPTIONS,
    get_attached_file,
    get_option_label,
    get_option_names,
    list_input_fields,
)
from blindrun.web.forms import MultilineField
from blindrun_tasks.declarations.kinds import list_table_kinds
from blindrun_tasks.sources.generic.preview import Preview

# The options whose initial value the preview guesses, each with its key in `Preview.guesses`.
_GUESSED_OPTIONS = {"text_column": "text", "label_columns": "label", "id_column": "id"}
_BASIC_OPTIONS = (
    *_GUESSED_OPTIONS,
    "kind",
    "context_columns",
    "title",
    "dev",
    "test",
    "truth",
    "train",
    "edges",
    "test_share",
    "positive",
    "keywords",
    "dataset",
)
_MAX_NUMBER = 10**9


class ListField(MultilineField):
    """A repeatable option, with one value per line."""

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list | tuple) else value

    def clean(self, value: Any) -> list[str]:
        return [line.strip() for line in super().clean(value).splitlines() if line.strip()]


class SourceOptionsForm(forms.Form):
    """The options of the source of `preparation`. With `preview`, column options are choices among its columns."""

    def __init__(
        self, data: Any = None, files: Any = None, *, preparation: Preparation, preview: Preview | None
    ) -> None:
        super().__init__(data, files, auto_id="option_%s")
        self.preview = preview
        self.names = get_option_names(preparation)
        columns = preview.columns if preview else []
        for name in self.names:
            option, label = OPTIONS[name], get_option_label(name)
            self.fields[name] = _build_field(
                option, columns, required=False, label=label, help_text=option.metadata["help"]
            )
            if name in FILE_OPTIONS and (file := get_attached_file(preparation, name)):
                self.fields[name].label = f"{label}, replacing {file.name}"
                self.fields[f"drop_{name}"] = forms.BooleanField(label=f"Remove {file.name}", required=False)
        if preview and "kind" in self.fields:
            self._add_kind_fields()
        if "resources" in self.fields:
            self.fields["resources"].help_text += " A zip is unpacked there."
        if preview:
            self.initial = {name: preview.guesses[role] for name, role in _GUESSED_OPTIONS.items()}
            self.fields["text_column"].required = self.fields["label_columns"].required = True
        if preview and preparation.task:
            slicings = preparation.task.spec.slice_fields
            self.initial["slices"] = [",".join(fields) for fields in slicings if set(fields) <= set(columns)]
            self.initial["context_columns"] = [name for name in list_input_fields(preparation.task) if name in columns]
        if preview is None or preparation.options.get("text_column") in columns:
            self.initial = preparation.options
        else:  # No columns were selected yet, or only while the table was unreadable: keep the guesses.
            self.initial.update(
                (name, value) for name, value in preparation.options.items() if name not in _GUESSED_OPTIONS
            )
        if "column_kinds" in self.fields:
            rules = self.initial.get("kind", [])
            self.initial = dict(self.initial) | {
                "kind": next((rule for rule in rules if "=" not in rule), ""),
                "column_kinds": [rule for rule in rules if "=" in rule],
            }

    def _add_kind_fields(self) -> None:
        """Replace the field of the option `kind` with a choice for all label columns, and a list for single tracks."""
        self.fields["kind"] = forms.ChoiceField(
            choices=[
                ("", "(classification, if each cell is one class)"),
                *((name, name) for name in list_table_kinds()),
            ],
            required=False,
            help_text="What systems predict. multilabel: a set of labels; spans: character offsets; "
            "soft: annotators' shares of each label; regression: a number.",
        )
        self.fields["column_kinds"] = ListField(
            rows=2,
            max_length=10_000,
            required=False,
            help_text="For tracks of different kinds, one per line: severity=regression, or rater*=soft for a track "
            "from several columns.",
        )
        names = list(self.fields)
        self.order_fields([*names[: names.index("kind") + 1], "column_kinds"])

    @property
    def basic_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.removeprefix("drop_") in _BASIC_OPTIONS]

    @property
    def advanced_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.removeprefix("drop_") not in _BASIC_OPTIONS]

    @property
    def has_advanced_values(self) -> bool:
        return any(self.initial.get(field.name) for field in self.advanced_fields)

    def get_options(self) -> dict[str, Any]:
        """Return the options that have a value, without the file options."""
        values = {name: self.cleaned_data.get(name) for name in self.names if name not in FILE_OPTIONS}
        if "column_kinds" in self.fields:
            values["kind"] = list(filter(None, [values["kind"], *self.cleaned_data["column_kinds"]]))
        return {name: value for name, value in values.items() if value not in (None, "", [])}


def _build_field(option: Field[Any], columns: list[str], **arguments: Any) -> forms.Field:
    """Return the form field for the dataclass field `option`. `arguments` go to the field's constructor."""
    value_type = (get_args(option.type) or [option.type])[0]
    is_repeatable, choices = isinstance(option.default, tuple), [(name, name) for name in columns]
    if option.name in FILE_OPTIONS:
        return forms.FileField(**arguments)
    if columns and option.name in ("label_columns", "context_columns"):
        arguments["help_text"] = arguments["help_text"].replace(", or a pattern with *", "")
        return forms.MultipleChoiceField(choices=choices, widget=forms.CheckboxSelectMultiple, **arguments)
    if columns and option.metadata["metavar"] == "COL" and not is_repeatable:
        return forms.ChoiceField(choices=[("", "(none)"), *choices], **arguments)
    arguments["initial"] = option.default
    if is_repeatable:
        arguments["help_text"] += " One per line."
        return ListField(rows=2, max_length=10_000, **arguments)
    if value_type is bool:
        return forms.BooleanField(**arguments)
    if value_type in (int, float):
        field_class = forms.IntegerField if value_type is int else forms.FloatField
        return field_class(min_value=0, max_value=_MAX_NUMBER, **arguments)
    return forms.CharField(max_length=200, **arguments)
