"""A cluster: what its jobs share, and how each differs."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from idlepool.classad import ClassAd, ClassAdSyntaxError
from idlepool.errors import UserError
from idlepool.formats.submit.file_rules import Attributes
from idlepool.formats.submit.limits import MAX_SUBMIT_BYTES

_ABSENT = object()
_SURELY_FITS = 10_000


@dataclass
class Cluster:
    id: int
    ad: ClassAd
    """The first job's attributes, less any that another job lacks. It has no ProcId."""
    differences: list[dict[str, Any]]
    """For each job in ProcId order, what it adds to `ad` or has otherwise, in ClassAd JSON form."""

    def jobs(self) -> Iterator[ClassAd]:
        for proc, difference in enumerate(self.differences):
            yield ClassAd.from_json({"ProcId": proc, **difference}, parent=self.ad)

    def derive(self, reads: Collection[str], derived: Callable[[ClassAd], Attributes]) -> None:
        """Sets in each job what `derived` makes of it, asking once for all jobs that are alike in `reads`."""
        known: dict[str, dict[str, Any]] = {}
        results = []
        for difference in self.differences:
            telling = repr([item for item in difference.items() if item[0].lower() in reads])
            if telling not in known:
                known[telling] = ClassAd(derived(ClassAd.from_json(difference, self.ad))).to_json()
            results.append(known[telling])
        shared = {name: value for name, value in results[0].items() if all(name in each for each in known.values())}
        self.ad.update(ClassAd.from_json(shared))
        for difference, result in zip(self.differences, results, strict=True):
            for name, value in result.items():
                difference.pop(name, None)
                if name not in shared or value != shared[name]:
                    difference[name] = value


class ClusterBuilder:
    def __init__(self, cluster_id: int) -> None:
        self.id = cluster_id
        self.procs = 0
        """As $(Process) counts them: in a parallel job, one for all the nodes of a machine_count."""
        self.is_gang = False
        self.differences: list[dict[str, Any]] = []
        self._first: dict[str, Any] = {}
        self._fixed: dict[str, Any] = {}
        self._lacking: set[str] = set()
        self._characters = 0

    def begin_queue(self, attributes: Attributes, varying: set[str]) -> None:
        """Adds a queue statement's first job. Its later jobs differ from it only in the attributes `varying`."""
        if not self.differences:
            self._first = {name: _json(name, value) for name, value in attributes.items() if value is not None}
        self._fixed = {}
        self.add(dict.fromkeys(self._first) | attributes)
        self._fixed = {name: value for name, value in self.differences[-1].items() if name not in varying}

    def add(self, attributes: Attributes) -> None:
        difference = self._fixed.copy()
        for name, value in attributes.items():
            first = self._first.get(name)
            if value is None:
                if first is not None:
                    self._lacking.add(name)
                    difference[name] = _ABSENT
            elif (value := _json(name, value)) != first or type(value) is not type(first):
                difference[name] = value
        self.differences.append(difference)
        self._characters += sum(len(value) for value in difference.values() if type(value) is str)
        if self._characters > MAX_SUBMIT_BYTES:
            cause = f"what differs between these jobs comes to over {MAX_SUBMIT_BYTES >> 20} MiB"
            raise UserError(cause, fix="Submit them in parts, or put the long values in input files.")

    def finish(self) -> Cluster:
        # A difference can add an attribute but not take one away, so what some job lacks is not shared.
        for name in self._lacking:
            value = self._first.pop(name)
            for difference in self.differences:
                if difference.setdefault(name, value) is _ABSENT:
                    del difference[name]
        if self.is_gang:
            self._first["GangSize"] = len(self.differences)
        return Cluster(self.id, ClassAd.from_json({"ClusterId": self.id, **self._first}), self.differences)


def _json(name: str, value: Any) -> Any:
    if type(value) is int or (type(value) is str and len(value) < _SURELY_FITS and "/Expr(" not in value):
        return value
    try:
        written = ClassAd({name: value}).to_json()[name]
    except ClassAdSyntaxError as failure:
        raise UserError(f"the job's {name} does not fit in an ad: {failure}") from None
    return "/Expr(undefined)/" if written is None else written
