import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import blindrun.core.keys


class Migration(migrations.Migration):
    dependencies = [
        ("blindrun", "0018_track_quotas"),
    ]

    operations = [
        migrations.AddField(
            model_name="membership",
            name="full_name",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="membership",
            name="institution",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="membership",
            name="other_contact",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="task",
            name="accepts_questions",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="task",
            name="alias_key",
            field=models.CharField(default=blindrun.core.keys.generate_key, max_length=16),
        ),
        migrations.AddField(
            model_name="task",
            name="anonymises_teams",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="task",
            name="blocked_authors",
            field=models.ManyToManyField(blank=True, related_name="+", to=settings.AUTH_USER_MODEL),
        ),
        migrations.AddField(
            model_name="task",
            name="contact_email",
            field=models.EmailField(blank=True, max_length=254),
        ),
        migrations.AddField(
            model_name="task",
            name="data_licence",
            field=models.CharField(blank=True, max_length=200),
        ),
        migrations.AddField(
            model_name="task",
            name="data_notice",
            field=models.TextField(blank=True, max_length=50000),
        ),
        migrations.AddField(
            model_name="task",
            name="public_data",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="task",
            name="registration_questions",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.AddField(
            model_name="task",
            name="requires_member_names",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="team",
            name="registration_answers",
            field=models.JSONField(blank=True, default=dict),
        ),
        migrations.CreateModel(
            name="Post",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("title", models.TextField(blank=True)),
                ("body", models.TextField(blank=True)),
                (
                    "status",
                    models.CharField(
                        choices=[("unpublished", "Unpublished"), ("published", "Published"), ("deleted", "Deleted")],
                        default="unpublished",
                        max_length=12,
                    ),
                ),
                ("by_organiser", models.BooleanField(default=False)),
                ("is_private", models.BooleanField(default=False)),
                ("is_closed", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("edited_at", models.DateTimeField(blank=True, null=True)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="posts",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "question",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="replies",
                        to="blindrun.post",
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="posts", to="blindrun.task"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="QuestionSubscription",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "level",
                    models.CharField(
                        choices=[
                            ("all", "All questions and replies"),
                            ("own", "Replies to questions that I asked or replied to"),
                            ("none", "None"),
                        ],
                        max_length=4,
                    ),
                ),
                (
                    "task",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="question_subscriptions",
                        to="blindrun.task",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="question_subscriptions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("task", "user"), name="one_subscription_per_user_and_task")
                ],
            },
        ),
    ]
