"""A site with its services, two workers and an evaluator on the local machine, and a third worker on the remote one."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import psycopg
import redis
from psycopg.rows import namedtuple_row

from blindrun_runners.engine.docker_api import connect
from blindrun_runners.provision.packages import POSTGRES, REDIS
from tests.soak.blob_stores import BLOB_STORES
from tests.soak.machines import LOCAL_ADDRESS, Service, create_readiness_check
from tests.soak.systems import write_runtime
from tests.soak.tasks import FREE_FAILURES, TEAM_COUNT, write_bundles
from tests.support.live_site import BLINDRUN, build_clean_environment
from tests.support.registry import configure_registry
from tests.support.services import _assign_unprivileged_owner

SITE_URL, BROKER_URL = f"http://{LOCAL_ADDRESS}:8000", f"redis://{LOCAL_ADDRESS}:6379/0"
DATABASE_URL, REGISTRY_ADDRESS = "postgresql://postgres@127.0.0.1:5432/postgres", "127.0.0.1:5000"
LEASE_S = 4
EVALUATOR_NAME = "evaluator"
SETUP_SCRIPT = """
import json
from pathlib import Path
from blindrun.models import User
from blindrun.operations.bootstrap import migrate_database
from blindrun.registry.signing import get_certificate_pem
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams.membership import create_team
from blindrun.services.tokens import create_token
from blindrun.services.workers.administration import issue_worker_token
migrate_database()
organiser = User.objects.create_user("organiser@example.org", can_create_tasks=True)
owners = [User.objects.create_user(f"owner{{index}}@example.org") for index in range({team_count})]
for slug, bundle in {bundles!r}.items():
    task = create_task(organiser, Path(bundle), slug=slug, published=True, approves_teams=False)[0]
    task.phases.update(quota=1_000_000, fault_refunds=1_000_000, free_failures={free_failures})
    for index, owner in enumerate(owners):
        create_team(owner, task, name=f"Team {{index}}")
