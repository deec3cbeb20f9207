"""E-mails to a team and to the organisers when a run ends."""

from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from blindrun.access.visibility import get_status_label
from blindrun.models import FailureCause, Run, User
from blindrun.services.mail import queue_mail
from blindrun.services.runs.faults import get_unrefunded_runs

FAULT_MAIL_INTERVAL = timedelta(hours=1)


def notify_team(run: Run) -> None:
    """Mail the status of the ended `run` to its team. It has no score, since an e-mail cannot be withdrawn."""
    if run.by_organiser:
        return
    members = User.objects.filter(memberships__team=run.team_id, mail_when_runs_end=True)
    if recipients := list(members.values_list("email", flat=True)):
        status = get_status_label(run)
        body = f"The {run.kind} run of “{run.submission}” in {run.task} has ended: {status}."
        queue_mail(
            recipients, f"Submission {run.submission_id}: {status}", body, link=run.submission.get_absolute_url()
        )


def notify_organisers(run: Run, *, is_charged: bool) -> None:
    """E-mail the organisers about the error that ended `run`, if they must act. `is_charged` means no refund."""
    if run.cause == FailureCause.EVALUATOR_FAULT:
        subject, link = f"The evaluator of {run.task} failed", run.submission.get_absolute_url()
        body = f"The evaluator failed on a run of the team {run.team}. The run's page has its log."
    elif run.cause == FailureCause.CAP_REACHED or (is_charged and not _has_recent_unrefunded_run(run)):
        subject, link = (
            f"A hidden run in {run.task} needs your decision",
            reverse("organise_runs", args=[run.task.slug]),
        )
        body = f"Run {run.pk} of the team {run.team} ended as “{get_status_label(run)}”."
    else:
        return
    if is_charged:
        body += " The team has no fault refund left. Rerun or refund all such runs on the Runs page."
    queue_mail(run.task.organisers.values_list("email", flat=True), subject, body, link=link)


def _has_recent_unrefunded_run(run: Run) -> bool:
    """Return whether another run of the task has just failed in the same way, so that an outage sends one e-mail."""
    recent = get_unrefunded_runs(run.task_id).filter(ended_at__gt=timezone.now() - FAULT_MAIL_INTERVAL)
    return recent.filter(cause=run.cause).exclude(pk=run.pk).exists()
