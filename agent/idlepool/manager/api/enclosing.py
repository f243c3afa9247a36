"""A job's small files travel in the messages that name them, which spares a request for each."""

import hashlib
import sqlite3
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import islice

from msgspec.structs import replace

from idlepool.errors import UserError
from idlepool.manager.api.routing import Call
from idlepool.manager.file_store import FileStore
from idlepool.manager.hub import CannotSave
from idlepool.protocol.api import Delivery
from idlepool.protocol.channel import MAX_ENCLOSED_OUTPUTS, Finished, Offer
from idlepool.protocol.files import FileEntry

# They are read and written while the agents wait.
_MOST_INPUTS = 4
_MOST_DELIVERED = 200
_LARGEST_BYTES = 8 << 10


def with_small_inputs(call: Call, offer: Offer) -> Offer:
    queue = call.pool.hub.core.queue
    if not (job := queue.held_by(call.caller.id, offer.attempt)):
        return offer
    enclosed = _contents(call.pool.files, queue.cluster_of(job).record.owner, offer.inputs.staged(), _MOST_INPUTS)
    return replace(offer, enclosed=enclosed, may_enclose_bytes=0 if call.pool.room.was_short else _LARGEST_BYTES)


def keep_small_outputs(call: Call, owner: str, finished: Finished) -> None:
    """Before the report is handled, so that its commit makes them safe too. If this raises, the agent repeats it."""
    enclosed, named = finished.enclosed, {(entry.sha256, entry.size) for entry in finished.outputs.stored()}
    if len(enclosed) > MAX_ENCLOSED_OUTPUTS or (size := sum(map(len, enclosed.values()))) > _LARGEST_BYTES:
        raise UserError("a report encloses more than it was allowed")
    for sha256, content in enclosed.items():
        if (sha256, len(content)) not in named or hashlib.sha256(content).hexdigest() != sha256:
            raise UserError("a report encloses a file that is not one of its outputs")
    try:
        call.pool.room.at_any_cost(partial(call.pool.files.keep_enclosed, owner, enclosed, time.time()))
        call.pool.quotas.note_stored(owner, size)
    except sqlite3.Error as failure:
        raise CannotSave(str(failure)) from failure


def small_outputs(call: Call, deliveries: Iterable[Delivery]) -> dict[str, bytes]:
    entries = (entry for each in deliveries if each.outputs for entry in each.outputs.stored())
    return _contents(call.pool.files, call.caller.name, entries, _MOST_DELIVERED)


def _contents(files: FileStore, user: str, entries: Iterable[FileEntry], most: int) -> dict[str, bytes]:
    """One that cannot be read is left out. It will be asked for, and the answer will say why."""
    contents = {}
    for entry in islice((each for each in entries if each.size <= _LARGEST_BYTES), most):
        with suppress(OSError, sqlite3.Error):
            # A byte more, so that one that is too long shows it.
            if (content := files.start_of(user, entry.sha256, entry.size + 1)) is not None:
                contents[entry.sha256] = content
    return contents
