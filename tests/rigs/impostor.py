"""A server that poses as a manager, and keeps every byte that it is sent: as it came, and deciphered."""

import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress

import msgspec


class _Recording(socketserver.BaseRequestHandler):
    def handle(self):
        server, incoming, outgoing, heard = self.server, ssl.MemoryBIO(), ssl.MemoryBIO(), b""
        tls = server.context.wrap_bio(incoming, outgoing, server_side=True)
        with suppress(OSError):
            while piece := self.request.recv(1 << 16):
                server.on_the_wire.extend(piece)
                incoming.write(piece)
                with suppress(ssl.SSLWantReadError):
                    while plain := tls.read():
                        server.deciphered.extend(plain)
                        heard += plain
                if answer := self._answer_to(heard):
                    tls.write(answer)
                    heard = b""
                self.request.sendall(outgoing.read())

    def _answer_to(self, heard):
        if heard.startswith(b"POST /v1/authority") and heard.endswith(b"null"):
            body = msgspec.json.encode(self.server.claimed)
            return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
        if b"Bearer" in heard or heard.endswith(b"}"):
            return b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"
        return b""


@contextmanager
def impostor(host, own, claimed):
    """Its certificate is from the authority `own`. Asked for its authority, it shows `claimed`, which is no secret."""
    with socketserver.ThreadingTCPServer((host, 0), _Recording) as server:
        server.daemon_threads = True
        server.context, server.claimed = own.server_context(), claimed.certificate_der
        server.on_the_wire, server.deciphered = bytearray(), bytearray()
        server.address = f"{host}:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()
