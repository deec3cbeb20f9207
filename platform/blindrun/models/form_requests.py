"""The form POSTs that the site has received, so that it processes each once."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

FORM_TOKEN_FIELD = "form_token"
RESPONSE_LIFETIME = timedelta(minutes=10)
RECORD_LIFETIME = timedelta(days=7)


class FormRequest(models.Model):
    """A POST that is in progress or has had an effect. Only a copy of that request can decrypt its response."""

    key = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    finished_at = models.DateTimeField(null=True)
    encrypted_response = models.BinaryField(null=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["finished_at"],
                condition=models.Q(encrypted_response__isnull=False),
                name="form_request_with_response",
            )
        ]

    def __str__(self) -> str:
        return self.key
