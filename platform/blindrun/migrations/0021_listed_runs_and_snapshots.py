from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0020_archived_final_tracks")]

    operations = [
        migrations.AddField("run", "was_listed", models.BooleanField(default=False)),
        migrations.AddField(
            "resultssnapshot", "fingerprint", models.CharField(blank=True, default="", max_length=64), False
        ),
    ]
