from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0027_fill_slice_values"),
    ]

    operations = [
        migrations.AddField(
            model_name="endpoint",
            name="checked_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="endpoint",
            name="outage",
            field=models.TextField(blank=True),
        ),
    ]
