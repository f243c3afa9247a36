"""A shadow with no job left stays for a moment. Whoever awaited the last one often submits the next at once."""

import time
from contextlib import closing, suppress

from idlepool import clock
from idlepool.errors import UserError
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.ledger import Ledger

_LINGER_SECONDS = 2
_GLANCE_SECONDS = 0.02


def await_more_jobs(ledger: Ledger) -> bool:
    """False if none comes."""
    deadline = clock.steady() + _LINGER_SECONDS
    while clock.steady() < deadline:
        if ledger.confirmed():
            return True
        time.sleep(_GLANCE_SECONDS)
    # A command may have left jobs to us that only the manager is sure of: its submit was cut short, or it was restored.
    with suppress(UserError), closing(PoolClient(ledger.home)) as client:
        return bool(client.open_clusters())
    return False
