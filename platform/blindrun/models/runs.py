"""Runs, their states and failure causes, and workers' attempts to execute them."""

from django.db import models
from django.urls import reverse
from django.utils import timezone

from blindrun.models.base import create_digest_field


class RunState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    SCORING = "scoring"
    FINISHED = "finished"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE_STATES = (RunState.QUEUED, RunState.RUNNING, RunState.SCORING)


class FailureCause(models.TextChoices):
    CRASHED = "crashed", "crashed"
    TIMED_OUT = "timed_out", "timed out"
    OUT_OF_MEMORY = "out_of_memory", "out of memory"
    INVALID_OUTPUT = "invalid_output", "invalid output"
    INVALID_IMAGE = "invalid_image", "invalid image"
    BUILD_FAILED = "build_failed", "build failed"
    PARENT_FAILED = "parent_failed", "parent failed"
    UPLOAD_MISSED = "upload_missed", "upload missed"
    PLATFORM_FAULT = "platform_fault", "platform fault"
    EVALUATOR_FAULT = "evaluator_fault", "evaluator fault"
    CAP_REACHED = "cap_reached", "cap reached"
    WORKER_STOPPED = "worker_stopped", "worker stopped"
    CANCELLED = "cancelled", "cancelled"


FAULT_CAUSES = (FailureCause.PLATFORM_FAULT, FailureCause.EVALUATOR_FAULT, FailureCause.CAP_REACHED)


class Run(models.Model):
    """One execution or scoring of a submission on one split revision."""

    submission = models.ForeignKey("Submission", models.CASCADE, related_name="runs")
    revision = models.ForeignKey("SplitRevision", models.PROTECT, related_name="+")
    # The number of the training data in `revision`. Null if that data was replaced in a draft.
    data_version = models.PositiveIntegerField(null=True, blank=True, default=1)
    hidden = models.BooleanField()
    was_final = models.BooleanField(default=False)  # final in the phase that an organiser copied it from
    final_tracks = models.JSONField(default=list, blank=True)  # the names of the tracks on which it was final there
    was_listed = models.BooleanField(default=False)  # it has been on a live leaderboard, so its link stays public
    scores_revealed = models.BooleanField(default=False)  # its team sees its live scores
    log_revealed = models.BooleanField(default=False)  # its team sees its log and can download its output
    by_organiser = models.BooleanField(default=False)  # if so, it uses no quota and sends no e-mail
    # The run whose output this one reads. This one cannot start while the parent is active.
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    awaits_image = models.BooleanField(default=False)
    awaits_parent = models.BooleanField(default=False)
    awaits_approval = models.BooleanField(default=False)
    upload_due_at = models.DateTimeField(null=True, blank=True)
    state = models.CharField(max_length=10, choices=RunState, default=RunState.QUEUED)
    cause = models.CharField(max_length=16, choices=FailureCause, blank=True)
    detail = models.TextField(blank=True)
    attempt_number = models.PositiveIntegerField(default=0)
    fault_count = models.PositiveIntegerField(default=0)
    predictions = create_digest_field(blank=True)
    truth = create_digest_field(blank=True)
    evaluator_input = create_digest_field(blank=True)
    evaluator_output = create_digest_field(blank=True)
    awaits_evaluator = models.BooleanField(default=False)
    scoring_attempt_count = models.PositiveIntegerField(default=0)
    scoring_due_at = models.DateTimeField(null=True, blank=True)
    queued_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True, blank=True)
    # The origin of the timing grid, and the state change that is deferred to a time on that grid.
    timed_from = models.DateTimeField(null=True, blank=True)
    held_until = models.DateTimeField(null=True, blank=True, db_index=True)
    held_outcome = models.JSONField(null=True, blank=True)
    # Denormalised, so that claiming and listing need no join. An archived submission can also run in a phase other than
    # its own.
    task = models.ForeignKey("Task", models.CASCADE, related_name="runs", db_index=False)
    team = models.ForeignKey("Team", models.CASCADE, related_name="runs")
    phase = models.ForeignKey("Phase", models.PROTECT, related_name="runs")
    resource_class = models.ForeignKey("ResourceClass", models.PROTECT, related_name="+")

    class Meta:
        ordering = ["id"]
        indexes = [
            models.Index(
                fields=[
                    "state",
                    "team",
                    "hidden",
                    "id",
                    "resource_class",
                    "awaits_image",
                    "awaits_parent",
                    "awaits_approval",
                ],
                name="queue",
            ),
            models.Index(fields=["task", "id"], name="list"),
            models.Index(fields=["task", "state", "id"], name="list_by_state"),
        ]

    def __str__(self) -> str:
        return f"Run {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def kind(self) -> str:
        return "hidden" if self.hidden else "training" if self.submission.kind == "training" else "smoke"

    @property
    def is_confidential(self) -> bool:
        """Whether this is a participant's run on hidden labels. Its changes of status then follow the timing grid."""
        return self.timed_from is not None

    @property
    def active(self) -> bool:
        return self.state in ACTIVE_STATES


class Attempt(models.Model):
    """One worker's lease on a run, and its outcome."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="attempts")
    number = models.PositiveIntegerField()
    worker = models.ForeignKey("Worker", models.PROTECT, related_name="attempts")
    started_at = models.DateTimeField(default=timezone.now)
    lease_expires_at = models.DateTimeField(null=True, db_index=True)
    ended_at = models.DateTimeField(null=True)
    slot_held_until = models.DateTimeField(null=True, db_index=True)  # see `services.runs.slots`
    cause = models.CharField(max_length=16, choices=FailureCause, blank=True)
    detail = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    runtime_s = models.FloatField(null=True)
    peak_memory_bytes = models.BigIntegerField(null=True)
    prompt_tokens = models.BigIntegerField(null=True)  # null without a model endpoint
    completion_tokens = models.BigIntegerField(null=True)
    log = models.TextField(blank=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="one_attempt_per_number")]

    def __str__(self) -> str:
        return f"Run {self.run_id}, attempt {self.number}"
