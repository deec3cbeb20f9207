import hashlib
import shutil
import threading
import uuid
import zipfile
from types import SimpleNamespace

from blindrun_runners.job import SandboxLimits
from blindrun_runners.sandbox import Sandbox
from blindrun_runners.transport.protocol import Assignment, SystemFiles
from blindrun_runners.worker.api_client import LeaseLostError, WorkerApiClient
from blindrun_runners.worker.attempt import retry_request, run_attempt
from blindrun_runners.worker.cache import WorkerCache
from blindrun_runners.worker.lease import Lease
from tests.runners.scripted_server import run_scripted_server
from tests.support.images import write_busybox_archive


def test_retry_delay_follows_retry_after_header():
    delays_s = []
    stop_event = SimpleNamespace(is_set=lambda: False, wait=delays_s.append)
    with run_scripted_server((429, {"Retry-After": "7"}), (429, {"Retry-After": "9999"}), (429, {}), (200, {})) as (
        url,
        _,
    ):
        retry_request(lambda: WorkerApiClient(url, "token").reset_leases(crashed=False), stop_event)
    assert delays_s == [7, 60, 1]


def test_heartbeats_continue_after_lease_is_lost():
    heartbeats = threading.Semaphore(0)

    def send_heartbeat(*_):
        heartbeats.release()
        raise LeaseLostError

    with Lease(SimpleNamespace(send_heartbeat=send_heartbeat), SimpleNamespace(heartbeat_s=0.01)) as lease:
        assert all(heartbeats.acquire(timeout=30) for _ in range(3))
        assert lease.cancelled.is_set()


def test_evicted_image_is_reloaded_within_same_attempt(docker_client, tmp_path):
    archive, started_images = write_busybox_archive(tmp_path / "image.tar", files={"mark": uuid.uuid4().hex}), []
    with zipfile.ZipFile(tmp_path / "train.zip", "w") as train:
        train.writestr("train.jsonl", "")
    files = {hashlib.sha256(path.read_bytes()).hexdigest(): path for path in (archive, tmp_path / "train.zip")}
    image, train = files

    class LocalFileClient(WorkerApiClient):
        def download(self, assignment, digest, destination, *, on_size):
            yield shutil.copyfile(files[digest], destination)

    class EvictingSandbox(Sandbox):
        def run(self, job, *args, **options):
            if not started_images:
                docker_client.api.remove_image(job.image)
            started_images.append(job.image)
            return super().run(job, *args, **options)

    assignment = Assignment(
        run=1,
        attempt=1,
        heartbeat_s=60,
        image=image,
        max_unpacked_image_bytes=2**30,
        command="true",
        files=SystemFiles(inputs=None, train=train),
        limits=SandboxLimits(cpus=1, memory_mb=64, time_s=60, output_mb=1, output_files=10, tmp_mb=4),
    )
    with (
        run_scripted_server((200, {})) as (url, requests),
        EvictingSandbox(docker_client, owner=str(tmp_path)) as sandbox,
    ):
        api_client = LocalFileClient(url, "token")
        run_attempt(
            Lease(api_client, assignment), sandbox, WorkerCache(tmp_path / "cache", api_client, docker_client), ()
        )
    docker_client.api.remove_image(started_images[1])
    ((path, report),) = requests
    assert path.endswith("/report")
    assert b'"ending":"finished"' in report
