"""A web server on loopback, to stand for a webhook or for another origin."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.services import free_port


class WebServer:
    """Listens only inside its `with` block. `requests` gathers their bodies."""

    def __init__(self):
        self.port, self.requests = free_port(), []
        self.url = f"http://127.0.0.1:{self.port}/"

    def __enter__(self):
        requests = self.requests

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                requests.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.end_headers()

            do_GET = do_POST = answer

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
