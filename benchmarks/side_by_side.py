"""Four benchmarks, each on idlepool and then on a real HTCondor, with the ratios. One pool runs at a time."""

from collections.abc import Iterator
from pathlib import Path

import big_queue
import job_memory
import starting
import throughput
from contenders import htcondor_in
from figures import Figure
from rigs import htcondor_pool

_PARTS = (starting, throughput, big_queue, job_memory)


def measure(folder: Path) -> Iterator[Figure]:
    has_htcondor = htcondor_pool.can_run()
    if has_htcondor:
        print(f"Beside HTCondor {htcondor_pool.version()}", flush=True)
    else:
        print("Without HTCondor, which is installed into build/ when this is run as root with debootstrap and ip.")
    for part in _PARTS:
        ours = list(part.measure(folder / f"{part.__name__}-idlepool"))
        measured = part.measure(folder / f"{part.__name__}-htcondor", htcondor_in) if has_htcondor else ()
        theirs = {figure.name: figure.value for figure in measured}
        yield from (figure._replace(htcondor=theirs.get(figure.name)) for figure in ours)
