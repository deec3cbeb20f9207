"""The posts on a task's question-and-answer page, and subscriptions to it."""

from django.db import models
from django.urls import reverse


class Post(models.Model):
    """A question, or a reply to `question`. Only a question has a title."""

    class Status(models.TextChoices):
        UNPUBLISHED = "unpublished"
        PUBLISHED = "published"
        DELETED = "deleted"  # its text is erased, and the row remains for the rate limit

    task = models.ForeignKey("Task", models.CASCADE, related_name="posts")
    question = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="replies")
    author = models.ForeignKey("User", models.SET_NULL, null=True, blank=True, related_name="posts")
    title = models.TextField(blank=True)
    body = models.TextField(blank=True)
    status = models.CharField(max_length=12, choices=Status, default=Status.UNPUBLISHED)
    by_organiser = models.BooleanField(default=False)
    is_private = models.BooleanField(default=False)  # the author of a question does not allow its publication
    is_closed = models.BooleanField(default=False)  # only organisers can reply to the question
    created_at = models.DateTimeField(auto_now_add=True)
    edited_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{'reply' if self.question_id else 'question'} {self.pk}"

    def get_absolute_url(self) -> str:
        url = reverse("question", args=[self.task.slug, self.question_id or self.pk])
        return f"{url}#post-{self.pk}" if self.question_id else url


class QuestionSubscription(models.Model):
    """The posts of a task that a user gets by e-mail. The default is ALL for an organiser, and otherwise OWN."""

    class Level(models.TextChoices):
        ALL = "all", "All questions and replies"
        OWN = "own", "Replies to questions that I asked or replied to"
        NONE = "none", "None"

    task = models.ForeignKey("Task", models.CASCADE, related_name="question_subscriptions")
    user = models.ForeignKey("User", models.CASCADE, related_name="question_subscriptions")
    level = models.CharField(max_length=4, choices=Level)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "user"], name="one_subscription_per_user_and_task")]

    def __str__(self) -> str:
        return f"{self.user}: {self.level}"
