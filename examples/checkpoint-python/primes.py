"""Counts the primes below a limit, and saves its place whenever the pool asks."""

import json
import math
import signal
import sys
from pathlib import Path

STATE = Path("state.json")
asked = False


def ask(*_):
    global asked
    asked = True


signal.signal(signal.SIGUSR1, ask)
limit = int(sys.argv[1])
start, found = json.loads(STATE.read_text()) if STATE.exists() else (2, 0)
for number in range(start, limit):
    found += all(number % divisor for divisor in range(2, math.isqrt(number) + 1))
    if asked:
        STATE.write_text(json.dumps([number + 1, found]))
        sys.exit(85)

STATE.unlink(missing_ok=True)
print(f"{found} primes below {limit}")
