"""Tasks, with their tracks, splits, phases and evaluators."""

import hashlib
from datetime import datetime
from functools import cached_property
from zoneinfo import ZoneInfo

from django.core.validators import MinValueValidator
from django.db import models
from django.urls import reverse

from blindrun.core.keys import generate_key
from blindrun.models.base import ImmutableModel, create_digest_field
from blindrun_tasks.spec import BaselineSpec, TaskSpec

SMOKE = "smoke"
ANYWHERE_ON_EARTH = "Etc/GMT+12"
MAX_DATA_NOTICE_CHARACTERS = 50_000


class Evaluator(ImmutableModel):
    """A scoring program that an organiser provides."""

    convention = models.CharField(max_length=12)
    image = create_digest_field()
    # For an evaluator that is code, `image` is a manifest, `parts` are the stored config and layers, and `build_key`
    # identifies the runtime and the requirements that they were built from.
    parts = models.JSONField(default=list, blank=True)
    build_key = models.TextField(blank=True)
    architecture = models.CharField(max_length=20)
    program = create_digest_field(blank=True)
    command = models.TextField(blank=True)

    @property
    def dependency_layer(self) -> str | None:
        """The last layer of code with requirements. It has no package if the runtime satisfies them all."""
        return self.parts[-1] if self.build_key.partition("\n")[2] else None


class Task(models.Model):
    slug = models.SlugField(max_length=60, unique=True)
    title = models.TextField()
    page = models.TextField(blank=True)
    figures = models.JSONField(default=dict, blank=True)  # the digest of each image, by its path in the bundle
    terms = models.TextField(blank=True, max_length=50_000)
    published = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)  # it accepts no registration and no submission
    approves_teams = models.BooleanField(default=True)  # a new team's hidden and training runs wait for approval
    restricts_data = models.BooleanField(default=False)  # an unapproved team cannot download or submit
    shares_evaluator = models.BooleanField(default=False)
    registration_questions = models.JSONField(default=list, blank=True)  # each is a `RegistrationQuestion`
    requires_member_names = models.BooleanField(default=False)
    anonymises_teams = models.BooleanField(default=False)  # in each phase, until its results are published
    alias_key = models.CharField(max_length=16, default=generate_key)  # the secret from which aliases are derived
    contact_email = models.EmailField(blank=True)
    accepts_questions = models.BooleanField(default=True)
    blocked_authors = models.ManyToManyField("User", related_name="+", blank=True)  # they cannot post questions
    public_data = models.BooleanField(default=False)  # the data without hidden labels needs no team or account
    data_licence = models.CharField(max_length=200, blank=True)  # an SPDX expression
    data_notice = models.TextField(blank=True, max_length=MAX_DATA_NOTICE_CHARACTERS)  # attribution and conditions
    spec_data = models.JSONField()
    data_version = models.PositiveIntegerField(default=1)  # the number of the current training data
    evaluator = models.ForeignKey(Evaluator, models.PROTECT, null=True, blank=True, related_name="+")
    former_organisers = models.ManyToManyField("User", related_name="+")  # they have seen the hidden data
    resource_classes = models.ManyToManyField("ResourceClass", related_name="tasks")
    allowed_models = models.JSONField(default=dict, blank=True)  # model name to revision
    organisers = models.ManyToManyField("User", related_name="organised_tasks")
    previous_edition = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="next_editions")
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("task", args=[self.slug])

    def list_earlier_edition_ids(self) -> list[int]:
        """Return the IDs of the editions before this one, nearest first."""
        previous = self.previous_edition
        return [previous.pk, *previous.list_earlier_edition_ids()] if previous else []

    @property
    def terms_digest(self) -> str:
        return hashlib.sha256(" ".join(self.terms.split()).encode()).hexdigest()

    @cached_property
    def spec(self) -> TaskSpec:
        return TaskSpec.model_validate(self.spec_data)

    @property
    def baselines(self) -> dict[str, BaselineSpec]:
        """The bundle's baselines by their names in lower case. A baseline's team has its name, in any case."""
        return {baseline.name.lower(): baseline for baseline in self.spec.baselines}


class Track(models.Model):
    """A separately ranked part of a task. The first of `metrics` is the ranking metric."""

    task = models.ForeignKey(Task, models.CASCADE, related_name="tracks")
    name = models.TextField()
    title = models.TextField()
    metrics = models.JSONField()
    higher_is_better = models.BooleanField()

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="one_track_per_name")]

    def __str__(self) -> str:
        return self.title


