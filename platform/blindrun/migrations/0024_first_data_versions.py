"""Make each existing task's current training data its version 1.

It is separate from the schema change, since PostgreSQL cannot alter a table that has pending deferred checks.
"""

from typing import Any

from django.db import migrations


def create_first_versions(apps: Any, schema_editor: Any) -> None:
    versions, runs = (apps.get_model("blindrun", name).objects for name in ("TrainingDataVersion", "Run"))
    smoke_splits = apps.get_model("blindrun", "Split").objects.filter(name="smoke")
    for task_id, created_at, archive in smoke_splits.values_list("task", "task__created_at", "revision__train"):
        version = versions.create(task_id=task_id, number=1, archive=archive)
        versions.filter(pk=version.pk).update(created_at=created_at)
        # An organiser's trial runs can be on data that a push has replaced.
        runs.filter(task=task_id).exclude(revision__train=archive).update(data_version=None)


class Migration(migrations.Migration):
    dependencies = [("blindrun", "0023_training_data_versions")]

    operations = [migrations.RunPython(create_first_versions, migrations.RunPython.noop)]
