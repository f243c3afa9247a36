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

    def varying(self) -> set[str]:
        """The attributes in which some job differs."""
        return set().union(*self.differences)

    def kinds(self, reads: Collection[str]) -> tuple[list[dict[str, Any]], list[int]]:
        """The differences of one job for all that are alike in `reads`, and for each job which of them is its like."""
        names = [name for name in self.varying() if name.lower() in reads]
        if not names:
            return self.differences[:1], [0] * len(self.differences)
        examples: list[dict[str, Any]] = []
        numbers: dict[str, int] = {}
        kind_of = []
        for difference in self.differences:
            kind_of.append(numbers.setdefault(repr([*map(difference.get, names)]), len(numbers)))
            if len(numbers) > len(examples):
                examples.append(difference)
        return examples, kind_of

    def derive(self, reads: Collection[str], derived: Callable[[ClassAd], Attributes]) -> None:
        """Sets in each job what `derived` makes of it, asking once for all jobs that are alike in `reads`."""
        examples, kind_of = self.kinds(reads)
        results = [ClassAd(derived(ClassAd.from_json(example, self.ad))).to_json() for example in examples]
        shared = {name: value for name, value in results[0].items() if all(name in each for each in results)}
        self.ad.update(ClassAd.from_json(shared))
        if len(results) == 1 and self.varying().isdisjoint(shared):
            return
        for difference, kind in zip(self.differences, kind_of, strict=True):
            for name, value in results[kind].items():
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
        self._lacking: set[str] = set()
        self._characters = 0

    def begin_queue(self, attributes: Attributes, varying: Collection[str], jobs: int) -> list[dict[str, Any]]:
        """Adds a queue statement's jobs, given the first. Returns the others, in which `varying` are yet to be set."""
        if not self.differences:
            self._first = {name: _json(name, value) for name, value in attributes.items() if value is not None}
        own: dict[str, Any] = {}
        self.set_row(own, dict.fromkeys(self._first) | attributes)
        fixed = {name: value for name, value in own.items() if name not in varying}
        self._count((jobs - 1) * sum(len(value) for value in fixed.values() if type(value) is str))
        later = [fixed.copy() for _ in range(jobs - 1)]
        self.differences += [own, *later]
        return later

    def set_row(self, difference: dict[str, Any], attributes: Attributes) -> None:
        for name, value in attributes.items():
            first = self._first.get(name)
            if value is None:
                if first is not None:
                    self._lacking.add(name)
                    difference[name] = _ABSENT
            elif (value := _json(name, value)) != first or type(value) is not type(first):
                difference[name] = value
                if type(value) is str:
                    self._count(len(value))

    def set_column(self, differences: list[dict[str, Any]], name: str, column: list[str | int]) -> None:
        """For numbers and short texts."""
        first = self._first.get(name)
        texts = "".join([value for value in column if type(value) is str and value != first])
        if "/Expr(" in texts or type(first) not in (str, int) or str(first).startswith("/Expr("):
            for difference, value in zip(differences, column, strict=True):
                self.set_row(difference, {name: value})
            return
        self._count(len(texts))
        for difference, value in zip(differences, column, strict=True):
            if value != first:
                difference[name] = value

    def _count(self, characters: int) -> None:
        self._characters += characters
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
