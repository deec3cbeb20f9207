from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0030_formerly_listed_runs"),
    ]

    operations = [
        migrations.AlterField(
            model_name="phase",
            name="accepts",
            field=models.CharField(
                choices=[
                    ("image", "code and Docker images"),
                    ("predictions", "prediction files"),
                    ("both", "code, images and prediction files"),
                ],
                default="image",
                max_length=12,
            ),
        ),
    ]
