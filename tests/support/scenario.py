"""The standard test scenario: a task, two teams, and a worker that tests drive through the real services."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from django.utils import timezone

from blindrun.models import Image, Phase, Run, Task, Team, User, Worker
from blindrun.services.images.registration import add_image
from blindrun.services.runs import lifecycle, scoring
from blindrun.services.submissions.creation import submit
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import add_member, create_team
from blindrun.services.workers import leases
from blindrun.services.workers.administration import authenticate_worker, issue_worker_token
from blindrun.storage import blobs
from blindrun_runners.job import ExitStatus
from blindrun_runners.transport.protocol import AttemptReport, WorkerCapabilities
from tests.support import bundles
from tests.support.images import HOST_ARCHITECTURE, build_tar, make_member

WORKER_CAPABILITIES = WorkerCapabilities(resource_classes=[], architecture=HOST_ARCHITECTURE)


@dataclass
class Scenario:
    """A published task with one phase. `owner` and `teammate` are in `team`, and `other_user` is in `other_team`."""

    organiser: User
    owner: User
    teammate: User
    other_user: User
    non_member: User
    task: Task
    phase: Phase
    team: Team
    other_team: Team
    image: Image
    other_image: Image
    worker: Worker
    worker_token: str

    def submit(self, artifact=None, **options):
        return submit(self.owner, self.team, self.phase, artifact or self.image, **{"command": "run", **options})

    def submit_as_other_team(self, **options):
        return submit(self.other_user, self.other_team, self.phase, self.other_image, command="run", **options)

    def update_phase(self, **fields):
        Phase.objects.filter(pk=self.phase.pk).update(**fields)
        self.phase.refresh_from_db()

    def claim_run(self, **capabilities):
        return leases.claim_run(self.worker, WORKER_CAPABILITIES.model_copy(update=capabilities)).assignment

    def report_attempt(self, assignment, *, ending=ExitStatus.FINISHED, error_count=0, output=None, **measurements):
        """Report the end of `assignment`. The default `output` has `error_count` wrong labels in a hidden run."""
        run = Run.objects.get(pk=assignment.run)
        if output is None:
            output = bundles.format_predictions(
                "test" if run.hidden else "smoke", error_count=error_count if run.hidden else 0
            )
        with blobs.create_scratch_directory() as directory:
            (directory / "output.tar").write_bytes(
                build_tar([make_member("predictions.jsonl", output)] if output else [])
            )
            report = AttemptReport(ending=ending, **{"runtime_s": 1.0, **measurements})
            leases.report_exit(self.worker, run.pk, assignment.attempt, report, directory / "output.tar")

    def process_next_run(self, **report_options):
        """Claim, report, score and release the next queued run, and return it."""
        assignment = self.claim_run()
        self.report_attempt(assignment, **report_options)
        scoring.score_run(assignment.run)
        lifecycle.release_due_holds(timezone.now() + timedelta(days=1))
        return Run.objects.get(pk=assignment.run)

    def process_submission(self, **report_options):
        """Process a successful smoke run, then the hidden run with `report_options`. Return the hidden run."""
        self.process_next_run()
        return self.process_next_run(**report_options)


def create_scenario(bundle: Path, archive: Path):
    """Create the users, the task from `bundle`, two teams with the image `archive`, and a worker."""
    organiser = User.objects.create_user("organiser@example.org", can_create_tasks=True)
    owner, teammate, other_user, non_member = (
        User.objects.create_user(f"{role}@example.org") for role in ("owner", "teammate", "other_user", "non_member")
    )
    task = create_task(organiser, bundle, slug="yes-no", published=True, approves_teams=False)[0]
    team, other_team = create_team(owner, task, name="Owners"), create_team(other_user, task, name="Rivals")
    add_member(team, teammate)
    token = issue_worker_token("by-hand")
    images = add_image(owner, team, archive), add_image(other_user, other_team, archive)
    users = organiser, owner, teammate, other_user, non_member
    return Scenario(*users, task, task.phases.get(), team, other_team, *images, authenticate_worker(token), token)
