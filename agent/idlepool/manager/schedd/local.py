"""Jobs of the local and scheduler universes, whose machine is the shadow of the home that submitted them."""

from idlepool.manager.events import LocalRunReported
from idlepool.manager.schedd.queue import JobQueue


def take_report(queue: JobQueue, event: LocalRunReported, now: float) -> None:
    """`now` is the wall clock."""
