"""Add precomputed predictions, and record the command that identifies a baseline's submission."""

from typing import Any

from django.db import migrations, models


def copy_baseline_commands(apps: Any, schema_editor: Any) -> None:
    submissions = apps.get_model("blindrun", "Submission").objects
    baselines = submissions.filter(team__is_baseline=True, command__startswith="blindrun-baseline ")
    baselines.update(baseline_command=models.F("command"))


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0013_code_submissions")]

    operations = [
        migrations.AddField("submission", "baseline_command", models.TextField(blank=True)),
        migrations.CreateModel(
            "PrecomputedResult",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=50)),
                ("predictions", models.CharField(max_length=64)),
                ("manifest", models.JSONField()),
                ("mismatch", models.TextField(blank=True)),
                ("split", models.ForeignKey("blindrun.split", models.CASCADE, related_name="precomputed_results")),
            ],
            options={
                "ordering": ["id"],
                "constraints": [models.UniqueConstraint(fields=("split", "name"), name="one_result_per_baseline")],
            },
        ),
        migrations.AddField(
            "submission",
            "precomputed",
            models.ForeignKey(
                "blindrun.precomputedresult", models.PROTECT, blank=True, null=True, related_name="submissions"
            ),
        ),
        migrations.RunPython(copy_baseline_commands, migrations.RunPython.noop),
    ]
