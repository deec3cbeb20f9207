"""The schema of a new site, created from the models: replaying every migration takes about 20 times as long."""

from typing import Any

from django.apps import apps
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder

from blindrun.models import ResourceClass


def create_schema_if_empty() -> None:
    """In a database with no tables, create in one transaction what all migrations would, and record them as applied."""
    if connection.introspection.table_names():
        return
    record_model: Any = MigrationRecorder.Migration
    with connection.schema_editor() as editor:
        for model in (*apps.get_models(), record_model):
            editor.create_model(model)
        migrations = MigrationLoader(None).graph.nodes
        record_model.objects.bulk_create(record_model(app=app, name=name) for app, name in migrations)
        ResourceClass.objects.create(name="standard")
