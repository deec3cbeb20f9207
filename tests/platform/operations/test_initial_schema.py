"""A new site's database, which is created from the models, equals one to which every migration was applied."""

import json

import pytest

from tests.support.admin_commands import run_admin_command
from tests.support.live_site import create_database

# The order of columns and the generated names of constraints differ, and Django depends on neither.
DESCRIBE_DATABASE = """
import json
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder
from blindrun.models import ResourceClass

introspection, cursor, tables = connection.introspection, connection.cursor(), {}
for table in introspection.table_names():
    cursor.execute(f"SELECT count(*) FROM {table}")
    tables[table] = {
        "row_count": cursor.fetchone()[0],
        "columns": {column.name: str(column) for column in introspection.get_table_description(cursor, table)},
        "constraints": sorted(
            json.dumps(constraint, sort_keys=True)
            for constraint in introspection.get_constraints(cursor, table).values()
        ),
    }
# Django's own migration gives this unused table a 64-bit key, and its model a 32-bit one.
del tables["auth_group_permissions"]["columns"]["id"]
print(json.dumps({
    "tables": tables,
    "migrations": sorted(MigrationRecorder(connection).applied_migrations()),
    "resource_classes": list(ResourceClass.objects.values()),
}))
"""


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_new_database_equals_migrated_database(vendor, postgres_url, tmp_path):
    def describe_database(*command):
        settings = {"HOME": tmp_path / command[0]}
        if vendor == "postgresql":
            settings["DATABASE_URL"] = create_database(postgres_url)
        for arguments in (command, ("manage", "shell", "--no-imports", "-c", DESCRIBE_DATABASE)):
            process = run_admin_command(*arguments, **settings)
            assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    created, migrated = describe_database("migrate"), describe_database("manage", "migrate")
    assert len(created["resource_classes"]) == 1
    assert created["tables"].keys() == migrated["tables"].keys()
    for table, expected in migrated["tables"].items():
        assert created["tables"][table] == expected, table
    assert created == migrated
