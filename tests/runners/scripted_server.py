"""An HTTP server that returns a fixed sequence of responses."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


@contextmanager
def run_scripted_server(*responses):
    """Serve `responses`, pairs of a status and headers, in order.

    Yield the URL, and a list of each request's path and body.
    """
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers = responses[len(requests)]
            requests.append((self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))))
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"{}")

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()
