"""Add daily and per-track quotas, and the tracks of a final selection. The defaults preserve existing behaviour."""

from typing import Any

import django.core.validators
from django.db import migrations, models


def copy_submission_tracks(apps: Any, schema_editor: Any) -> None:
    """Set the track of each ledger entry from its submission, for a phase that later enables `quota_per_track`."""
    submissions = apps.get_model("blindrun", "Submission").objects.filter(pk=models.OuterRef("submission"))
    entries = apps.get_model("blindrun", "QuotaEntry").objects.filter(submission__track__gt="")
    entries.update(track=models.Subquery(submissions.values("track")))


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0017_model_endpoints")]

    operations = [
        migrations.AddField(
            "phase",
            "daily_quota",
            models.PositiveIntegerField(
                blank=True, null=True, validators=[django.core.validators.MinValueValidator(1)]
            ),
        ),
        migrations.AddField("phase", "quota_per_track", models.BooleanField(default=False)),
        migrations.AddField("finalselection", "tracks", models.JSONField(blank=True, default=list)),
        migrations.AddField("quotaentry", "track", models.CharField(blank=True, max_length=100)),
        migrations.RunPython(copy_submission_tracks, migrations.RunPython.noop),
    ]
