from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0010_submission_track")]

    operations = [migrations.AddField("task", "figures", models.JSONField(blank=True, default=dict))]
