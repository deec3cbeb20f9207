from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0031_accepts_labels"),
    ]

    operations = [
        migrations.AddField(
            model_name="split",
            name="was_rescored",
            field=models.BooleanField(default=False),
        ),
    ]
