"""Fixtures for the site's tests: the database connection and the standard scenario."""

import environ
import pytest
from django.conf import settings
from django.core.cache import cache
from django.db import connection

from blindrun.models import ResourceClass
from blindrun.operations.bootstrap import migrate_database
from tests.support.bundles import write_bundle
from tests.support.images import write_busybox_archive
from tests.support.live_site import create_database
from tests.support.scenario import create_scenario


@pytest.fixture(scope="session")
def django_db_setup(django_test_environment, django_db_blocker, postgres_url):
    """Create the test database as a new site does. It is deleted with the private server."""
    settings.DATABASES["default"].update(environ.Env.db_url_config(create_database(postgres_url)))
    with django_db_blocker.unblock():
        migrate_database()
        # Autovacuum never sees a test's uncommitted rows, so it would record every table as empty. The planner would
        # then nest sequential scans, with which a join of 200 teams takes more than ten minutes.
        with connection.cursor() as cursor:
            for table in connection.introspection.table_names():
                cursor.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = false)")


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    return write_bundle(tmp_path_factory.mktemp("scenario") / "bundle")


@pytest.fixture(scope="session")
def archive(tmp_path_factory):
    return write_busybox_archive(tmp_path_factory.mktemp("scenario") / "image.tar")


@pytest.fixture
def scenario(db, bundle, archive):
    cache.clear()
    # A transactional test truncates all tables, including the row that a new database has.
    ResourceClass.objects.get_or_create(name="standard")
    return create_scenario(bundle, archive)
