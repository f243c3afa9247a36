"""How long to wait before trying the manager again."""

import random
from collections.abc import Iterator


def retry_delays(longest: float = 30) -> Iterator[float]:
    """Growing, and jittered so that a pool's worth of callers do not all come back together."""
    delay = 0.2
    while True:
        yield delay * random.uniform(0.5, 1)
        delay = min(delay * 1.6, longest)
