"""The demo's accounts, tasks and baselines, created through the same services as any user's."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from django.db import transaction

from blindrun.access.visibility import get_status_label
from blindrun.core.home import get_or_create_secret
from blindrun.models import Run, RunState, Task, User
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.baselines.submission import submit_baseline
from blindrun.services.tasks.creation import create_task
from blindrun.storage import blobs
from blindrun_tasks.core.formatting import format_count
from blindrun_tasks.spec import SMALL_BASELINES

ORGANISER_EMAIL, PARTICIPANT_EMAIL = "organiser@example.org", "participant@example.org"
StatusCallback = Callable[[str], None]


@transaction.atomic
def create_accounts(home: Path) -> tuple[User, dict[str, str]]:
    """Create the demo's accounts if they are missing. Return the organiser, and the passwords by e-mail address."""
    passwords = {
        email: get_or_create_secret(home, f"password-{email}", entropy_bytes=12)
        for email in (ORGANISER_EMAIL, PARTICIPANT_EMAIL)
    }
    if not User.objects.filter(email=ORGANISER_EMAIL).exists():
        User.objects.create_superuser(ORGANISER_EMAIL, passwords[ORGANISER_EMAIL])
        User.objects.create_user(PARTICIPANT_EMAIL, passwords[PARTICIPANT_EMAIL])
    return User.objects.get(email=ORGANISER_EMAIL), passwords


def create_tasks(
    organiser: User, bundles: Mapping[str, Callable[[Path], object]], *, on_status: StatusCallback
) -> list[Task]:
    """Return a task for each slug in `bundles`. A missing one is created from the bundle that its function writes."""
    tasks = []
    for slug, write_bundle in bundles.items():
        task = Task.objects.filter(slug=slug).first()
        if task is None:
            with blobs.create_scratch_directory() as directory:
                write_bundle(directory / "bundle")
                task = create_task(
                    organiser, directory / "bundle", slug=slug, released=True, published=True, approves_teams=False
                )[0]
        on_status(f"  {task.title}")
        tasks.append(task)
    return tasks


def run_baselines(
    organiser: User, tasks: list[Task], archive: Path, *, on_status: StatusCallback, on_poll: Callable[[], None]
) -> None:
    """Submit the small baselines of `tasks` with the image `archive`, and poll until their runs have ended."""
    pending_ids = {
        submit_baseline(organiser, phase, baseline, archive).pk
        for task in tasks
        for phase in task.phases.all()
        for baseline in task.spec.baselines
        if baseline.name in SMALL_BASELINES
    }
    while pending_ids:
        runs = Run.objects.filter(submission__in=pending_ids).select_related("submission", "phase__task")
        for run in {run.submission_id: run for run in runs}.values():
            if not run.active:
                pending_ids.remove(run.submission_id)
                on_status(f"  {run.phase.task.slug}, {run.submission}: {_describe_result(run)}")
        on_poll()
        time.sleep(0.2)


def wait_for_precomputed(tasks: list[Task], *, on_status: StatusCallback, on_poll: Callable[[], None]) -> None:
    """Poll until the precomputed results of `tasks` are scored. The site has been scoring them since their creation."""
    runs = Run.objects.filter(task__in=tasks, submission__precomputed__isnull=False)
    while runs.filter(state__in=ACTIVE_STATES).exists():
        on_poll()
        time.sleep(0.2)
    for run in runs.exclude(state=RunState.FINISHED).select_related("submission", "task"):
        on_status(f"  {run.task.slug}, {run.submission}, precomputed: {_describe_result(run)}")
    if row_count := runs.filter(leaderboard_entries__isnull=False).distinct().count():
        on_status(f"  And {format_count(row_count, 'precomputed result')}, scored from the bundles' predictions")


def _describe_result(run: Run) -> str:
    if run.state != RunState.FINISHED:
        return f"{get_status_label(run)}. {run.detail}"
    scores = run.scores.filter(is_current=True, value__isnull=False)
    return ", ".join(f"{score.track.metrics[0]} {score.value:.3f}" for score in scores)
