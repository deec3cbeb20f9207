"""Forms for a team's deadline extension, extra runs, limits and disqualification."""

from typing import Any

from django import forms

from blindrun.models import DeadlineExtension, Phase, Team
from blindrun.services.moderation.teams import MAX_GRANTED_RUNS
from blindrun.services.tasks.phases import parse_local_time
from blindrun.services.teams.quota import list_quota_tracks
from blindrun.services.usage.limits import MAX_EXTRA_STORAGE_MB, MAX_EXTRA_WORKER_HOURS
from blindrun.web.forms import MultilineField, capture_form_errors
from blindrun.web.organiser.forms.fields import LocalDateTimeField, format_local_datetime


class PhaseSpecificForm(forms.Form):
    """A form that a page repeats for each phase, with distinct element IDs."""

    def __init__(self, data: Any = None, files: Any = None, *, phase: Phase) -> None:
        super().__init__(data, files, auto_id=f"phase_{phase.pk}_%s")
        self.phase = phase


class DeadlineExtensionForm(PhaseSpecificForm):
    closes_at = LocalDateTimeField(
        label="Extension until", help_text="In the phase's time zone. Submissions until then are ranked."
    )
    admits_late = forms.BooleanField(label="Accept its late submissions, unranked", required=False)

    def __init__(self, data: Any = None, files: Any = None, *, team: Team, phase: Phase) -> None:
        super().__init__(data, files, phase=phase)
        extension = team.deadline_extensions.filter(phase=phase).first() or DeadlineExtension()
        closes_at = format_local_datetime(extension.closes_at, phase.time_zone)
        self.initial = {"closes_at": closes_at, "admits_late": extension.admits_late}

    def clean(self) -> None:
        text = self.cleaned_data.get("closes_at")
        with capture_form_errors(self, "closes_at"):
            self.cleaned_data["closes_at"] = (
                parse_local_time(text, self.phase.time_zone, closing=True) if text else None
            )


class GrantForm(PhaseSpecificForm):
    count = forms.IntegerField(label="Extra runs", min_value=1, max_value=MAX_GRANTED_RUNS)

    def __init__(self, data: Any = None, files: Any = None, *, phase: Phase) -> None:
        super().__init__(data, files, phase=phase)
        if len(tracks := list_quota_tracks(phase)) > 1:
            choices = [("", "Each track"), *((name, name) for name in tracks)]
            self.fields["track"] = forms.ChoiceField(choices=choices, required=False)


class ExtraLimitsForm(forms.Form):
    extra_storage_mb = forms.IntegerField(label="Extra storage, in MB", min_value=0, max_value=MAX_EXTRA_STORAGE_MB)
    extra_worker_hours = forms.IntegerField(
        label="Extra worker time, in hours a day", min_value=0, max_value=MAX_EXTRA_WORKER_HOURS
    )

    def __init__(self, data: Any = None, files: Any = None, *, team: Team) -> None:
        super().__init__(data, files, initial=vars(team))


class DisqualificationForm(forms.Form):
    reason = MultilineField(rows=2, max_length=2000, help_text="The team receives it by e-mail.")
