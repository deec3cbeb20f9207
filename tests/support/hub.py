"""A local Hugging Face hub server with one model."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODEL, COMMIT = "some/model", "c0ffee" + "0" * 34
FILES = {"config.json": b"{}", "model.safetensors": b"the weights", "pytorch_model.bin": b"again", "tf_model.h5": b"tf"}


class HubRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = self.path.partition("?")[0], self.server.files
        if path.startswith(f"/api/models/{MODEL}/tree/"):
            tree = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in files.items()
            ]
            body = json.dumps(tree).encode()
        elif path.startswith(f"/api/models/{MODEL}"):
            info = {"id": MODEL, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
            body = json.dumps(info).encode()
        elif (body := files.get(path.removeprefix(f"/{MODEL}/resolve/{COMMIT}/"))) is None:
            self.send_error(404)
            return
        self.send_response(200)
        for header in {
            "Content-Length": len(body),
            "ETag": hashlib.sha1(body).hexdigest(),
            "X-Repo-Commit": COMMIT,
        }.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.server.downloads.append(path)
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def run_private_hub(files=FILES):
    """Serve `files`. Yield the environment variables that select this hub, and a list of the downloaded paths."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRequestHandler) as server:
        server.downloads, server.files = [], files
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield (
            {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_DISABLE_TELEMETRY": "1"},
            server.downloads,
        )
        server.shutdown()
