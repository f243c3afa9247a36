"""A real HTTP proxy, tinyproxy, on one of a switch's machines."""

import subprocess
from contextlib import contextmanager

from rigs.waiting import wait_until

_PORT = 3128


@contextmanager
def running_proxy(machine, folder, *settings):
    """Gives its `host:port`."""
    file, address = folder / "tinyproxy.conf", f"{machine.address}:{_PORT}"
    file.write_text("\n".join([f"Port {_PORT}", f"Listen {machine.address}", "LogLevel Critical", *settings, ""]))
    with subprocess.Popen([*machine.launcher, "tinyproxy", "-d", "-c", file], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: address in machine.run("ss", "-Hltn"), "the proxy to listen")
            yield address
        finally:
            process.kill()


def set_proxy_variables(account, **variables):
    account.env = {name: value for name, value in account.env.items() if not name.lower().endswith("_proxy")}
    account.env.update(variables)
