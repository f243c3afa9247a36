"""What a Windows service runs: its arguments are its name, its role, and the folder that was prepared for it."""

import os
import sys
from pathlib import Path

assert sys.platform == "win32"

from idlepool.app import roles
from idlepool.home import Home
from idlepool.workstation.windows.service import serve


def _work(role: str, folder: Path) -> None:
    if role == "manager":
        roles.be_manager(Home.at(folder))
    else:
        os.environ["PROGRAMDATA"] = str(folder.parent)  # A service's environment need not be its installer's.
        roles.be_workstation(Home.system(), policy_file=None, name=None, tray=False)


if __name__ == "__main__":
    serve(sys.argv[1], lambda: _work(sys.argv[2], Path(sys.argv[3])))
