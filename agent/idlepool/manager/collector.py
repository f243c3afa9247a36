"""The machines that are connected now. Agents say it all again when they reconnect."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from idlepool.classad import ClassAd, Expr
from idlepool.classad.analysis import compound_names, functions_called
from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.manager.schedd.reading import names_reached
from idlepool.protocol.channel import Advert
from idlepool.protocol.grants import Grants
from idlepool.protocol.resources import Resources

_LONGEST_REST_SECONDS = 300
_PLAIN_JOB = ClassAd(
    {"Owner": "someone", "Cmd": "/bin/true", "Arguments": "", "JobUniverse": 5, "RequestCpus": 1, "RequestMemory": 128}
)


class Rebuff(NamedTuple):
    """A machine gave back a job, and is spared that job's kin for a time that doubles."""

    reason: str
    until: float
    times: int

    @property
    def displaces_none_until(self) -> float:
        """Longer still, and with no low ceiling, so that a job that makes way in vain gets to finish in the end."""
        return self.until + (60 << min(self.times, 12))


@dataclass(slots=True)
class Machine:
    id: str
    home: str
    name: str
    arrival: int = 0
    """Its place among those that have connected."""
    changed_in: int = 0
    """The round of matching before which it last sent an advert, or room came free on it."""
    advert: Advert = field(default_factory=lambda: Advert({}, Resources()))
    ad: ClassAd = field(default_factory=ClassAd)
    whole_ad: ClassAd = field(default_factory=ClassAd)
    """Requirements are put to the whole machine, not to what is free just now."""
    total: Resources = field(default_factory=Resources)
    is_available: bool = False
    resting_cpus: int = 0
    kept: Resources | None = None
    """What stands free for jobs that were promised room here."""
    reserved: Resources | None = None
    """What stands free for a parallel job, or a job of many cores, until it has all that it needs."""
    grants: Grants = field(default_factory=Grants)
    ranks_jobs: bool = False
    wants_demand: bool = False
    expected_free_seconds: float | None = None
    holds: frozenset[str] = frozenset()
    rebuffs: dict[int, Rebuff] = field(default_factory=dict)
    steps_of_policy: int = 0
    """What its expressions take for a plain job."""
    too_costly_for: set[int] = field(default_factory=set)
    """The kins to which they are no longer put."""

    def update(self, advert: Advert, withheld: str = "") -> None:
        """`withheld` is the manager's own reason, if it has one, to offer the machine nothing."""
        if any(advert.ad.get(name) != self.advert.ad.get(name) for name in ("StartWhenOwnerAway", "Rank")):
            self.too_costly_for = set()
        self.advert = advert
        self.ad = ClassAd.from_json(advert.ad)
        meter = Meter(0, MAX_POLICY_STEPS)
        if costly := meter.try_out(self.ad, _PLAIN_JOB):
            self.ad = ClassAd({name: value for name, value in self.ad.items() if not isinstance(value, Expr)})
            withheld = f"its owner's policy takes over {MAX_POLICY_STEPS:,} steps to evaluate: see {costly}"
        self.steps_of_policy = 0 if costly else meter.steps
        self.ad.update(Name=self.name, Machine=self.name, MachineId=self.id)
        if withheld:
            self.ad.update(Available=False, Reason=withheld)
        self.is_available = self.ad.get("Available") is True
        self.total, self.resting_cpus, self.kept = advert.total, max(advert.resting_cpus, 0), None
        self.whole_ad = ClassAd(self.total.attributes(), self.ad)
        self.holds = frozenset(advert.holds)
        self.grants = Grants.advertised_in(self.ad)
        self.wants_demand = advert.wants_demand and not withheld
        free_for = self.ad.get("ExpectedFreeSeconds")
        self.expected_free_seconds = free_for if isinstance(free_for, int) and not withheld else None
        rank = self.ad.get("Rank")
        # Chance is no preference, and jobs would displace each other by it for ever.
        self.ranks_jobs = isinstance(rank, Expr) and "random" not in map(str.lower, functions_called(rank))

    def names_read_from_jobs(self) -> frozenset[str]:
        """Not by START alone: a job's Requirements or Rank can name any expression of the machine's."""
        return names_reached(compound_names(self.ad), self.ad)

    def note_rebuff(self, kin: int, reason: str, now: float) -> None:
        earlier = self.rebuffs.get(kin)
        if earlier is None or earlier.until <= now:
            times = earlier.times + 1 if earlier else 1
            self.rebuffs[kin] = Rebuff(reason, now + min(2 ** (times - 1), _LONGEST_REST_SECONDS), times)

    def spare(self, kin: int, reason: str, now: float) -> None:
        """For the longest rest at once."""
        self.rebuffs[kin] = Rebuff(reason, now + _LONGEST_REST_SECONDS, 1)


class Collector:
    def __init__(self) -> None:
        self.machines: dict[str, Machine] = {}
        self._names: set[str] = set()
        self._arrivals = count()

    def admit(self, machine_id: str, home: str, name: str) -> Machine:
        self.forget(machine_id)
        if name in self._names:
            name = f"{name}-{machine_id[:4]}"
        self._names.add(name)
        self.machines[machine_id] = Machine(machine_id, home, name, next(self._arrivals))
        return self.machines[machine_id]

    def forget(self, machine_id: str) -> None:
        if machine := self.machines.pop(machine_id, None):
            self._names.discard(machine.name)

    def expire_rebuffs(self, since: float, now: float) -> bool:
        """Whether some machine has become worth asking again."""
        lapsed = False
        for machine in self.machines.values():
            for kin, rebuff in list(machine.rebuffs.items()):
                lapsed |= since < rebuff.until <= now
                if now > rebuff.displaces_none_until + 2 * _LONGEST_REST_SECONDS:
                    del machine.rebuffs[kin]
        return lapsed
