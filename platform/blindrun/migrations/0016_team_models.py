import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0015_results_versions_and_editions"),
    ]

    operations = [
        migrations.AlterField(
            model_name="storagecharge",
            name="kind",
            field=models.CharField(
                choices=[
                    ("file", "Images, models, predictions and outputs"),
                    ("run", "Logs and smoke scores"),
                    ("pending_image", "Images that await their upload"),
                    ("pending_model", "Models that await their upload"),
                    ("transfer", "Transfers in progress"),
                    ("details", "Descriptions of submissions"),
                    ("registry", "Pushes to the registry"),
                ],
                max_length=16,
            ),
        ),
        migrations.CreateModel(
            name="TeamModel",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("short_name", models.TextField()),
                (
                    "status",
                    models.CharField(
                        choices=[("uploading", "Uploading"), ("ready", "Ready"), ("rejected", "Rejected")],
                        default="uploading",
                        max_length=12,
                    ),
                ),
                ("rejection", models.TextField(blank=True)),
                ("upload_digest", models.TextField()),
                ("revision", models.CharField(blank=True, max_length=64)),
                ("size", models.BigIntegerField()),
                ("file_count", models.PositiveIntegerField(default=0)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "team",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="uploaded_models",
                        to="blindrun.team",
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("team", "short_name"), name="one_model_per_name")],
            },
        ),
    ]
