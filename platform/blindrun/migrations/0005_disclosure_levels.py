"""Replace `Split.closed` with publication and retirement, without making anything more visible."""

from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone

MIN_SLICE_GROUPS = 100


def publish_closed_phases(apps: Any, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Publish each released phase on a closed split if it has ended. One that has not ended becomes live."""
    database = schema_editor.connection.alias
    phases = apps.get_model("blindrun", "Phase").objects.using(database)
    standings = apps.get_model("blindrun", "Standing").objects.using(database)
    for phase in phases.filter(released=True, split__closed=True, closes_at__isnull=False):
        deadline = max(filter(None, [phase.closes_at, *phase.exemptions.values_list("closes_at", flat=True)]))
        if deadline + timedelta(minutes=phase.grace_minutes) >= timezone.now():
            continue
        finals = standings.filter(phase=phase, late=False)
        sizes = list(finals.values_list("track").annotate(models.Count("pk"), models.Max("items")))
        slices = {
            (track, name)
            for track, slice_sizes in finals.values_list("track", "score__detail__data__sizes")
            for name, size in (slice_sizes or {}).items()
            if name and size["groups"] >= MIN_SLICE_GROUPS
        }
        phase.published = True
        phase.publication = {
            "row_count": max((size[1] for size in sizes), default=0),
            "item_count": max((size[2] for size in sizes), default=0),
            "slice_count": len(slices),
        }
        phase.save(update_fields=["published", "publication"])


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0004_container_cap_and_approval")]

    operations = [
        migrations.AddField("phase", "published", models.BooleanField(default=False)),
        migrations.AddField("phase", "publication", models.JSONField(blank=True, default=dict)),
        migrations.AddField("run", "log_revealed", models.BooleanField(default=False)),
        migrations.AddField("split", "retired", models.BooleanField(default=False)),
        migrations.RunPython(publish_closed_phases),
        migrations.RemoveField("split", "closed"),
    ]
