"""The pool's machines, sorted into sets as they change, so that a look at 5,000 reads only those that have."""

from collections import defaultdict
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from idlepool.manager.collector import Machine
from idlepool.manager.core import ManagerCore
from idlepool.manager.trends.tally import MOST_CORES
from idlepool.protocol.channel import NO_POLICY, NO_SENSOR
from idlepool.protocol.overview import MachineState, TroubleKind


class Standings:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """Of every machine that is known, by id, and in lower case."""
        self.troubled: defaultdict[TroubleKind, set[str]] = defaultdict(set)
        self._cores: dict[str, int] = {}
        """Of those that are connected."""
        self._on_offer: dict[str, int] = {}
        """The cores of those that are available."""
        self._drained: set[str] = set()

    def by_state(self, core: ManagerCore) -> dict[MachineState, set[str]]:
        connected, benched = self._cores.keys(), self.troubled["benched"] - self._drained
        in_service = connected - self._drained - benched
        with_jobs = core.queue.placed.keys() & in_service
        working, at_rest = core.ledger.usage.working_on.keys() & with_jobs, in_service - with_jobs
        free = self._on_offer.keys() & at_rest
        return {
            "working": working,
            "suspended": with_jobs - working,
            "free": free,
            "owner": at_rest - free,
            "drained": set(self._drained),
            "benched": benched,
            "offline": self.names.keys() - connected,
        }

    def cores(self, core: ManagerCore) -> int:
        """With those that are working on a machine that is out of touch, as in the charts."""
        working_on = core.ledger.usage.working_on
        return sum(self._cores.values()) + sum(working_on[each] for each in working_on.keys() - self._cores.keys())

    def cores_free(self, core: ManagerCore) -> int:
        return sum(self.free_on(core, machine_id) for machine_id in self._on_offer)

    def free_on(self, core: ManagerCore, machine_id: str) -> int:
        claim = core.queue.claimed.get(machine_id)
        return max(self._on_offer.get(machine_id, 0) - (claim.cpus if claim else 0), 0)

    def catch_up(self, core: ManagerCore) -> None:
        for machine_id in core.roster.take_stirred():
            self._drop(machine_id)
            if entry := core.roster.entries.get(machine_id):
                self.names[machine_id] = entry.name.casefold()
            if machine := core.collector.machines.get(machine_id):
                self._add(core, machine)

    def _drop(self, machine_id: str) -> None:
        for values in (self.names, self._cores, self._on_offer):
            values.pop(machine_id, None)
        for members in (self._drained, *self.troubled.values()):
            members.discard(machine_id)

    def _add(self, core: ManagerCore, machine: Machine) -> None:
        cores = self._cores[machine.id] = min(machine.total.cpus, MOST_CORES)
        if machine.is_available:
            self._on_offer[machine.id] = cores - machine.resting_cpus
        if core.roster.drain_of(machine.id):
            self._drained.add(machine.id)
        for kind in _troubles_of(core, machine):
            self.troubled[kind].add(machine.id)


def _troubles_of(core: ManagerCore, machine: Machine) -> Iterator[TroubleKind]:
    ad = machine.advert.ad
    if core.bench_reason(machine.id):
        yield "benched"
    if ad.get("Reason") == NO_SENSOR:
        yield "sensor"
    if ad.get("Reason") == NO_POLICY:
        yield "policy"
    if ad.get("Sandbox") in ("reduced", "none"):
        yield "sandbox"


_kept: WeakKeyDictionary[ManagerCore, Standings] = WeakKeyDictionary()


def standings_of(core: ManagerCore) -> Standings:
    standings = _kept.setdefault(core, Standings())
    standings.catch_up(core)
    return standings
