"""Workers and resource classes."""

from dataclasses import replace

from django.db import models

from blindrun_runners.job import SandboxLimits

DEFAULT_RESOURCE_CLASS = "standard"


class ResourceClass(models.Model):
    """A type of machine, with its own queue. A null limit defaults to the task's."""

    name = models.SlugField(max_length=40, primary_key=True)
    cpus = models.FloatField(null=True, blank=True)
    memory_mb = models.PositiveIntegerField(null=True, blank=True)
    gpus = models.PositiveSmallIntegerField(default=0)
    time_s = models.PositiveIntegerField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name

    def override_limits(self, limits: SandboxLimits) -> SandboxLimits:
        overrides = {name: value for name in ("cpus", "memory_mb", "time_s") if (value := getattr(self, name))}
        return replace(limits, **overrides)


class Worker(models.Model):
    name = models.SlugField(max_length=60, unique=True)
    token_hash = models.CharField(max_length=64, unique=True)
    is_evaluator = models.BooleanField(default=False)  # if so, it gets ground truth but no submitted images
    draining = models.BooleanField(default=False)  # it finishes its current runs and claims no more
    capabilities = models.JSONField(default=dict)
    last_seen_at = models.DateTimeField(null=True)
    revoked = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name
