"""The last step of a submit: jobs that are checked, numbered and uploaded go into the ledger and then the queue."""

import socket
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import NamedTuple

from idlepool.database import DiskFull
from idlepool.home import Home
from idlepool.protocol.api import ClusterSubmission, Submission
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.https import Unreachable
from idlepool.protocol.names import plain_name
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.destination import Destination
from idlepool.submitter.intentions import Intention
from idlepool.submitter.ledger import Ledger

_TRIES = 10


class Parcel(NamedTuple):
    clusters: list[ClusterSubmission]
    destinations: dict[int, list[Destination]]
    intentions: list[Intention]


Post = Callable[[Submission], None]


def send(home: Home, parcel: Parcel, post: Post) -> None:
    with closing(Ledger(home)) as ledger:
        ledger.record(parcel.destinations, time.time(), parcel.intentions)
        post(Submission(plain_name(socket.gethostname()), parcel.clusters))
        with suppress(DiskFull):  # The jobs are queued all the same, and the shadow confirms what it finds there.
            ledger.confirm(parcel.destinations)


def post_for_a_while(client: PoolClient, submission: Submission) -> None:
    """The manager may have taken it and only the answer been lost, so keep asking: asking twice queues it once."""
    for tries, delay in enumerate(retry_delays(3), start=1):
        try:
            client.submit(submission)
            return
        except Unreachable as obstacle:
            if tries == _TRIES:
                check = f"Before submitting again, see whether `idlepool q {submission.clusters[0].id}` shows the jobs."
                raise Unreachable(obstacle.cause, fix=check) from None
            time.sleep(delay)
