"""Teams, memberships, invitations and deadline extensions."""

from django.core.validators import URLValidator
from django.db import models
from django.db.models.functions import Lower

from blindrun.models.base import create_digest_field

# The teams that participants registered and that no organiser has excluded, whether or not they are approved yet.
IS_COMPETITOR = models.Q(is_trial=False, is_baseline=False, edition="", disqualification="")


class Team(models.Model):
    task = models.ForeignKey("Task", models.CASCADE, related_name="teams")
    name = models.CharField(max_length=60)
    # `compute_name_key` of a name that a user chose. Empty for a team that had an equivalent before this constraint.
    name_key = create_digest_field(blank=True)
    affiliation = models.CharField(max_length=200, blank=True)
    description = models.TextField("method description", max_length=5000, blank=True)
    paper_url = models.URLField("paper link", max_length=500, blank=True, validators=[URLValidator(["http", "https"])])
    registration_answers = models.JSONField(default=dict, blank=True)  # by the key of the task's question
    is_baseline = models.BooleanField(default=False)
    is_trial = models.BooleanField(default=False)
    # A copy of an earlier edition's team has no members and no rank. `edition` is that edition's label.
    # It outlives its `origin`, so only `edition` tells whether a team is a copy.
    origin = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="copies")
    edition = models.CharField(max_length=60, blank=True)
    approved = models.BooleanField(default=True)
    disqualification = models.TextField(blank=True)
    extra_storage_mb = models.PositiveIntegerField(default=0)
    extra_worker_hours = models.PositiveIntegerField(default=0)
    last_served_at = models.DateTimeField(null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "task", Lower("name"), "is_baseline", condition=models.Q(edition=""), name="one_team_per_name"
            ),
            models.UniqueConstraint(fields=["task", "origin"], name="one_copy_per_team"),
            models.UniqueConstraint(
                fields=["task", "name_key"], condition=~models.Q(name_key=""), name="one_team_per_name_key"
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def exclusion(self) -> str:
        """The word for `disqualification`: "rejected" if the team was never approved, else "disqualified", or ""."""
        return self.disqualification and ("disqualified" if self.approved else "rejected")


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey("User", models.CASCADE, related_name="memberships")
    task = models.ForeignKey("Task", models.CASCADE, related_name="+")
    accepted_terms = create_digest_field()
    # Contact details, for the team and the organisers.
    full_name = models.CharField(max_length=200, blank=True)
    institution = models.CharField(max_length=200, blank=True)
    other_contact = models.CharField(max_length=200, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "task"], name="one_team_per_person_and_task")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"


class Invitation(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    invited_by = models.ForeignKey("User", models.CASCADE, related_name="+")
    email = models.EmailField()
    token_hash = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.email


class DeadlineExtension(models.Model):
    """One team's extended deadline in a phase, and whether it may make unranked late submissions after that."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="deadline_extensions")
    phase = models.ForeignKey("Phase", models.CASCADE, related_name="deadline_extensions")
    closes_at = models.DateTimeField(null=True, blank=True)
    admits_late = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "phase"], name="one_exemption_per_phase")]

    def __str__(self) -> str:
        return f"{self.team} in {self.phase}"
