"""Add the track that a submission is scored on."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0009_standard_names")]

    operations = [
        migrations.AddField(model_name="submission", name="track", field=models.CharField(blank=True, max_length=100))
    ]
