"""Real, private services for the tests and benchmarks. Each context manager yields a URL and cleans up after itself."""

import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

import httpx
import psycopg
import redis

from blindrun_runners.provision.conda import SEAWEEDFS
from blindrun_runners.provision.daemon import run_private_engine
from blindrun_runners.provision.engine_selection import find_existing_engine
from blindrun_runners.provision.packages import POSTGRES, REDIS
from tests.support.ports import find_free_port, find_free_ports


@contextmanager
def run_isolated_docker(home=None):
    """Yield the URL of an engine whose containers never run as the host's root.

    Callers with the same `home` share a private engine. TEST_DOCKER_HOST selects an engine, isolated or not.
    """
    if host := os.environ.get("TEST_DOCKER_HOST") or find_existing_engine(requires_isolation=True):
        yield host
        return
    with (
        create_temporary_directory() as temporary_directory,
        run_private_engine(home or temporary_directory, on_status=print, keep_images=False) as host,
    ):
        yield host


@contextmanager
def run_private_postgres():
    programs = require_program(POSTGRES).resolve().parent
    password, port = token_hex(16), find_free_port()
    url = f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
    with create_temporary_directory() as directory:
        (directory / "password").write_text(password)
        user_options = _assign_unprivileged_owner(directory, directory / "password")
        initdb = [programs / "initdb", "--pgdata=data", "--username=postgres", "--pwfile=password", "--no-sync"]
        initdb += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        subprocess.run(initdb, cwd=directory, check=True, stdout=subprocess.DEVNULL, **user_options)
        command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        command += ["--fsync=off", "--synchronous_commit=off", "--full_page_writes=off"]
        with run_server(
            command, directory, lambda: psycopg.connect(url).close(), stop_signal=signal.SIGQUIT, **user_options
        ):
            yield url


@contextmanager
def run_private_redis():
    port = find_free_port()
    url = f"redis://127.0.0.1:{port}/0"
    command = [require_program(REDIS), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with (
        create_temporary_directory() as directory,
        redis.Redis.from_url(url) as client,
        run_server(command, directory, client.ping, stop_signal=signal.SIGTERM),
    ):
        yield url


S3_PORT_OPTIONS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def configure_s3_server(directory, ports, key, secret):
    """Return the command of an S3 server with its files in `directory`. `ports` has one for each of S3_PORT_OPTIONS."""
    identity = {"name": "site", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [require_program(SEAWEEDFS), "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1000", "-volume.max=40"]
    command += ["-s3", "-s3.ip.bind=127.0.0.1", f"-s3.config={directory}/s3.json", "-s3.port.iceberg=0"]
    command += [f"-{part}.localSocket={directory}/{part}.sock" for part in ("filer", "s3")]
    return command + [f"-{name}={port}" for name, port in ports.items()]


def remove_s3_sockets(ports):
    """Remove the sockets that a stopped S3 server with `ports` has left. No option moves them out of /tmp."""
    for port in ports.values():
        for socket_path in Path("/tmp").glob(f"seaweedfs-*-grpc-{port}.sock"):
            socket_path.unlink()


@contextmanager
def run_private_s3():
    """Start an S3 server and yield the site's S3_* settings for an empty bucket."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    ports = dict(zip(S3_PORT_OPTIONS, find_free_ports(len(S3_PORT_OPTIONS)), strict=True))
    url, key, secret = f"http://127.0.0.1:{ports['s3.port']}", token_hex(8), token_hex(16)
    client = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id=key, aws_secret_access_key=secret)

    def ping():
        socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="blindrun")
            client.put_object(Bucket="blindrun", Key="ping", Body=bytes(4096))
        except (BotoCoreError, ClientError) as error:
            raise ConnectionError from error

    with create_temporary_directory() as directory:
        command = configure_s3_server(directory, ports, key, secret)
        with run_server(command, directory, ping, stop_signal=signal.SIGKILL):
            yield {"S3_ENDPOINT_URL": url, "S3_BUCKET": "blindrun", "S3_ACCESS_KEY": key, "S3_SECRET_KEY": secret}
    remove_s3_sockets(ports)


def require_program(program):
    if path := program.find():
        return path
    raise RuntimeError(f"The tests need {program.title}. Run `make test`, which installs it or says how to.")


@contextmanager
def create_temporary_directory():
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        yield Path(directory)


def _assign_unprivileged_owner(*paths):
    """If this process is root, give `paths` to `nobody` and return the subprocess options for that user.

    PostgreSQL does not run as root.
    """
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    for path in paths:
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


@contextmanager
def run_server(command, directory, ping, *, stop_signal, **options):
    """Run `command` in `directory` during the block, which starts when `ping` succeeds."""
    if setpriv := shutil.which("setpriv"):  # so that the server also ends when the tests are killed
        command = [setpriv, "--pdeathsig", stop_signal.name, *command]
    log = directory / "log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output, process_group=0, **options
        )
    try:
        _wait_until_ready(process, ping, log)
        yield
    finally:
        process.send_signal(stop_signal)
        process.wait()


def _wait_until_ready(process, ping, log):
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(psycopg.OperationalError, redis.ConnectionError, httpx.TransportError, ConnectionError):
            ping()
            return
        time.sleep(0.02)
    raise RuntimeError(f"The server did not start:\n{log.read_text()}")
