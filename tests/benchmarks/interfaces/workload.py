"""The files, accounts and tasks that the jobs share. Each is created when a job first asks for it."""

import json
from contextlib import ExitStack
from functools import cached_property

import numpy as np
from django.db import transaction
from django.utils import timezone

from blindrun.models import Image, Membership, Task, User
from blindrun.services.tasks.creation import create_task
from blindrun.storage import blobs
from tests.benchmarks.http_clients import create_http_client
from tests.benchmarks.text_table import write_table
from tests.support.bulk_data import add_bulk_teams
from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import wait_until

ROW_COUNT, TEAM_COUNT, SUBMISSIONS_PER_BULK_TEAM = 25_000, 30, 5
PAGES, API = "/tasks/timed", "/api/tasks/timed"
PREPARE_OPTIONS = "--slice lang --positive hateful"


class Workload(ExitStack):
    """A site at `scale` times the usual size. Leaving the context closes its clients."""

    def __init__(self, site, timer, scale):
        super().__init__()
        self.directory, self.scale, self._site, self._timer = site.directory, scale, site, timer
        self.row_count, self.team_count = round(ROW_COUNT * scale), round(TEAM_COUNT * scale)
        self.organiser_account = User.objects.create_superuser("organiser@example.org")
        self.anonymous, self.organiser = self.create_client(None), self.create_client(self.organiser_account)

    def create_client(self, user):
        return self.enter_context(create_http_client(self._site, user))

    def create_account(self, name):
        """Return a client of a new account, whose address is `name`@example.org."""
        return self.create_client(User.objects.create_user(f"{name}@example.org"))

    @cached_property
    def bundle(self):
        write_table(self.directory / "table.csv", self.row_count)
        self._timer.time_commands(None, f"prepare table table.csv {PREPARE_OPTIONS} -o bundle")
        return self.directory / "bundle"

    @cached_property
    def task(self):
        """The task `timed`, from `bundle`. It accepts predictions."""
        self._timer.time_commands(self.organiser, f"task push {self.bundle.name} --slug timed --publish --release")
        task = Task.objects.get(slug="timed")
        Task.objects.filter(pk=task.pk).update(approves_teams=False)
        task.phases.update(accepts="both")
        task.splits.update(inputs_downloadable=True)
        return task

    @cached_property
    def members(self):
        """A client for each team of `task`."""
        members = [self.create_account(f"member{index}") for index in range(self.team_count)]
        for index, member in enumerate(members):
            member.post(f"/api/tasks/{self.task.slug}/team", json={"name": f"Team {index}"}).raise_for_status()
        return members

    @cached_property
    def scored_phase(self):
        """The phase of `task`, once each team has submitted its own predictions and the site has scored them."""
        for index, member in enumerate(self.members):
            content = self.format_predictions(index)
            member.post(f"{API}/predictions?filename=predictions.csv", content=content).raise_for_status()
        wait_until(self.is_scored, timeout_s=900)
        return self.task.phases.get()

    def is_scored(self):
        return not self.task.runs.exclude(state="finished").exists()

    @cached_property
    def small_bundle(self):
        return write_bundle(self.directory / "small-bundle")

    def create_bulk_task(self, slug):
        """Return a task on `small_bundle` whose teams have finished image runs, and those teams."""
        options = {"released": True, "published": True, "approves_teams": False}
        task = create_task(self.organiser_account, self.small_bundle, slug=slug, **options)[0]
        archive = write_busybox_archive(self.directory / "image.tar")
        image_fields = {"archive": blobs.store_blob(archive), "size": archive.stat().st_size}
        with transaction.atomic():
            teams = add_bulk_teams(
                task.phases.get(), team_count=self.team_count, submissions_per_team=SUBMISSIONS_PER_BULK_TEAM
            )
            Image.objects.filter(team__task=task).update(received_at=timezone.now(), **image_fields)
        return task, teams

    def add_member(self, team, name):
        """Return a client of the new account `name`, which is the submitter and only member of the bulk `team`."""
        user = User.objects.create_user(f"{name}@example.org")
        Membership.objects.create(team=team, user=user, task=team.task, accepted_terms=team.task.terms_digest)
        team.submissions.update(submitted_by=user)
        return self.create_client(user)

    def format_predictions(self, index):
        """Return the CSV predictions of system `index`, whose accuracy differs from the other systems'."""
        rng, (ids, is_positive) = np.random.default_rng(index), self._truth
        scores = is_positive + rng.normal(-0.5, rng.uniform(0.5, 1.5), len(ids))
        rows = (
            f"{item_id},{'hateful' if score > 0 else 'other'},{score:.5f}\n"
            for item_id, score in zip(ids, scores.tolist(), strict=True)
        )
        return "id,label,score\n" + "".join(rows)

    def write_predictions(self, index):
        (path := self.directory / f"{index}.csv").write_text(self.format_predictions(index))
        return path

    @cached_property
    def _truth(self):
        lines = list(map(json.loads, (self.bundle / "splits/test/truth.jsonl").read_text().splitlines()))
        return [line["id"] for line in lines], np.array([line["label"] == "hateful" for line in lines])
