import os
import socket
import sys

import pytest

from idlepool.app import loopback_peers
from idlepool.app.loopback_peers import is_another_accounts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the table")


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_INET6][: 1 + socket.has_dualstack_ipv6()])
def test_the_kernel_says_whose_a_connection_is(family, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(family) as client:
        ours = server.getsockname()
        client.connect(ours if family == socket.AF_INET else (f"::ffff:{ours[0]}", ours[1]))
        connection, theirs = server.accept()
        with connection:
            assert not is_another_accounts(theirs, ours)
            monkeypatch.setattr(loopback_peers, "this_account", lambda: os.geteuid() + 1)
            monkeypatch.setattr(loopback_peers, "SUPERUSER", os.geteuid() + 2)
            assert is_another_accounts(theirs, ours)


def test_a_system_with_no_table_lets_the_link_decide(tmp_path):
    assert not is_another_accounts(("127.0.0.1", 50000), ("127.0.0.1", 50001), tmp_path)
