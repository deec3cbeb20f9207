from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0011_task_figures")]

    operations = [migrations.AlterField("LeaderboardEntry", "value", models.FloatField(null=True))]
