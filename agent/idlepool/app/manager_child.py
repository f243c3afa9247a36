"""A manager that lasts as long as the process that started it. Its argument, if any, is where to listen."""

import sys

from idlepool.app.roles import be_manager
from idlepool.app.tethered import follow_parent
from idlepool.errors import UserError
from idlepool.home import Home

if __name__ == "__main__":
    follow_parent()
    try:
        be_manager(Home.current(), next(iter(sys.argv[1:]), None))
    except UserError as mistake:
        sys.exit(f"idlepool: {mistake}")
