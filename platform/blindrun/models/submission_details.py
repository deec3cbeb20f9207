"""A team's description of one submission. It is a separate record, because a `Submission` cannot be changed."""

from django.core.validators import RegexValidator, URLValidator
from django.db import models

DETAIL_FIELDS = ("description", "paper_url", "source_url", "commit")
_validate_link = URLValidator(["http", "https"], message="Enter a URL that starts with https:// or http://.")
_validate_commit = RegexValidator(r"\A[0-9a-f]{7,64}\Z", "Enter a commit hash of 7 to 64 hexadecimal digits.")


class SubmissionDetails(models.Model):
    submission = models.OneToOneField("Submission", models.CASCADE, primary_key=True, related_name="details")
    description = models.TextField(max_length=5000, blank=True)
    paper_url = models.CharField("paper link", max_length=500, blank=True, validators=[_validate_link])
    source_url = models.CharField("source URL", max_length=500, blank=True, validators=[_validate_link])
    # Without a max_length, so that `get_referenced_digests` does not treat it as a blob's digest.
    commit = models.TextField(blank=True, validators=[_validate_commit])

    def __str__(self) -> str:
        return f"Details of submission {self.pk}"
