"""The two backends for the site's files. Each is read directly, and not through the site."""

import random
from secrets import token_hex

from tests.soak.machines import Service, create_readiness_check
from tests.support.ports import BLOCK_STARTS
from tests.support.services import S3_PORT_OPTIONS, configure_s3_server

BUCKET, PREFIX = "blindrun", "files"


def choose_s3_ports(root):
    """Return the S3 server's ports for the soak test in the directory `root`.

    They differ between soak tests, because they name sockets in the shared /tmp. They are below other tests' ports.
    """
    ports = random.Random(root.name).sample(range(10_000, BLOCK_STARTS.start), len(S3_PORT_OPTIONS))
    return dict(zip(S3_PORT_OPTIONS, ports, strict=True))


class DirectoryStore:
    def __init__(self, _, site_home):
        self._root, self.site_settings, self.services = site_home / "files", {}, []

    def read_objects(self):
        """Yield the name and the content of each stored object."""
        paths = (path for path in self._root.rglob("*") if path.is_file())
        return ((path.relative_to(self._root).as_posix(), path.read_bytes()) for path in paths)


class S3Store:
    """A bucket on a SeaweedFS server, which keeps its data when it is killed."""

    def __init__(self, machine, _):
        import boto3
        from botocore.config import Config

        ports = choose_s3_ports(machine.directory.parent)
        url, key, secret = f"http://127.0.0.1:{ports['s3.port']}", token_hex(8), token_hex(16)
        self.site_settings = {"S3_ENDPOINT_URL": url, "S3_BUCKET": BUCKET, "S3_PREFIX": PREFIX}
        self.site_settings |= {"S3_ACCESS_KEY": key, "S3_SECRET_KEY": secret}
        credentials = {"aws_access_key_id": key, "aws_secret_access_key": secret}
        config = Config(retries={"total_max_attempts": 1})
        self._client = boto3.client("s3", "us-east-1", endpoint_url=url, config=config, **credentials)
        (directory := machine.directory / "s3").mkdir()
        command = configure_s3_server(directory, ports, key, secret)
        self.services = [Service("s3", machine, command, is_ready=create_readiness_check(self._write_probe))]

    def read_objects(self):
        """Yield the name and the content of each stored object."""
        for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{PREFIX}/"):
            for key in (item["Key"] for item in page.get("Contents", [])):
                yield key.removeprefix(f"{PREFIX}/"), self._client.get_object(Bucket=BUCKET, Key=key)["Body"].read()

    def _write_probe(self):
        """Write an object outside the site's prefix, or raise ConnectionError."""
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            if not self._client.list_buckets()["Buckets"]:
                self._client.create_bucket(Bucket=BUCKET)
            self._client.put_object(Bucket=BUCKET, Key="probe", Body=bytes(4096))
        except (BotoCoreError, ClientError) as error:
            raise ConnectionError from error


BLOB_STORES = {"s3": S3Store, "directory": DirectoryStore}
