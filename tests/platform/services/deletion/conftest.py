import pytest
from django.db import connection

from blindrun.storage import blobs
from tests.platform.storage.conftest import storage  # noqa: F401


@pytest.fixture
def commit(db, django_capture_on_commit_callbacks):
    """A function that calls a service as if its transaction committed: it checks foreign keys and runs callbacks."""

    def call_and_commit(service, *arguments, **options):
        with django_capture_on_commit_callbacks(execute=True):
            result = service(*arguments, **options)
            connection.check_constraints()
        return result

    return call_and_commit


@pytest.fixture(autouse=True)
def home(settings, tmp_path):
    """An empty data directory, so that a test can compare all stored blobs."""
    from blindrun.core.home import create_home

    settings.HOME = create_home(tmp_path / "default-home")
    settings.FILE_UPLOAD_TEMP_DIR = settings.HOME / "scratch"
    default = {**settings.STORAGES["default"], "OPTIONS": {"location": settings.HOME / "files"}}
    settings.STORAGES = {**settings.STORAGES, "default": default}
    assert blobs.list_digests() == set()
