"""Fixtures for all tests. Each service starts when a test first requests it."""

import os
import signal
from contextlib import closing
from itertools import islice
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import HealthCheck, settings

from blindrun.services.images.baseline_images import build_baseline_archive
from blindrun_runners.engine.docker_api import connect
from blindrun_runners.provision.conda import SEAWEEDFS
from tests.support import services
from tests.support.model_servers import run_recording_server

settings.register_profile(
    "repeatable", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["BLINDRUN_PACKAGE_INDEX_URL"] = "none"


def pytest_configure(config):
    """Apply the warning filters of pyproject.toml to the commands, sites and workers that the tests start."""
    os.environ["PYTHONWARNINGS"] = ",".join(config.getini("filterwarnings"))
    # A shell starts a background job with SIGINT ignored, which the processes that the tests interrupt would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Start each xdist worker's range of tests with a part of the slow modules, so that none is left for the end."""
    worker_count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    slow_paths = sorted({item.path for item in items if item.path.parent.name in ("e2e", "soak")})
    quick_items = (item for item in items if item.path not in slow_paths)
    ordered = []
    for index in range(worker_count):
        range_end = len(ordered) + (len(items) - len(ordered)) // (worker_count - index)
        ordered += [item for item in items if item.path in slow_paths[index::worker_count]]
        ordered += islice(quick_items, max(0, range_end - len(ordered)))
    items[:] = [*ordered, *quick_items]


@pytest.fixture(scope="session")
def docker_host(tmp_path_factory):
    """The URL of an isolated Docker engine (user namespaces, rootless or gVisor), shared by all xdist workers."""
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    with services.run_isolated_docker(shared_directory / "engine") as host:
        yield host


@pytest.fixture(scope="session")
def docker_client(docker_host):
    with closing(connect(docker_host)) as client:
        yield client


@pytest.fixture(scope="session")
def postgres_url():
    """The superuser's URL for the maintenance database of this process's private PostgreSQL server."""
    with services.run_private_postgres() as url:
        yield url


@pytest.fixture(scope="session")
def redis_url():
    with services.run_private_redis() as url:
        yield url


@pytest.fixture(scope="session")
def optional_program():
    """A function that returns the path of `program`, or skips the test if it is not installed."""
    return lambda program: program.find() or pytest.skip(f"needs {program.title}: {program.installation_hint}")


@pytest.fixture(scope="session")
def s3_server(optional_program):
    optional_program(SEAWEEDFS)
    with services.run_private_s3() as site_settings:
        yield site_settings


@pytest.fixture
def s3(s3_server):
    """A site's S3_* settings, with a unique prefix for this test."""
    return {**s3_server, "S3_PREFIX": uuid4().hex}


@pytest.fixture(scope="session")
def data_directory():
    """The directory of public corpora, from BLINDRUN_DATA."""
    if not os.environ.get("BLINDRUN_DATA"):
        pytest.skip("set BLINDRUN_DATA to the directory of public corpora")
    return Path(os.environ["BLINDRUN_DATA"]).resolve()


@pytest.fixture(scope="session")
def baseline_archive(docker_host, pytestconfig):
    """The `docker save` archive of the small baseline image, cached between runs by a hash of its inputs."""
    return build_baseline_archive(docker_host, pytestconfig.cache.mkdir("baseline-image"), on_status=print)


@pytest.fixture
def model_server():
    """An OpenAI-compatible server on loopback that records its calls."""
    with run_recording_server() as server:
        yield server
