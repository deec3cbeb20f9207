"""Paginated lists of runs, without scores. Keyset pagination keeps the query time independent of the run count."""

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from blindrun.access.visibility import get_status_label
from blindrun.core.schemas.results import RunList, RunRow
from blindrun.models import Disqualification, FinalSelection, ResourceClass, Run, RunState
from blindrun.models.runs import ACTIVE_STATES
from blindrun.queries.queue_position import get_queue_notice
from blindrun.services.runs.resources import get_served_classes

PAGE_SIZE = 50


def list_runs(runs: QuerySet[Run], *, before: int | str | None = None, size: int = PAGE_SIZE) -> RunList:
    """Return a page of `size` of `runs`, newest first. `before` is the `next_before` of the previous page."""
    if str(before).isdecimal() and len(str(before)) < 19:
        runs = runs.filter(pk__lt=int(str(before)))
    # Select the page's IDs first, so that the joins touch only its rows.
    run_ids = list(runs.order_by("-id").values_list("id", flat=True)[: size + 1])
    can_be_scored = Q(state__in=ACTIVE_STATES) | Q(hidden=True, state=RunState.FINISHED)
    page = Run.objects.filter(pk__in=run_ids[:size]).annotate(
        has_valid_run=Exists(Run.objects.filter(can_be_scored, submission=OuterRef("submission"))),
        is_selected=Exists(
            FinalSelection.objects.filter(submission=OuterRef("submission"), submission__archived=False)
        ),
        selected_tracks=F("submission__final_selection__tracks"),
        disqualified=Exists(Disqualification.objects.filter(submission=OuterRef("submission"))),
    )
    page = page.select_related("submission", "team", "phase").order_by("-id")
    fields = [
        "hidden",
        "state",
        "cause",
        "upload_due_at",
        "awaits_approval",
        "resource_class",
        "team__name",
        "phase__name",
    ]
    served_class_names = get_served_classes(ResourceClass.objects.all())
    rows = [
        RunRow(
            id=run.pk,
            submission=run.submission_id,
            name=str(run.submission),
            team=run.team.name,
            phase=run.phase.name,
            hidden=run.hidden,
            kind=run.kind,
            status=get_status_label(run),
            notice=get_queue_notice(run, served_class_names),
            awaits_approval=run.awaits_approval,
            entered_at=run.submission.entered_at,
            # A selection outlives a failure, so that it applies again if an organiser repeats the run.
            chosen_as_final=run.is_selected and run.has_valid_run and (run.active or run.state == RunState.FINISHED),
            final_tracks=_get_final_tracks(run.submission.track, run.selected_tracks),
            late=run.submission.late,
            disqualified=run.disqualified,
        )
        for run in page.only(
            *fields, *(f"submission__{name}" for name in ("name", "kind", "entered_at", "late", "track"))
        )
    ]
    return RunList(runs=rows, next_before=rows[-1].id if len(run_ids) > size else None)


def _get_final_tracks(declared_track: str, selected_tracks: list[str] | None) -> list[str]:
    """Return the tracks that a final selection is limited to. `selected_tracks` is None without a selection."""
    return [declared_track] if declared_track and selected_tracks is not None else selected_tracks or []
