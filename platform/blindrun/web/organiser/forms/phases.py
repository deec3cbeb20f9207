"""Forms for a phase's settings, and for running archived submissions in it."""

import re
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django import forms

from blindrun.models import Phase, Split, Task, User
from blindrun.models.tasks import ANYWHERE_ON_EARTH, SMOKE
from blindrun.services.moderation.archived_runs import MAX_LABEL_CHARACTERS, get_source_phases
from blindrun.services.moderation.teams import MAX_GRANTED_RUNS
from blindrun.services.tasks.phases import MAX_GRACE_MINUTES, parse_local_time
from blindrun.web.forms import capture_form_errors
from blindrun.web.organiser.forms.fields import LocalDateTimeField, ReleaseField, format_local_datetime


@cache
def get_time_zone_choices() -> list[tuple[str, str]]:
    names = sorted(name for name in available_timezones() if re.match(r"(?!Etc/)[A-Z].*/", name))
    regional_choices = [(name, name.replace("_", " ")) for name in names]
    return [(ANYWHERE_ON_EARTH, "Anywhere on Earth (UTC−12)"), ("UTC", "UTC"), *regional_choices]


class SplitField(forms.ModelChoiceField):
    def label_from_instance(self, split: Split) -> str:
        if split.name == SMOKE:
            return f"{split} (public, for practice)"
        return f"{split}" if split.has_hidden_labels else f"{split} (open: visible runs include their logs)"


class PhaseForm(forms.Form):
    """The settings of `phase`, or of a new phase of `task` with the split `split_id` preselected."""

    name = forms.CharField(max_length=80)
    split = SplitField(None, label="Test set", empty_label=None)
    time_zone = forms.ChoiceField(
        label="Time zone", choices=get_time_zone_choices, help_text="Users also see the times in their own time zone."
    )
    opens_at = LocalDateTimeField(label="Opens", help_text="Empty: open as soon as the task is published.")
    closes_at = LocalDateTimeField(label="Deadline", help_text="23:59 includes that whole minute. Empty: no deadline.")
    grace_minutes = forms.IntegerField(
        label="Grace period, in minutes",
        min_value=0,
        max_value=MAX_GRACE_MINUTES,
        help_text="Time after the deadline to finish an upload or fix a failed smoke run.",
    )
    admits_late = forms.BooleanField(label="Accept late submissions, unranked", required=False)
    accepts = forms.ChoiceField(label="Accepts", choices=Phase.Accepts.choices)
    share_inputs = forms.BooleanField(
        label="Let teams download the test set's inputs",
        required=False,
        help_text="Prediction files need this. It applies to every phase on this test set, from when the first opens.",
    )
    quota = forms.IntegerField(label="Runs per team", min_value=0, max_value=MAX_GRANTED_RUNS)
    daily_quota = forms.IntegerField(
        label="Runs per team and day",
        min_value=1,
        max_value=MAX_GRANTED_RUNS,
        required=False,
        help_text="A day begins at 00:00 in the phase's time zone. Empty: no daily limit.",
    )
    quota_per_track = forms.BooleanField(
        label="Count these runs for each track separately",
        required=False,
        help_text="A submission that names no track uses a run of every track. This increases the leak budget.",
    )
    free_failures = forms.IntegerField(
        min_value=0, max_value=MAX_GRANTED_RUNS, help_text="Hidden runs that may fail without using quota."
    )
    fault_refunds = forms.IntegerField(
        min_value=0,
        max_value=MAX_GRANTED_RUNS,
        help_text="Hidden runs of a team that are retried or refunded after a platform or evaluator error.",
    )
    final_runs = forms.IntegerField(min_value=1, max_value=100, help_text="Ranked runs per team, on each track.")
    released = ReleaseField()
    accept_exposure = forms.BooleanField(
        label="Allow one phase to show scores on a test set whose scores another hides",
        required=False,
        help_text="Phases on one test set share its labels, so scores shown in one reveal the scores in the other.",
    )

    def __init__(
        self, data: Any = None, files: Any = None, *, task: Task, phase: Phase | None, split_id: str | None = None
    ) -> None:
        super().__init__(data, files, initial=_get_initial_values(phase, split_id))
        split_field: Any = self.fields["split"]
        splits = split_field.queryset = task.splits.order_by("-id")
        if len(task.spec.tracks) == 1:
            del self.fields["quota_per_track"]
        self.has_runs = phase is not None and phase.has_runs
        if self.has_runs:
            split_field.disabled = True
            split_field.help_text = "It cannot change, because this phase has runs."
        # The checkbox shows the state of the selected split, and site.js updates it when the selection changes.
        shared_ids = [str(split.pk) for split in splits if split.inputs_downloadable or split.name == SMOKE]
        split_ids = [str(split.pk) for split in splits]
        selected_id = str(self.initial.get("split"))
        self.initial["share_inputs"] = (selected_id if selected_id in split_ids else split_ids[0]) in shared_ids
        split_field.widget.attrs |= {"data-checks": "share_inputs", "data-checked-for": " ".join(shared_ids)}

    def clean(self) -> None:
        values = self.cleaned_data
        for name in ("opens_at", "closes_at") if "time_zone" in values else ():
            with capture_form_errors(self, name):
                text = values.get(name)
                values[name] = (
                    parse_local_time(text, values["time_zone"], closing=name == "closes_at") if text else None
                )


def _get_initial_values(phase: Phase | None, split_id: str | None) -> dict[str, object]:
    source = phase or Phase()
    return vars(source) | {
        "split": phase.split_id if phase else split_id,
        "opens_at": format_local_datetime(source.opens_at, source.time_zone),
        "closes_at": format_local_datetime(source.closes_at, source.time_zone),
        "released": phase and ("at_once" if phase.released else "later"),
    }


class RunArchivedForm(forms.Form):
    """Selects the phase, of this task or an earlier edition, whose submissions are run again in `phase`."""

    source: forms.ModelChoiceField[Phase] = forms.ModelChoiceField(None, label="From the phase", empty_label=None)
    only_finals = forms.BooleanField(label="Only its final runs", required=False, initial=True)
    label = forms.CharField(
        label="Name of an earlier edition",
        max_length=MAX_LABEL_CHARACTERS,
        required=False,
        help_text="Shown on its rows, such as its year. By default, its short name.",
    )

    def __init__(self, data: Any = None, files: Any = None, *, phase: Phase, user: User) -> None:
        super().__init__(data, files)
        source_field: Any = self.fields["source"]
        self.source_phases = source_field.queryset = get_source_phases(phase, user)
        source_field.label_from_instance = lambda source: (
            source.name if source.task_id == phase.task_id else f"{source.task.slug}: {source}"
        )
        if phase.task.previous_edition_id is None:
            del self.fields["label"]