user_tokens = {{owner.email: create_token(owner, name="soak") for owner in owners}}
worker_tokens = {{name: issue_worker_token(name, is_evaluator=name == {evaluator!r}) for name in {workers!r}}}
print(json.dumps([user_tokens, worker_tokens, get_certificate_pem()]))
"""


class _Database:
    """One connection for all queries: the faults poll the database, and a new connection costs more than a query."""

    def __init__(self):
        self._connection, self._lock = None, threading.Lock()

    def run_query(self, sql, *values):
        with self._lock:
            if self._connection:
                try:
                    return self._connection.execute(sql, values).fetchall()
                except psycopg.OperationalError:  # the server has been killed since the last query
                    self._connection.close()
            options = {"row_factory": namedtuple_row, "connect_timeout": 5, "autocommit": True}
            self._connection = psycopg.connect(DATABASE_URL, **options)
            return self._connection.execute(sql, values).fetchall()


run_query = _Database().run_query


def get_engine_url(machine):
    return f"unix://{machine.directory}/docker.sock"


def open_docker_client(machine):
    return closing(connect(get_engine_url(machine)))


class Deployment:
    """`storage` is a key of BLOB_STORES, and `package_index` is a running `GatedPackageIndex`."""

    def __init__(self, machines, storage, package_index):
        self.local, self.remote = machines
        self.site_home = self.local.add_tmpfs_disk("site", size_mb=256)
        assert not self.remote.get_host_path(self.site_home).exists()
        write_runtime(self.site_home / "baseline-small.tar")
        self.blob_store, self.package_index = BLOB_STORES[storage](self.local, self.site_home), package_index
        self.postgres, self.redis, self.site = self._create_postgres(), self._create_redis(), self._create_site()
        self.engines = [self._create_engine(machine) for machine in (self.local, self.remote)]
        self.homes, self.orphaned_shims = {}, set()

    @property
    def services(self):
        return [*self.workers, self.site, *self.backends]

    @property
    def backends(self):
        return [self.registry, *self.blob_store.services, *self.engines, self.redis, self.postgres]

    def start(self):
        machines = {"local-1": self.local, "local-2": self.local, "remote-1": self.remote, EVALUATOR_NAME: self.local}
        with ThreadPoolExecutor(max_workers=10) as pool:
            engines = pool.map(Service.start, self.engines)
            list(pool.map(Service.start, [self.postgres, self.redis, *self.blob_store.services]))
            code = SETUP_SCRIPT.format(
                bundles=write_bundles(self.local.directory / "bundles"),
                workers=list(machines),
                evaluator=EVALUATOR_NAME,
                team_count=TEAM_COUNT,
                free_failures=FREE_FAILURES,
            )
            self.user_tokens, worker_tokens, certificate = json.loads(self.run_in_site_shell(code))
            self.registry = self._create_registry(certificate)
            self.workers = [self._create_worker(name, machines[name], token) for name, token in worker_tokens.items()]
            *self.submission_workers, self.evaluator = self.workers
            list(engines)
            list(pool.map(Service.start, [self.site, self.registry, *self.workers]))

    def run_in_site_shell(self, code):
        """Run the Python `code` with the site's settings, and return its output."""
        command = [*BLINDRUN, "manage", "shell", "--no-imports", "-c", code]
        return subprocess.check_output(command, env=build_clean_environment(**self._settings), text=True)

    def _create_postgres(self):
        """Initialise PostgreSQL with its default durability settings, because it will be killed."""
        programs, data = POSTGRES.find().resolve().parent, self.local.directory / "postgres"
        data.mkdir()
        account = _assign_unprivileged_owner(data)
        initdb = [programs / "initdb", data, "--username=postgres", "--auth=trust", "-E", "UTF8", "--no-locale", "-N"]
        subprocess.run(initdb, cwd="/", check=True, stdout=subprocess.DEVNULL, **account)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-k", ""]
        return Service(
            "postgres", self.local, command, is_ready=create_readiness_check(lambda: run_query("SELECT 1")), **account
        )

    def _create_redis(self):
        command = [REDIS.find(), "--bind", LOCAL_ADDRESS, "--protected-mode", "no", "--save", ""]
        return Service(
            "redis", self.local, command, is_ready=create_readiness_check(redis.Redis.from_url(BROKER_URL).ping)
        )

    def _create_site(self):
        settings = {"HOME": self.site_home, "SITE_URL": SITE_URL, "DATABASE_URL": DATABASE_URL, "LEASE_S": LEASE_S}
        settings |= {"BROKER_URL": BROKER_URL, "MAX_SUBMISSIONS_PER_DAY": 1_000_000, "WEB_PROCESSES": 2}
        settings |= {"REGISTRY_URL": SITE_URL, "REGISTRY_INTERNAL_URL": f"http://{REGISTRY_ADDRESS}"}
        settings |= {"PACKAGE_INDEX_URL": self.package_index.url, "MAX_TEAM_MB": 1000, **self.blob_store.site_settings}
        self._settings = {f"BLINDRUN_{name}": str(value) for name, value in settings.items()}
        is_serving = create_readiness_check(lambda: httpx.get(SITE_URL, timeout=30).raise_for_status())

        def is_ready(site):
            return "Serving on" in site.read_new_output() and is_serving(site)

        command = [*BLINDRUN, "serve", "--host", LOCAL_ADDRESS]
        return Service("site", self.local, command, is_ready=is_ready, variables=self._settings)

    def _create_registry(self, certificate):
        (directory := self.local.directory / "registry").mkdir()
        realm = f"{SITE_URL}/registry/token"
        command = configure_registry(directory, REGISTRY_ADDRESS, realm=realm, certificate=certificate)
        is_ready = create_readiness_check(lambda: httpx.get(f"http://{REGISTRY_ADDRESS}/v2/"))
        return Service("registry", self.local, command, is_ready=is_ready)

    def _create_engine(self, machine):
        (config := machine.directory / "daemon.json").write_text("{}")
        command = ["dockerd", "--host", get_engine_url(machine), "--config-file", config, "--userns-remap=default"]
        command += ["--data-root", machine.directory / "engine", "--exec-root=/run/engine", "--pidfile=/run/engine.pid"]
        command += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        command += ["--exec-opt=native.cgroupdriver=cgroupfs", f"--cgroup-parent=/{machine.directory.parent.name}"]
        is_ready = create_readiness_check(lambda: connect(get_engine_url(machine)).close())
        return Service(f"docker-{machine.name}", machine, command, is_ready=is_ready)

    def _create_worker(self, name, machine, token):
        # On a tmpfs, a worker would hold a training stage's output in memory instead of on a loop device.
        self.homes[name] = machine.add_ext4_disk(name, size_mb=256)
        command = [*BLINDRUN, "worker", "--home", self.homes[name], "--site", SITE_URL, "--broker", BROKER_URL]
        command += ["--evaluator"] if name == EVALUATOR_NAME else []
        variables = {"DOCKER_HOST": get_engine_url(machine), "BLINDRUN_WORKER_TOKEN": token}
        return Service(
            name,
            machine,
            command,
            is_ready=lambda worker: "Claiming runs" in worker.read_new_output(),
            variables=variables,
        )
