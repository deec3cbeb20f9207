from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0032_rescored_splits"),
    ]

    operations = [
        migrations.AddField(
            model_name="runtime",
            name="failed_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
    ]
