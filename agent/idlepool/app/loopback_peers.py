"""Whose program is at the other end of a connection on loopback.

It matters on Linux, where every account can read every command line, and so the address that a browser is started with.
"""

import ipaddress
import sys
from contextlib import suppress
from pathlib import Path

from idlepool.accounts import SUPERUSER, this_account

End = tuple[str, int]


def is_another_accounts(theirs: End, ours: End, tables: Path = Path("/proc/net")) -> bool:
    """Root is let through, since WSL and port forwarders call as root. So is anyone, where there is no such table."""
    owners: dict[tuple[End, End], int] = {}
    ports = (f":{theirs[1]:04X} ", f":{ours[1]:04X} ")
    for name in ("tcp", "tcp6"):
        with suppress(OSError):
            for line in (tables / name).read_text().splitlines():
                if all(port in line for port in ports):
                    columns = line.split()
                    owners[_end(columns[1]), _end(columns[2])] = int(columns[7])
    return bool(owners) and owners.get((theirs, ours)) not in (this_account(), SUPERUSER)


def _end(text: str) -> End:
    """The kernel prints an address as 32-bit words in the machine's byte order: see proc_net(5)."""
    words, port = text.split(":")
    packed = b"".join(int(words[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(words), 8))
    address = ipaddress.ip_address(packed)
    return str(getattr(address, "ipv4_mapped", None) or address), int(port, 16)
