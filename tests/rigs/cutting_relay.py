"""A relay on loopback that cuts each connection once it has carried so many bytes."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress

import msgspec

from idlepool.protocol.credentials import load_credentials, save_credentials


class _Carrier(socketserver.BaseRequestHandler):
    def handle(self):
        relay, carried = self.server, 0
        with suppress(OSError), socket.create_connection(relay.target) as manager:
            other = {self.request: manager, manager: self.request}
            while carried < relay.cut_after and not relay.is_closed:
                for source in select.select(list(other), [], [], 0.1)[0]:
                    if not (piece := source.recv(1 << 16)):
                        return
                    other[source].sendall(piece)
                    carried += len(piece)
                    with relay.lock:
                        relay.carried += len(piece)
            with relay.lock:
                relay.cuts += 1
            relay.on_cut()


@contextmanager
def cutting_relay(manager, account, cut_after=float("inf"), on_cut=lambda: None):
    """Stands between `account` and the manager. Counts `cuts`, and the bytes `carried` either way."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Carrier) as relay:
        relay.target = ("127.0.0.1", int(manager.address.rpartition(":")[2]))
        relay.cut_after, relay.on_cut, relay.lock = cut_after, on_cut, threading.Lock()
        relay.cuts, relay.carried, relay.is_closed = 0, 0, False
        addresses = (f"127.0.0.1:{relay.server_address[1]}",)
        save_credentials(account.home, msgspec.structs.replace(load_credentials(account.home), addresses=addresses))
        threading.Thread(target=relay.serve_forever, args=(0.05,)).start()
        try:
            yield relay
        finally:
            relay.is_closed = True
            relay.shutdown()
