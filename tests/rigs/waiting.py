"""Waiting on a condition instead of for a time."""

import time


def wait_until(condition, what, timeout=90, interval=0.02):
    """Return the condition's first true value. `what` may be a function, to describe the state at the time-out."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what() if callable(what) else what}")
        time.sleep(interval)
    return value
