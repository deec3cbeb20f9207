"""Code submissions: their archives, their builds, and the runtimes that they run in."""

from django.db import models

from blindrun.models.base import ImmutableModel, create_digest_field


class Runtime(models.Model):
    """An image with Python, on which code is built. It belongs to `task`, or to the site if that is null.

    The site's runtimes are prepared on request: one with neither `parts` nor `failure` awaits the background job.
    """

    task = models.ForeignKey("Task", models.CASCADE, null=True, blank=True, related_name="runtimes")
    name = models.SlugField(max_length=40, db_index=False)
    version = models.CharField(max_length=16)  # changes whenever its source does
    description = models.CharField(max_length=200, blank=True)
    parts = models.JSONField(default=list, blank=True)  # the stored config and uncompressed layers, in order
    size = models.BigIntegerField(default=0)
    environment = models.JSONField(default=dict, blank=True)  # a `blindrun.core.schemas.code.PythonEnvironment`
    failure = models.TextField(blank=True)
    failed_at = models.DateTimeField(null=True, blank=True)  # the end of the last failed preparation

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(fields=["task", "name"], name="one_runtime_per_name"),
            models.UniqueConstraint(fields=["name"], condition=models.Q(task=None), name="one_site_runtime_per_name"),
        ]

    def __str__(self) -> str:
        return self.name


class CodeArchive(ImmutableModel):
    """A team's source files, stored as the zip blob `digest`. The record is deleted with the file."""

    team = models.ForeignKey("Team", models.CASCADE, related_name="code_archives")
    digest = create_digest_field()
    size = models.BigIntegerField()
    git_commit = models.CharField(max_length=64, blank=True)  # as the zip declares it; the site cannot verify it
    requirements = models.TextField(blank=True)  # validated and normalised, one on each line
    main_script = models.TextField(blank=True)  # what runs if the submission has no command

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "digest"], name="one_code_archive_per_digest")]


class CodeBuild(models.Model):
    """How `image` is built from `archive`. It is due while a queued run awaits the image."""

    image = models.OneToOneField("Image", models.CASCADE, primary_key=True, related_name="build")
    archive = models.ForeignKey(CodeArchive, models.CASCADE, related_name="builds")
    runtime = models.CharField(max_length=40)
    runtime_version = models.CharField(max_length=16)
    attempt_count = models.PositiveIntegerField(default=0)  # of builds that started and did not end
    lock = models.TextField(blank=True)  # in the format of requirements.txt, with hashes
    lock_digest = models.CharField(max_length=64, blank=True, db_index=True)
    dependency_layer = create_digest_field(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["archive", "runtime", "runtime_version"], name="one_build_per_runtime")
        ]

    def __str__(self) -> str:
        return f"Build of image {self.pk}"
