import os
import random
import socket
import tracemalloc
from datetime import timedelta

import pytest
from django.core.files.storage import default_storage
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone
from urllib3.exceptions import SSLError

from blindrun.models import Image, Layer
from blindrun.storage import blobs
from blindrun.storage.blob_references import get_required_digests
from blindrun.storage.cleanup import clean_scratch, clean_storage

NO_GRACE_PERIOD = timedelta(0)
s3_only = pytest.mark.parametrize("storage", ["s3"], indirect=True)


def store_bytes(content):
    with blobs.create_scratch_directory() as directory:
        (directory / "file").write_bytes(content)
        return blobs.store_blob(directory / "file")


def test_blob_supports_random_access(storage):
    content = random.Random(0).randbytes(3 << 20)
    with blobs.open_blob(store_bytes(content)) as file:
        assert file.size == file.seek(0, os.SEEK_END) == len(content)
        for start, length in [(0, 10), (2 << 20, 2 << 20), (5, 1 << 20), (len(content), 1), (0, len(content))]:
            file.seek(start)
            assert file.read(length) == content[start : start + length]
    with blobs.open_blob(store_bytes(b"")) as file:
        assert file.read() == b""
    with pytest.raises(FileNotFoundError):
        blobs.open_blob("0" * 64)


@s3_only
def test_large_blob_is_streamed_and_resumes_after_disconnect(storage, settings, tmp_path):
    store_bytes(b"initialises the S3 client")
    with (tmp_path / "large").open("wb") as file:
        for index in range(80):
            file.write(bytes([index]) * (1 << 20))
    tracemalloc.start()
    try:
        with blobs.open_blob(blobs.store_blob(tmp_path / "large")) as file:
            for index in range(80):
                assert file.read(1 << 20) == bytes([index]) * (1 << 20)
                if index == 3:
                    assert list(settings.FILE_UPLOAD_TEMP_DIR.iterdir()) == []
                    file.file.raw._body._raw_stream.connection.sock.shutdown(socket.SHUT_RDWR)
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


@s3_only
def test_read_resumes_after_tls_error(storage):
    def raise_tls_error(_):
        raise SSLError("bad record")

    content = random.Random(0).randbytes(3 << 20)
    with blobs.open_blob(store_bytes(content)) as file:
        start = file.read(10)
        file.file.raw._body._raw_stream.read = raise_tls_error
        assert start + file.read() == content


@s3_only
def test_worker_gets_503_when_s3_denies_access(storage, scenario, client, settings):
    scenario.submit()
    run = scenario.claim_run().run
    default = settings.STORAGES["default"]
    settings.STORAGES = {
        **settings.STORAGES,
        "default": {**default, "OPTIONS": {**default["OPTIONS"], "secret_key": "x"}},
    }
    url = f"/api/worker/runs/{run}/attempts/1/files/{scenario.image.archive}"
    assert client.get(url, headers={"Authorization": f"Bearer {scenario.worker_token}"}).status_code == 503


def test_cleanup_deletes_only_blobs_unreferenced_for_grace_period(storage, scenario):
    scenario.submit()
    assert scenario.process_submission().state == "finished"
    part, layer, orphan, stored_again = (store_bytes(content) for content in (b"part", b"layer", b"orphan", b"again"))
    Image.objects.filter(pk=scenario.image.pk).update(parts=[part])
    Layer.objects.create(blob=layer, size=1, diff_id="", unpacked_bytes=1)
    before = blobs.list_digests()
    clean_storage(grace_period=NO_GRACE_PERIOD)
    clean_storage()
    with blobs.lock_path(blobs.get_marker_directory()):  # as during a backup
        clean_storage(grace_period=NO_GRACE_PERIOD)
    assert blobs.list_digests() == before
    store_bytes(b"again")
    clean_storage(grace_period=NO_GRACE_PERIOD)
    assert blobs.list_digests() == before - {orphan} >= {*get_required_digests(), part, layer, stored_again}


def test_cleanup_skips_storage_of_another_database(storage, db, caplog):
    clean_storage()
    digest = store_bytes(b"the first database's")
    MigrationRecorder.Migration.objects.update(applied=timezone.now())
    for _ in range(3):
        clean_storage(grace_period=NO_GRACE_PERIOD)
    assert blobs.list_digests() == {digest}
    assert "belong to another database" in caplog.text


@s3_only
def test_cleanup_aborts_stale_multipart_upload(storage, db):
    client, parameters = default_storage._client, default_storage._get_object_parameters("00/abandoned")
    upload = client.create_multipart_upload(**parameters)["UploadId"]
    client.upload_part(**parameters, UploadId=upload, PartNumber=1, Body=b"part")

    def list_uploads():
        return client.list_multipart_uploads(Bucket=parameters["Bucket"], Prefix=default_storage.location).get(
            "Uploads"
        )

    clean_storage()
    assert list_uploads()
    clean_storage(grace_period=timedelta(minutes=-1))
    assert not list_uploads()


@pytest.mark.parametrize("storage", ["filesystem"], indirect=True)
def test_cleanup_deletes_only_old_unlocked_scratch_files(storage, settings):
    root, upload = settings.FILE_UPLOAD_TEMP_DIR, blobs.LockingUploadHandler()
    upload.new_file("file", "slow.tar", "application/x-tar", 1)
    for name in ("tmpdead", "uploads"):
        (root / name).mkdir()
        (root / name / "1").touch()
    (root / "tmpdead.upload").touch()
    with blobs.create_scratch_directory(), upload.file:
        before = set(root.iterdir())
        clean_scratch()
        assert set(root.iterdir()) == before
        for path in before:
            os.utime(path, (0, 0))
        clean_scratch()
        assert before - set(root.iterdir()) == {root / "tmpdead", root / "tmpdead.upload"}
