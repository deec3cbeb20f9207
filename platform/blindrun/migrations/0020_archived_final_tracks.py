"""Add the tracks on which an archived submission was final."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0019_registration_and_questions")]

    operations = [migrations.AddField("run", "final_tracks", models.JSONField(blank=True, default=list))]
