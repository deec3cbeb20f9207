"""A package index on loopback, generated wheels for it, and a runtime image that is only good for building on."""

import base64
import hashlib
import io
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.utils import canonicalize_name

from tests.support.images import build_tar, make_member, write_layers_archive

SITE_PACKAGES = "usr/local/lib/python3.13/site-packages"


def build_zip(files, *, comment=b""):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = comment
        for name, content in files.items():
            archive.writestr(name if isinstance(name, zipfile.ZipInfo) else zipfile.ZipInfo(name), content, 8)
    return buffer.getvalue()


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory


def format_metadata(name, version, requires=()):
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return "\n".join([*lines, *(f"Requires-Dist: {requirement}" for requirement in requires)]) + "\n"


class PackageIndex(ThreadingHTTPServer):
    """A simple repository of `files`, by file name. `requests` has each requested path."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests, self.listed_hashes, self.credentials = {}, [], {}, ""
        self.downloads_allowed = threading.Event()
        self.downloads_allowed.set()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/simple"

    def add_wheel(self, name, version="1.0", *, requires=(), files=None, tag="py3-none-any"):
        """Publish a wheel, by default with a module that has its VERSION. Return its SHA-256."""
        info, file_name = f"{name}-{version}.dist-info", f"{name}-{version}-{tag}.whl"
        self.files[file_name] = build_zip(
            {
                f"{name}.py": f"VERSION = {version!r}  # {tag}\n",
                f"{info}/METADATA": format_metadata(name, version, requires),
                f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
                **(files or {}),
            }
        )
        return hashlib.sha256(self.files[file_name]).hexdigest()

    def hold_download(self, file_name):
        """Block until the download of `file_name` may proceed."""
        self.downloads_allowed.wait(120)

    def render_page(self, project):
        links = []
        for name, content in self.files.items():
            if canonicalize_name(name.partition("-")[0]) == project:
                digest = self.listed_hashes.get(name, hashlib.sha256(content).hexdigest())
                links.append(f'<a href="/files/{name}{digest and f"#sha256={digest}"}">{name}</a>')
        return "\n".join(links).encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        index, (section, _, name) = self.server, self.path.strip("/").partition("/")
        index.requests.append(self.path)
        if section == "files":
            index.hold_download(name)
        content = index.render_page(name) if section == "simple" else index.files.get(name, b"")
        status = 200 if content else 404
        authorization = f"Basic {base64.b64encode(index.credentials.encode()).decode()}"
        if index.credentials and self.headers["Authorization"] != authorization:
            status, content = 401, b""
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if section == "simple" else "application/octet-stream")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def run_package_index(index_class=PackageIndex):
    with index_class() as index:
        index.handle_error = lambda *_: None  # the resolver closes a download once it has the metadata
        threading.Thread(target=index.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield index
        finally:
            index.downloads_allowed.set()
            index.shutdown()


def write_stub_runtime(path, *upper_layers, config=None):
    """Write an image with the files that identify Python 3.13, glibc 2.36 and the package `preinstalled` 1.0."""
    base_layer = [
        make_member("usr/local/bin/python3.13", "stub", mode=0o755),
        make_member("usr/local/bin/python3", type=tarfile.SYMTYPE, linkname="python3.13"),
        make_member("lib", type=tarfile.SYMTYPE, linkname="usr/lib"),
        make_member("usr/lib/x86_64-linux-gnu/libc.so.6", "GLIBC_2.4\0GLIBC_2.36\0"),
        make_member(
            f"{SITE_PACKAGES}/preinstalled-1.0.dist-info/METADATA", format_metadata("preinstalled", "1.0", ["omitted"])
        ),
    ]
    return write_layers_archive(path, [*map(build_tar, [base_layer, *upper_layers])], config=config)
