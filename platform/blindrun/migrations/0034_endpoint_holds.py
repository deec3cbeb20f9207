from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0033_runtime_failure_time"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="held_until",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="timed_from",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
