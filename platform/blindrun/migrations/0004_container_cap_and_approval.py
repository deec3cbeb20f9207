from typing import Any

from django.db import migrations, models
from django.db.models import F
from django.utils import timezone


def require_approval(apps: Any, schema_editor: Any) -> None:
    """Require approval of new teams in every task. A task that already did so keeps its data from waiting teams."""
    apps.get_model("blindrun", "Task").objects.update(restricts_data=F("approves_teams"), approves_teams=True)


def time_active_runs(apps: Any, schema_editor: Any) -> None:
    """Make the hidden runs that have not ended yet end on the grid."""
    active = apps.get_model("blindrun", "Run").objects.filter(hidden=True, state__in=["queued", "running", "scoring"])
    active.filter(team__is_baseline=False, phase__split__public_labels=False).update(timed_from=timezone.now())


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0003_baseline_requests"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="quotaentry",
            name="charged_and_refunded_once",
        ),
        migrations.RemoveIndex(
            model_name="run",
            name="queue",
        ),
        migrations.AddField(
            model_name="attempt",
            name="slot_held_until",
            field=models.DateTimeField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="phase",
            name="fault_refunds",
            field=models.PositiveIntegerField(default=2),
        ),
        migrations.AddField(
            model_name="quotaentry",
            name="charge_index",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="run",
            name="awaits_approval",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="run",
            name="held_outcome",
            field=models.JSONField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="held_until",
            field=models.DateTimeField(blank=True, db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="run",
            name="timed_from",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="restricts_data",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="attempt",
            name="cause",
            field=models.CharField(
                blank=True,
                choices=[
                    ("crashed", "crashed"),
                    ("timed_out", "timed out"),
                    ("out_of_memory", "out of memory"),
                    ("invalid_output", "invalid output"),
                    ("invalid_image", "invalid image"),
                    ("parent_failed", "parent failed"),
                    ("upload_missed", "upload missed"),
                    ("platform_fault", "platform fault"),
                    ("evaluator_fault", "evaluator fault"),
                    ("cap_reached", "cap reached"),
                    ("worker_stopped", "worker stopped"),
                    ("cancelled", "cancelled"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="quotaentry",
            name="kind",
            field=models.CharField(
                choices=[
                    ("charge", "Charge"),
                    ("refund", "Refund"),
                    ("free_failure", "Free Failure"),
                    ("fault_refund", "Fault Refund"),
                    ("grant", "Grant"),
                ],
                max_length=12,
            ),
        ),
        migrations.AlterField(
            model_name="run",
            name="cause",
            field=models.CharField(
                blank=True,
                choices=[
                    ("crashed", "crashed"),
                    ("timed_out", "timed out"),
                    ("out_of_memory", "out of memory"),
                    ("invalid_output", "invalid output"),
                    ("invalid_image", "invalid image"),
                    ("parent_failed", "parent failed"),
                    ("upload_missed", "upload missed"),
                    ("platform_fault", "platform fault"),
                    ("evaluator_fault", "evaluator fault"),
                    ("cap_reached", "cap reached"),
                    ("worker_stopped", "worker stopped"),
                    ("cancelled", "cancelled"),
                ],
                max_length=16,
            ),
        ),
        migrations.AlterField(
            model_name="task",
            name="approves_teams",
            field=models.BooleanField(default=True),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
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
        ),
        migrations.AddConstraint(
            model_name="quotaentry",
            constraint=models.UniqueConstraint(
                fields=("submission", "charge_index", "amount"), name="charged_and_refunded_once"
            ),
        ),
        migrations.RunPython(require_approval),
        migrations.RunPython(time_active_runs),
    ]
