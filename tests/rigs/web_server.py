"""A web server on loopback, which can misbehave to order."""

import hashlib
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if self._answered_to_order():
            return
        server = self.server
        if (content := server.files.get(self.path.partition("?")[0])) is None:
            self._answer(404)
            return
        start, headers = 0, {"ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if self.headers["If-Range"] == headers["ETag"]:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        if self.path.endswith("/"):
            headers["Content-Type"] = "text/html"
        length = {"Content-Length": len(content) - start} if server.states_length else {}
        self._answer(206 if start else 200, headers | length)
        with suppress(ConnectionError):
            self.wfile.write(content[start:][: server.breaks_after])
        server.after_each()

    def do_HEAD(self):
        content = self.server.files.get(self.path.partition("?")[0])
        self._answer(404) if content is None else self._answer(200, {"Content-Length": len(content)})

    def do_PUT(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        if not self._answered_to_order():
            self.server.files[self.path] = content
            self._answer(201)

    def _answered_to_order(self):
        self.server.requests.append(self.headers)
        if not self.server.answers:
            return False
        self._answer(*self.server.answers.pop(0))
        return True

    def _answer(self, status, headers=()):
        self.send_response(status)
        for name, value in dict(headers).items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def web_server(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.answers = {}, [], []
        server.breaks_after, server.states_length, server.after_each = None, True, lambda: None
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if tls else 'http'}://{server.address}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
