import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0025_deletion"),
    ]

    operations = [
        migrations.CreateModel(
            name="PushRecord",
            fields=[
                (
                    "task",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="blindrun.task",
                    ),
                ),
                ("revision", models.PositiveIntegerField(default=0)),
                ("values", models.JSONField(default=dict)),
            ],
        ),
        migrations.AddField(
            model_name="scoredetail",
            name="slice_values",
            field=models.JSONField(default=dict),
        ),
        migrations.CreateModel(
            name="ExportJob",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("predictions", "predictions.zip"),
                            ("snapshot", "results snapshot"),
                            ("version", "results version"),
                        ],
                        max_length=12,
                    ),
                ),
                ("done_count", models.PositiveIntegerField(default=0)),
                ("total_count", models.PositiveIntegerField(default=0)),
                ("archive", models.CharField(blank=True, max_length=64)),
                ("fingerprint", models.CharField(blank=True, max_length=32)),
                ("failure", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "phase",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="export_jobs", to="blindrun.phase"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "version",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="job",
                        to="blindrun.resultsversion",
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
            },
        ),
    ]
