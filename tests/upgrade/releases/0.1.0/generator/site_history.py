"""Fill a site with records through the business rules of 0.1.0, on a simulated clock."""

import shlex
import subprocess
from datetime import UTC, datetime, timedelta
from string import Template

from blindrun.export.freezing import freeze_results
from blindrun.rules import (
    finals,
    leases,
    oversight,
    people,
    phases,
    publishing,
    resources,
    scoring,
    splits,
    submissions,
    teams,
)
from blindrun.rules.images import add_image
from blindrun.rules.tasks import create_task
from blindrun.rules.ties import refresh_changed_ties
from blindrun.rules.tokens import create_token
from blindrun.rules.workers import authenticate_worker, issue_worker_token, release_leases
from blindrun_runners.protocol import Offer, Report
from django.test import Client
from django.utils import timezone
from synthetic_bundles import write_predictions

from blindrun import blobs
from blindrun.models import Cause, Invitation, ResourceClass, Run, State, User
from blindrun.operations.health import beat
from blindrun_runners.job import Ending
from tests.support.images import entry, tar_bytes

PASSWORD = "fixture password"
ROLES = ("organiser", "alpha", "alpha-member", "beta", "gamma", "waiting", "disqualified", "former-organiser")
DEADLINE = datetime(2025, 3, 1, tzinfo=UTC)
FAR_FUTURE = datetime(2200, 1, 1, tzinfo=UTC)
OFFER = Offer(resource_classes=[], architecture="amd64", cpus=8, memory_mb=16384)


class Clock(datetime):
    """Replaces `datetime` in django.utils.timezone. Each reading is one second and one microsecond after the last."""

    current = datetime(2025, 1, 6, tzinfo=UTC)

    @classmethod
    def now(cls, tz=None):
        cls.current += timedelta(seconds=1, microseconds=1)
        return cls.current


def build_vote_command(word_index):
    return f"/system vote {word_index} $inputDataset/items.jsonl $outputDir/predictions.jsonl"


