"""Jobs that can learn from each other: those of one cluster, or the like nodes of one DAG."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from idlepool.protocol.ids import JobId

if TYPE_CHECKING:
    from idlepool.manager.schedd.cluster import Cluster
    from idlepool.manager.schedd.records import ClusterRecord, Job

_MOST_AT_REST = 200
"""For each DAG, the kinds of node that are remembered with no job in the queue."""
_TELLING = ("JobUniverse", "RequestCpus", "RequestMemory", "RequestGpus", "Requirements", "ExpectedRunTime")
_SCRIPT = re.compile(r".\.(py|r|sh|pl|rb|jl|js|m|jar|ps1|bat)$", re.IGNORECASE)


@dataclass(slots=True)
class FirstFailures:
    manner: str = ""
    jobs: set[JobId] = field(default_factory=set)
    machines: set[str] = field(default_factory=set)


@dataclass(slots=True, weakref_slot=True, eq=False)
class Kin:
    """What is learnt is not stored. Others key it weakly by this object, so it goes when the jobs have."""

    number: int
    """That of its first cluster."""
    signature: Hashable = None
    clusters: "dict[int, Cluster]" = field(default_factory=dict)
    first_failures: FirstFailures | None = field(default_factory=FirstFailures)
    """None once they have been judged, either way."""
    outgrew: dict[int, set[JobId]] = field(default_factory=dict)
    """The jobs for which each default size of memory was too little."""
    memory_taught: int = 0

    def jobs(self) -> "Iterator[Job]":
        return (job for cluster in self.clusters.values() for job in cluster.jobs.values())


class NodeKinds:
    """Of one DAG."""

    def __init__(self) -> None:
        self._kins: dict[Hashable, Kin] = {}
        self._at_rest: dict[Hashable, None] = {}

    def kin_of(self, record: "ClusterRecord") -> Kin:
        signature = _signature(record)
        self._at_rest.pop(signature, None)
        return self._kins.setdefault(signature, Kin(record.id, signature))

    def note_departure(self, kin: Kin) -> None:
        if not kin.clusters:
            self._at_rest[kin.signature] = None
        if len(self._at_rest) > _MOST_AT_REST:
            oldest = next(iter(self._at_rest))
            del self._at_rest[oldest]
            self._kins.pop(oldest, None)


def _signature(record: "ClusterRecord") -> Hashable:
    """The same program, scripts, software and requests. Their other arguments and inputs are what nodes differ in."""
    executable = record.input_sets[0].executable if record.input_sets else None
    words = str(record.ad.get("Arguments", "")).replace("'", " ").split()
    return (
        record.home,
        executable.sha256 if executable else str(record.ad.get("Cmd")),
        tuple(filter(_SCRIPT.search, words)),
        tuple(software.key for each in record.software_sets for software in each),
        tuple(str(record.ad.get(name)) for name in _TELLING),
    )
