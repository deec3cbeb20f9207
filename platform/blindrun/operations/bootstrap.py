"""Django set-up and database migration, for the commands that use a site's database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured

from blindrun_runners.errors import RunnerError

MIGRATION_LOCK_ID = 0xB11D


def start_django(home: Path, **defaults: str) -> None:
    """Set up Django for the site in `home`. `defaults` are values for unset BLINDRUN_* variables.

    They are put in the environment, so that child processes have the same settings.
    """
    os.environ["BLINDRUN_HOME"] = str(home.expanduser().resolve())
    os.environ["DJANGO_SETTINGS_MODULE"] = "blindrun.settings"
    for name, value in defaults.items():
        os.environ.setdefault(f"BLINDRUN_{name}", value)
    try:
        django.setup()
    except ImproperlyConfigured as error:
        raise RunnerError(f"{error}.") from None


@contextmanager
def convert_database_errors() -> Iterator[None]:
    """Convert an OperationalError to a RunnerError with a hint."""
    from django.db import OperationalError

    try:
        yield
    except OperationalError as error:
        reason = str(error).strip().partition("\n")[0]
        raise RunnerError(f"The database failed: {reason}. Check its server and BLINDRUN_DATABASE_URL.") from error


@convert_database_errors()
def migrate_database() -> None:
    """Apply the migrations and create the cache table. An advisory lock serialises hosts that start concurrently."""
    from django.core.management import call_command
    from django.db import connection

    from blindrun.operations.initial_schema import create_schema_if_empty
    from blindrun.operations.production_checks import require_safe_production_settings

    require_safe_production_settings()
    try:
        if connection.vendor == "postgresql":
            connection.cursor().execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK_ID])
        create_schema_if_empty()
        call_command("migrate", verbosity=0, skip_checks=True)
        call_command("createcachetable", verbosity=0)
    finally:
        connection.close()


@convert_database_errors()
def require_migrated() -> None:
    from django.conf import settings
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor

    executor = MigrationExecutor(connection)
    lacks_cache = settings.PRODUCTION and "cache" not in connection.introspection.table_names()
    if lacks_cache or executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise RunnerError("The database is not set up for this version. Check --home, or run `blindrun migrate`.")


def require_ready() -> None:
    """Raise RunnerError unless the settings are safe and the database is migrated, for a standalone `web` or `jobs`."""
    from django.db import connection

    from blindrun.operations.production_checks import require_safe_production_settings

    require_safe_production_settings()
    require_migrated()
    connection.close()  # Otherwise the web server's child processes would share it.


def register_local_workers() -> None:
    """Register a worker and an evaluator, and write their tokens and the site's URL to the data directory.

    `blindrun worker` reads them, so on this machine it needs no options.
    """
    from django.conf import settings

    from blindrun.core.home import get_or_create_secret
    from blindrun.models import Worker
    from blindrun.services.workers.administration import issue_worker_token

    (settings.HOME / "secrets" / "site-url").write_text(settings.SITE_URL)
    for role in ("worker", "evaluator"):
        if not Worker.objects.filter(name=f"local-{role}", revoked=True).exists():
            token = get_or_create_secret(settings.HOME, f"{role}-token")
            issue_worker_token(f"local-{role}", token=token, is_evaluator=role == "evaluator")
