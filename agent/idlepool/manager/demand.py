"""Tells the machines that would stay awake for work whether any waits for them.

One waiting group is proof enough for a machine, and a group that did not suit it is not tried again for a while.
"""

from dataclasses import dataclass, field

from idlepool.clock import Instant
from idlepool.manager.collector import Machine
from idlepool.manager.effort import Bookmark, Rations
from idlepool.manager.fit import Applicant, suits_with_owner_away
from idlepool.manager.instructions import Send
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.waiting import Group
from idlepool.protocol.channel import Demand

_TRIALS_PER_REVIEW = 500
"""After these, the remaining machines are first in line at the next review."""
_FRESH_SECONDS = 120


@dataclass(slots=True)
class _Watch:
    machine: Machine
    told: bool = False
    proof: Group | None = None
    unsuited: Bookmark = field(default_factory=Bookmark)
    fresh_until: float = 0


class DemandWatch:
    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = {}
        self._rations = Rations()

    def note_advert(self, machine: Machine) -> None:
        watch = self._watches.get(machine.id)
        if watch and watch.machine is machine:
            watch.fresh_until = 0
        elif machine.wants_demand:
            self._watches[machine.id] = _Watch(machine)

    def review(self, queue: JobQueue, connected: dict[str, Machine], now: Instant) -> None:
        self._rations.begin_pass(now.steady)
        trials = 0
        for machine_id, watch in list(self._watches.items()):
            if trials >= _TRIALS_PER_REVIEW:
                break
            del self._watches[machine_id]
            if connected.get(machine_id) is not watch.machine:
                continue
            if watch.machine.wants_demand:
                self._watches[machine_id] = watch
                trials += _seek_proof(watch, queue, self._rations, now)
            waiting = watch.machine.wants_demand and watch.proof is not None
            if waiting != watch.told:
                watch.told = waiting
                queue.instruct(Send(machine_id, Demand(waiting)))
        self._rations.end_pass()


def _seek_proof(watch: _Watch, queue: JobQueue, rations: Rations, now: Instant) -> int:
    """Returns the number of trials that it took."""
    if now.steady >= watch.fresh_until:
        watch.unsuited, watch.fresh_until = Bookmark(), now.steady + _FRESH_SECONDS
    elif watch.proof and watch.proof.procs:
        return 0
    watch.proof, trials = None, 0
    for trials, group in enumerate(rations.unseen(queue.waiting, watch.unsuited), start=1):
        job = Applicant.of(group.cluster, group.first())
        suits = suits_with_owner_away(job, watch.machine, now.wall)
        rations.charge(group.cluster, job.look.steps)
        if suits:
            watch.proof = group
            return trials
    return trials