class Split(models.Model):
    task = models.ForeignKey(Task, models.CASCADE, related_name="splits")
    name = models.TextField()
    revision = models.ForeignKey("SplitRevision", models.PROTECT, related_name="+")
    superseded_truths = models.JSONField(default=list, blank=True)  # digests of truths replaced in the browser
    was_rescored = models.BooleanField(default=False)  # if not, its leaderboards skip the query for a rescoring
    public_labels = models.BooleanField(default=False)
    retired = models.BooleanField(default=False)
    archived = models.BooleanField(default=False)  # its phases accept no submission
    inputs_downloadable = models.BooleanField(default=False)
    truth_downloadable = models.BooleanField(default=False)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="one_split_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def has_hidden_labels(self) -> bool:
        """Whether the labels are still secret, so that detailed results could leak them."""
        return not (self.public_labels or self.retired)


class SplitRevision(ImmutableModel):
    inputs = create_digest_field()
    train = create_digest_field()
    truth = create_digest_field()


class Phase(models.Model):
    class Accepts(models.TextChoices):
        IMAGES = "image", "code and Docker images"
        PREDICTIONS = "predictions", "prediction files"
        BOTH = "both", "code, images and prediction files"

    task = models.ForeignKey(Task, models.CASCADE, related_name="phases")
    name = models.CharField(max_length=80)
    split = models.ForeignKey(Split, models.PROTECT, related_name="phases")
    opens_at = models.DateTimeField(null=True, blank=True)
    closes_at = models.DateTimeField(null=True, blank=True)
    time_zone = models.CharField(max_length=60, default=ANYWHERE_ON_EARTH)
    grace_minutes = models.PositiveIntegerField(default=120)
    admits_late = models.BooleanField(default=False)
    accepts = models.CharField(max_length=12, choices=Accepts, default=Accepts.IMAGES)
    final_runs = models.PositiveIntegerField(default=1, validators=[MinValueValidator(1)])  # on each track
    quota = models.PositiveIntegerField("runs per team", default=10)
    # Runs per team on one calendar day in `time_zone`. Null for no limit.
    daily_quota = models.PositiveIntegerField(null=True, blank=True, validators=[MinValueValidator(1)])
    quota_per_track = models.BooleanField(default=False)  # `quota` and `daily_quota` apply to each track separately
    free_failures = models.PositiveIntegerField(default=3)
    fault_refunds = models.PositiveIntegerField(default=2)  # per team, for platform and evaluator errors
    released = models.BooleanField(default=False)  # whether it shows live scores
    published = models.BooleanField(default=False)
    # `measure_leaderboards` and `slice_count` at the last publication. Empty if the phase has never been published.
    publication = models.JSONField(default=dict, blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    @property
    def shows_scores(self) -> bool:
        return self.released or self.published

    @property
    def time_zone_label(self) -> str:
        return "Anywhere on Earth" if self.time_zone == ANYWHERE_ON_EARTH else self.time_zone

    @property
    def has_runs(self) -> bool:
        """Whether a run depends on this phase. Precomputed results do not: they follow its split."""
        return self.runs.filter(submission__precomputed=None).exists()

    def measure_leaderboards(self) -> dict[str, int]:
        """Return the largest `row_count` and `item_count` among the leaderboards of this phase."""
        by_track = self.leaderboard_entries.filter(late=False).values_list("track")
        sizes = list(by_track.annotate(row_count=models.Count("pk"), item_count=models.Max("item_count")))
        return {
            "row_count": max((row_count for _, row_count, _ in sizes), default=0),
            "item_count": max((item_count for _, _, item_count in sizes), default=0),
        }

    def is_open(self, timestamp: datetime) -> bool:
        return (self.opens_at is None or self.opens_at <= timestamp) and (
            self.closes_at is None or timestamp <= self.closes_at
        )

    def accepts_kind(self, kind: str) -> bool:
        return self.accepts in (kind if kind == self.Accepts.PREDICTIONS else self.Accepts.IMAGES, self.Accepts.BOTH)

    def format_time(self, timestamp: datetime) -> str:
        """Format `timestamp` in the phase's time zone."""
        local = timestamp.astimezone(ZoneInfo(self.time_zone))
        return f"{local:%Y-%m-%d %H:%M}{f':{local:%S}' if local.second else ''} {self.time_zone_label}"
