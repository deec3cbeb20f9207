"""Hidden runs that failed because of a platform or evaluator error, which an organiser can rerun or refund."""

from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery, Sum

from blindrun.models import FailureCause, QuotaEntry, Run, RunState
from blindrun.models.runs import FAULT_CAUSES


def get_faulted_runs(task_id: int) -> QuerySet[Run]:
    """Return the hidden runs that failed with one of FAULT_CAUSES, or whose parent did, and were not rerun."""
    later_runs = Run.objects.filter(submission=OuterRef("submission"), phase=OuterRef("phase"), pk__gt=OuterRef("pk"))
    failed_runs = Run.objects.filter(task=task_id, state=RunState.FAILED, hidden=True, team__disqualification="")
    failed_runs = failed_runs.exclude(phase__published=True, submission__late=False)  # its final runs are fixed
    is_faulted = Q(cause__in=FAULT_CAUSES) | Q(cause=FailureCause.PARENT_FAILED, parent__cause__in=FAULT_CAUSES)
    return failed_runs.filter(
        is_faulted,
        ~Exists(later_runs),
        submission__disqualification=None,
        submission__archived=False,
        submission__files_deleted=False,
    )


def get_unrefunded_runs(task_id: int) -> QuerySet[Run]:
    """Return the faulted runs that their teams are still charged for, because no fault refund was left."""
    entries = QuotaEntry.objects.filter(submission=OuterRef("submission"), phase=OuterRef("phase"))
    balance = entries.order_by().values("submission").annotate(total=Sum("amount")).values("total")
    return get_faulted_runs(task_id).alias(balance=Subquery(balance)).filter(balance__lt=0)
