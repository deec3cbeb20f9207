import hashlib
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from typer.testing import CliRunner

from blindrun.cli import app
from blindrun_tasks.errors import InputError
from blindrun_tasks.sources.base.importer import Release
from blindrun_tasks.sources.corpora import hatecheck, xhate999
from blindrun_tasks.sources.pipeline.download import download_release
from tests.tasks.bundles import read_directory

FILES = {"a.txt": b"one", "deep/b.txt": b"two"}


@pytest.fixture
def serve():
    servers = []

    def serve(directory):
        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)))
        Thread(target=servers[-1].serve_forever, args=(0.01,)).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def release(serve, tmp_path):
    (tmp_path / "site/deep").mkdir(parents=True)
    for name, content in FILES.items():
        (tmp_path / "site" / name).write_bytes(content)
    return Release(
        serve(tmp_path / "site"), {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    )


@pytest.mark.parametrize(("served", "message"), [(b"tampered", "checksum"), (None, "returned 404")])
def test_invalid_file_is_discarded_and_download_resumes(release, tmp_path, served, message):
    published = tmp_path / "site/deep/b.txt"
    published.write_bytes(served) if served else published.unlink()
    with pytest.raises(InputError, match=message):
        download_release(release, tmp_path / "copy")
    assert read_directory(tmp_path / "copy") == {"a.txt": b"one"}
    published.write_bytes(b"two")
    assert download_release(release, tmp_path / "copy") == 1
    assert read_directory(tmp_path / "copy") == FILES


def test_modified_local_file_is_not_overwritten(release, tmp_path):
    (tmp_path / "a.txt").write_text("local edit")
    with pytest.raises(InputError, match="differs from the published"):
        download_release(release, tmp_path)
    assert (tmp_path / "a.txt").read_text() == "local edit"


def test_pinned_checksums_match_published_corpus(serve, data_directory, tmp_path):
    assert download_release(xhate999.RELEASE, tmp_path, serve(data_directory / "xhate999")) == 22


@pytest.mark.parametrize(("source", "flags"), [("tweeteval", ["--dataset", "hate"]), ("hatecheck", [])])
def test_download_flag_fetches_and_prepares_corpus(serve, data_directory, tmp_path, source, flags):
    download_flags = ["--download", "--url", serve(data_directory / source)]
    for name, path, extra_flags in (("a", tmp_path / "copy", download_flags), ("b", data_directory / source, [])):
        result = CliRunner().invoke(
            app, ["prepare", source, str(path), "-o", str(tmp_path / name), *flags, *extra_flags]
        )
        assert result.exit_code == 0, result.exception
    assert read_directory(tmp_path / "a") == read_directory(tmp_path / "b")


def test_download_flag_rejects_mirror_with_other_files(serve, tmp_path):
    for name in hatecheck.RELEASE.checksums:
        (tmp_path / name).write_text("something else")
    flags = ["--download", "--url", serve(tmp_path), "-o", str(tmp_path / "bundle")]
    result = CliRunner().invoke(app, ["prepare", "hatecheck", str(tmp_path / "copy"), *flags])
    assert "checksum" in str(result.exception)
    assert not (tmp_path / "copy").exists()
