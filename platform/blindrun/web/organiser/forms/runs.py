"""The filter of the organiser's run list."""

from typing import Any

from django import forms
from django.db.models import Q, QuerySet

from blindrun.models import FailureCause, Run, RunState, Task

STATUS_FILTERS = {
    "uploading": Q(state=RunState.QUEUED, upload_due_at__isnull=False),
    "queued": Q(state=RunState.QUEUED, upload_due_at=None),
    "running": Q(state__in=(RunState.RUNNING, RunState.SCORING)),
    **{state.value: Q(state=state) for state in (RunState.FINISHED, RunState.CANCELLED, RunState.FAILED)},
    **{
        str(cause.label): Q(state=RunState.FAILED, cause=cause)
        for cause in FailureCause
        if cause not in (FailureCause.CANCELLED, FailureCause.WORKER_STOPPED)
    },
}


class RunFilterForm(forms.Form):
    team = forms.CharField(required=False, max_length=60, widget=forms.SearchInput({"placeholder": "Any"}))
    phase = forms.ChoiceField(required=False)
    status = forms.ChoiceField(required=False, choices=[("", "Any"), *((label, label) for label in STATUS_FILTERS)])

    def __init__(self, data: Any, task: Task) -> None:
        super().__init__(data)
        self.task = task
        self.fields["phase"].choices = [("", "Any"), *task.phases.values_list("id", "name")]  # type: ignore[attr-defined]

    def filter_runs(self) -> QuerySet[Run]:
        """Return the matching runs, or none if the form is invalid. An exact team name excludes partial matches."""
        if not self.is_valid():
            return self.task.runs.none()
        filters = self.cleaned_data
        runs = self.task.runs.filter(STATUS_FILTERS.get(filters["status"], Q()))
        if name := filters["team"]:
            team_ids = self.task.teams.values_list("id", flat=True)
            matches = team_ids.filter(name__iexact=name) or team_ids.filter(name__icontains=name)
            runs = runs.filter(team__in=list(matches))
        return runs.filter(phase=filters["phase"]) if filters["phase"] else runs
