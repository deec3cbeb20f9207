"""Submissions, their images, final selections, disqualifications and the quota ledger."""

from django.db import models
from django.urls import reverse

from blindrun.models.base import ImmutableModel, create_digest_field
from blindrun.models.code import CodeArchive

CODE_REFERENCE = "code"  # the `reference` of an image that is built from code


class Image(models.Model):
    """A team's Docker image archive, identified by its SHA-256."""

    team = models.ForeignKey("Team", models.CASCADE, related_name="images")
    archive = create_digest_field()
    # For an image that was imported, or built from code, `reference` says from what, `archive` is its manifest, and
    # `parts` are the stored config and layers, in order.
    reference = models.TextField(blank=True)
    parts = models.JSONField(default=list, blank=True)
    size = models.BigIntegerField()
    received_at = models.DateTimeField(null=True, blank=True)
    image_id = models.CharField(max_length=71, blank=True)
    architecture = models.CharField(max_length=20, blank=True)
    has_default_command = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "archive"], name="one_image_per_archive")]

    def __str__(self) -> str:
        return self.archive[:12]

    @property
    def is_ready(self) -> bool:
        """Whether the upload is complete and every layer is verified. Only then is `architecture` set."""
        return bool(self.architecture)

    @property
    def is_from_code(self) -> bool:
        return self.reference == CODE_REFERENCE


class Layer(ImmutableModel):
    """A layer blob stored from a registry, with the digest and size of its uncompressed content."""

    blob = models.CharField(max_length=64, primary_key=True)
    size = models.BigIntegerField()
    diff_id = models.CharField(max_length=71)
    unpacked_bytes = models.BigIntegerField()


class Submission(ImmutableModel):
    class Kind(models.TextChoices):
        IMAGE = "image"
        PREDICTIONS = "predictions"
        TRAINING = "training"

    kind = models.CharField(max_length=12, choices=Kind)
    team = models.ForeignKey("Team", models.CASCADE, related_name="submissions")
    phase = models.ForeignKey("Phase", models.PROTECT, related_name="submissions")
    submitted_by = models.ForeignKey("User", models.SET_NULL, null=True, related_name="+")
    name = models.CharField(max_length=80, blank=True)
    image = models.ForeignKey(Image, models.PROTECT, null=True, blank=True, related_name="submissions")
    command = models.TextField(blank=True)
    predictions = create_digest_field(blank=True)
    predictions_name = models.CharField(max_length=100, blank=True)
    # The name of the only track to score, which rows without a track belong to. If empty, the predictions name theirs.
    track = models.CharField(max_length=100, blank=True)
    resource_class = models.ForeignKey("ResourceClass", models.PROTECT, related_name="+")
    mounted_models = models.JSONField(default=dict, blank=True)  # model name to revision
    endpoint = models.CharField(max_length=40, blank=True)  # the name of a model endpoint
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    # For a bundle's baseline: `BaselineSpec.build_command`, which identifies its system and options. It differs from
    # `command` if the baseline ran in two stages, or is precomputed.
    baseline_command = models.TextField(blank=True)
    precomputed = models.ForeignKey(
        "PrecomputedResult", models.PROTECT, null=True, blank=True, related_name="submissions"
    )
    idempotency_key = models.CharField(max_length=80)
    # The time that is compared with the deadline. A resubmission after a failed smoke run keeps the original time.
    entered_at = models.DateTimeField()
    replaces = models.OneToOneField("self", models.SET_NULL, null=True, blank=True, related_name="replacement")
    # The submission of an earlier edition that this one is a copy of.
    origin = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="copies")
    late = models.BooleanField(default=False)
    files_deleted = models.BooleanField(default=False)  # by its team, to free storage
    archived = models.BooleanField(default=False)  # by an organiser: it is on no leaderboard
    is_moved = models.BooleanField(default=False)  # its own phase was deleted, and `phase` is one that still uses it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "idempotency_key"], name="one_submission_per_key")]

    def __str__(self) -> str:
        return self.name or f"Submission {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("submission", args=[self.pk])

    @property
    def code_archive(self) -> CodeArchive | None:
        """The source files of a code submission, unless they are deleted. Select `image__build__archive` for it."""
        return self.image.build.archive if self.image and hasattr(self.image, "build") else None


class FinalSelection(ImmutableModel):
    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True, related_name="final_selection")
    tracks = models.JSONField(default=list, blank=True)  # track names; empty for every track of the submission


class Disqualification(ImmutableModel):
    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True, related_name="disqualification")
    reason = models.TextField()


class QuotaEntry(ImmutableModel):
    """An entry in the quota ledger. A team's remaining quota is the phase's `quota` plus the sum of its `amount`s."""

    class Kind(models.TextChoices):
        CHARGE = "charge"
        REFUND = "refund"
        FREE_FAILURE = "free_failure"
        FAULT_REFUND = "fault_refund"
        GRANT = "grant"

    team = models.ForeignKey("Team", models.CASCADE, related_name="quota_entries")
    phase = models.ForeignKey("Phase", models.CASCADE, related_name="+")
    submission = models.ForeignKey(Submission, models.SET_NULL, null=True, related_name="quota_entries")
    # The `entered_at` of a deleted submission, which still counts toward the quota of that day.
    deleted_submission_time = models.DateTimeField(null=True, blank=True)
    kind = models.CharField(max_length=12, choices=Kind)
    amount = models.IntegerField()
    track = models.CharField(max_length=100, blank=True)  # if empty, `amount` applies to every track
    charge_index = models.PositiveIntegerField(default=0)  # a submission is charged again for each retried container

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["submission", "charge_index", "amount"], name="charged_and_refunded_once")
        ]
