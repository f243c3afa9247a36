"""This system's kind of control socket."""

import sys

if sys.platform == "win32":
    from idlepool.workstation.control.pipe import Connection, account_of, dial, listen, origin_of, send_or_hang_up
else:
    from idlepool.workstation.control.unix import Connection, account_of, dial, listen, origin_of, send_or_hang_up

__all__ = ["Connection", "account_of", "dial", "listen", "origin_of", "send_or_hang_up"]
