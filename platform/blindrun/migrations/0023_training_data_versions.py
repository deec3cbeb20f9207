"""Add versions of the training data."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0022_form_requests")]

    operations = [
        migrations.AddField("task", "data_version", models.PositiveIntegerField(default=1)),
        migrations.AddField("run", "data_version", models.PositiveIntegerField(blank=True, default=1, null=True)),
        migrations.CreateModel(
            name="TrainingDataVersion",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("task", models.ForeignKey("blindrun.task", models.CASCADE, related_name="data_versions")),
                ("number", models.PositiveIntegerField()),
                ("archive", models.CharField(max_length=64)),
                ("smoke_inputs", models.CharField(blank=True, max_length=64)),
                ("smoke_truth", models.CharField(blank=True, max_length=64)),
                ("from_bundle", models.BooleanField(default=True)),
                ("note", models.TextField(blank=True, max_length=5000)),
                ("changes", models.JSONField(blank=True, default=list)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("withdrawn_at", models.DateTimeField(blank=True, null=True)),
                ("withdrawal_reason", models.TextField(blank=True, max_length=5000)),
            ],
            options={
                "ordering": ["-number"],
                "constraints": [models.UniqueConstraint(fields=("task", "number"), name="one_data_version_per_number")],
            },
        ),
    ]
