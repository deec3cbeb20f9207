import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0021_listed_runs_and_snapshots"),
    ]

    operations = [
        migrations.CreateModel(
            name="FormRequest",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("encrypted_response", models.BinaryField(null=True)),
            ],
            options={
                "indexes": [
                    models.Index(
                        condition=models.Q(("encrypted_response__isnull", False)),
                        fields=["finished_at"],
                        name="form_request_with_response",
                    )
                ],
            },
        ),
    ]