class SiteHistory:
    def __init__(self, directory):
        """`directory` contains bundles/, predictions/, image.tar and the program `system`."""
        timezone.datetime = Clock
        self.directory = directory
        self.users = {role: User.objects.create_user(f"{role}@example.org", PASSWORD) for role in ROLES[1:]}
        self.organiser = self.users["organiser"] = User.objects.create_superuser("organiser@example.org", PASSWORD)
        self.worker_token = issue_worker_token("lab")
        self.workers = [
            authenticate_worker(self.worker_token),
            authenticate_worker(issue_worker_token("judge", evaluates=True)),
        ]

    def create_task(self, name, **options):
        bundle = self.directory / "bundles" / name
        return create_task(self.organiser, bundle, **{"slug": name, "published": True, **options})[0]

    def create_team(self, role, task, **profile):
        return teams.create_team(self.users[role], task, name=role.title(), accepts_terms=True, **profile)

    def submit_image(self, role, phase, command, **options):
        team = teams.team_of(self.users[role], phase.task)
        image = add_image(self.users[role], team, self.directory / "image.tar")
        return submissions.submit(self.users[role], team, phase, image, command=command, **options)

    def submit_file(self, role, phase, path, **options):
        team, file = teams.team_of(self.users[role], phase.task), submissions.PredictionsFile(path, path.name)
        return submissions.submit(self.users[role], team, phase, file, **options)

    def submit_noisy_truth(self, role, phase, error_rate, **options):
        bundle, path = self.directory / "bundles" / phase.task.slug, self.directory / "upload.jsonl"
        return self.submit_file(role, phase, write_predictions(bundle, phase.split.name, error_rate, path), **options)

    def process_queue(self):
        """Run and score until no run is active."""
        while Run.objects.filter(state__in=[State.QUEUED, State.SCORING]).exists():
            for worker in self.workers:
                if assignment := leases.claim_run(worker, OFFER).assignment:
                    self.run_assignment(worker, assignment)
            for run in Run.objects.filter(state=State.SCORING):
                scoring.score_run(run.pk)

    def run_assignment(self, worker, assignment):
        """Run the image's program as a plain process, so that the generator needs no Docker engine."""
        files = assignment.files
        if worker.evaluates:
            mounts = {"inputDataset": files.truth, "inputRun": files.predictions}
        else:
            mounts = {"inputDataset": files.inputs, "trainDataset": files.train}
        with blobs.scratch() as root:
            paths = {name: root / name for name in (*mounts, "outputDir")}
            paths["outputDir"].mkdir()
            for name in filter(mounts.get, mounts):
                blobs.unzip(mounts[name], paths[name])
            if worker.evaluates:
                paths["inputDataset"] /= "truth"
            argv = shlex.split(Template(assignment.command).substitute(paths))
            process = subprocess.run([self.directory / "system", *argv[1:]], capture_output=True, text=True)
            output = root / "output.tar"
            output.write_bytes(tar_bytes(entry(path.name, path.read_bytes()) for path in paths["outputDir"].iterdir()))
            report = Report(
                ending=Ending.CRASHED if process.returncode else Ending.FINISHED,
                exit_code=process.returncode,
                detail=f"It exited with the code {process.returncode}." if process.returncode else "",
                log=process.stdout,
                runtime_s=assignment.run / 4,
                peak_memory_bytes=assignment.run << 20,
            )
            leases.report_ending(worker, assignment.run, assignment.attempt, report, output)

    def add_votes_task(self):
        """Add a task with a phase in each state, a team of each status and a run with each outcome."""
        organiser, task = self.organiser, self.create_task("votes")
        self.configure_votes_task(task)
        alpha, beta, gamma = self.register_votes_teams(task)
        development, blind, test, sealed, archive = task.phases.all()[:5]

        self.submit_image("alpha", development, build_vote_command(0), name="naïve ☃", resources="large")
        self.submit_image("beta", development, "/system crash", name="crash")
        self.submit_image("beta", development, "/system vote 0 $inputDataset/items.jsonl $outputDir/other.bin")
        self.submit_noisy_truth("beta", development, 0.3)
        self.submit_noisy_truth("disqualified", development, 0.05)
        cancelled = self.submit_image("gamma", development, build_vote_command(1), name="cancelled")
        submissions.cancel_submission(self.users["gamma"], cancelled)
        training_command = "/system vote 0 $trainDataset/train.jsonl $outputDir/model"
        training = self.submit_image("alpha", blind, training_command, name="training", training=True)
        self.submit_image("alpha", blind, build_vote_command(1), name="second stage", parent=training.pk)
        self.process_queue()

        # One run fails on the hidden split, after a platform error in its smoke run.
        self.submit_image("beta", blind, build_vote_command(2), name="timeout")
        worker = self.workers[0]
        assignment = leases.claim_run(worker, OFFER).assignment
        leases.report_fault(worker, assignment.run, assignment.attempt, detail="The disk is full.")
        self.run_assignment(worker, assignment := leases.claim_run(worker, OFFER).assignment)
        scoring.score_run(assignment.run)
        assignment = leases.claim_run(worker, OFFER).assignment
        report = Report(ending=Ending.TIMED_OUT, detail="It ran for more than 60 s.", log="Loading.\n", runtime_s=60)
        leases.report_ending(worker, assignment.run, assignment.attempt, report, None)

        first = self.submit_image("alpha", test, build_vote_command(1), name="chosen, though worse")
        self.submit_noisy_truth("alpha", test, 0.02, name="not chosen")
        second = self.submit_noisy_truth("alpha", test, 0.35, name="also chosen")
        self.submit_noisy_truth("beta", test, 0.2)
        excluded = self.submit_noisy_truth("beta", test, 0.0, name="used the test labels")
        trial = self.submit_image("organiser", test, build_vote_command(2), name="third-vote")
        unblinded = self.submit_noisy_truth("alpha", sealed, 0.2)
        self.submit_noisy_truth("beta", sealed, 0.3)
        self.submit_noisy_truth("beta", archive, 0.25)
        self.process_queue()
        submissions.enter_as_baseline(organiser, trial)
        for submission in (first, second):
            finals.choose_final(self.users["alpha"], submission, final=True)
        oversight.disqualify_submission(organiser, excluded, reason="It used the test labels.")
        oversight.disqualify_team(organiser, task.teams.get(name="Disqualified"), reason="A duplicate account.")
        oversight.unblind_run(organiser, unblinded.runs.get())
        oversight.grant_runs(organiser, alpha, development, count=3)
        oversight.exempt_team(organiser, gamma, test, closes_at=DEADLINE + timedelta(days=2), admits_late=False)
        oversight.exempt_team(organiser, beta, test, closes_at=None, admits_late=True)
        self.process_queue()
        oversight.run_archived(organiser, archive, source=test)
        self.process_queue()

        Clock.current = DEADLINE + timedelta(days=1)
        self.submit_noisy_truth("gamma", test, 0.45, name="in the extension")
        self.submit_noisy_truth("beta", test, 0.1, name="late")
        self.process_queue()

        Clock.current = DEADLINE + timedelta(days=7)
        corrected_truth = write_predictions(
            self.directory / "bundles/votes", "archive", 0.04, self.directory / "truth.jsonl"
        )
        splits.replace_truth(organiser, archive.split, corrected_truth)
        self.process_queue()
        for phase in (test, archive):
            phases.release_scores(organiser, phase)
        splits.close_split(organiser, archive.split)
        splits.share_split(organiser, archive.split, inputs=True, truth=True)
        publishing.announce(organiser, task, title="Results are out", body="See the **leaderboard**.")
        return freeze_results(organiser, test)

    def configure_votes_task(self, task):
        organiser = self.organiser
        publishing.update_task(organiser, task, terms="Use the data for research only.", approves_teams=True)
        publishing.save_page(organiser, task, None, title="Rules", body="One account for each person.")
        people.add_organiser(organiser, task, email="former-organiser@example.org")
        people.remove_organiser(organiser, task, self.users["former-organiser"])
        resources.save_class(organiser, "large", cpus=4, memory_mb=8192)
        resources.offer_resources(organiser, task, classes=list(ResourceClass.objects.all()), models=[])
        ended = {"closes_at": DEADLINE, "accepts": "both", "share_inputs": True}
        settings = {
            "Development": {"released": True, "accepts": "both", "share_inputs": True, "quota": 5},
            "Blind": {"closes_at": FAR_FUTURE, "quota": 4, "free_failures": 1, "zone": "Europe/Madrid"},
            "Test": ended | {"final_runs": 2, "opens_at": datetime(2025, 1, 1, tzinfo=UTC)},
            "Sealed": ended | {"accepts": "predictions", "grace_minutes": 0},
            "Archive": ended | {"admits_late": True},
        }
        for phase in task.phases.all():
            phases.save_phase(organiser, task, phase, **settings[phase.name])
        phases.save_phase(organiser, task, name="Future", split=task.splits.get(name="blind"), opens_at=FAR_FUTURE)

    def register_votes_teams(self, task):
        profile = {"affiliation": "Example Lab", "description": "100% votes.", "paper_url": "https://example.org/paper"}
        ranked = [self.create_team("alpha", task, **profile), *(self.create_team(r, task) for r in ("beta", "gamma"))]
        for team in (*ranked, self.create_team("disqualified", task)):
            oversight.approve_team(self.organiser, team)
        self.create_team("waiting", task)
        self.create_team("organiser", task)
        teams.add_member(ranked[0], self.users["alpha-member"], accepts_terms=True)
        teams.invite(self.users["beta"], ranked[1], email="invited@example.org")
        Invitation.objects.update(expires_at=FAR_FUTURE)
        return ranked

    def add_task_of_kind(self, kind):
        """Add the bundle `kind` with an open, released phase, and submit each of its prediction files."""
        task = self.create_task(kind, released=True)
        phase = phases.save_phase(self.organiser, task, task.phases.get(), accepts="predictions", share_inputs=True)
        paths = sorted((self.directory / "predictions" / kind).glob("*/*"))
        for role, path in zip(("alpha", "beta"), paths, strict=True):
            self.create_team(role, task)
            self.submit_file(role, task.phases.get(pk=phase.pk), path)
        self.process_queue()

    def add_active_runs(self):
        """Leave a running, a queued and a scoring run in a task of their own."""
        task = self.create_task("queue", released=True)
        phases.save_phase(self.organiser, task, task.phases.get(), accepts="both", share_inputs=True)
        phase = task.phases.get()
        for role in ("alpha", "beta", "gamma"):
            self.create_team(role, task)
        self.submit_image("alpha", phase, build_vote_command(0))
        leases.claim_run(self.workers[0], OFFER)
        self.submit_image("beta", phase, build_vote_command(2))
        self.submit_noisy_truth("gamma", phase, 0.25)

    def complete_active_runs(self):
        release_leases(self.workers[0], Cause.WORKER_STOPPED, "The site was upgraded.")
        self.process_queue()

    def create_credentials(self):
        """Return the plaintext credentials, of which the site stores only hashes."""
        client = Client()
        client.force_login(self.users["organiser"])
        session = client.session
        session.set_expiry(FAR_FUTURE)
        session.save()
        refresh_changed_ties()
        beat()  # leaves a pickle in the file cache
        return {
            "password": PASSWORD,
            "tokens": {role: create_token(user, name="laptop") for role, user in self.users.items()},
            "organiser_session": session.session_key,
            "worker_token": self.worker_token,
        }
