"""A job's small inputs travel with its offer, which spares the workstation a request for each."""

import sqlite3
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from idlepool.manager.api.routing import Call
from idlepool.protocol.channel import Offer

# They are read while the agents wait.
_MOST_FILES = 4
_LARGEST_BYTES = 8 << 10


def with_small_inputs(call: Call, offer: Offer) -> Offer:
    """One that cannot be read is left out. The workstation will ask for it, and be told why."""
    queue, files = call.pool.hub.core.queue, call.pool.files
    if not (job := queue.held_by(call.caller.id, offer.attempt)):
        return offer
    owner, enclosed = queue.cluster_of(job).record.owner, {}
    for entry in islice((each for each in offer.inputs.staged() if each.size <= _LARGEST_BYTES), _MOST_FILES):
        with suppress(OSError, sqlite3.Error):
            if files.has(owner, entry.sha256):
                with files.path(entry.sha256).open("rb") as file:
                    enclosed[entry.sha256] = file.read(entry.size + 1)  # So that one that is too long shows it.
    return replace(offer, enclosed=enclosed)
