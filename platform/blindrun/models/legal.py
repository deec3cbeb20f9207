"""The site's privacy notice and imprint."""

from django.db import models

MAX_LEGAL_PAGE_CHARACTERS = 100_000


class LegalPage(models.Model):
    class Name(models.TextChoices):
        PRIVACY = "privacy", "Privacy notice"
        IMPRINT = "imprint", "Imprint"

    name = models.CharField(max_length=12, choices=Name, primary_key=True)
    body = models.TextField(max_length=MAX_LEGAL_PAGE_CHARACTERS, blank=True)  # Markdown
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.get_name_display()
