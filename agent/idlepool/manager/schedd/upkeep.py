"""What the schedd does as time passes."""

from idlepool.manager.schedd.queue import JobQueue


def tick(queue: JobQueue, now: float) -> bool:
    """`now` is the wall clock. True if matching is worth while."""
    return False
