"""A cluster's jobs as they were submitted, in a tenth of the memory that they take once they are made."""

from array import array
from functools import cached_property
from itertools import accumulate, chain
from typing import Any, Self

from msgspec import Struct, json

from idlepool.manager.schedd.records import Job
from idlepool.protocol.api import ProcSubmission
from idlepool.protocol.ids import JobId

_decode_line = json.Decoder(tuple[dict[str, Any], int]).decode


class Sweep(Struct, frozen=True, dict=True):
    cluster: int
    names: list[str]
    """Of every attribute that any of its jobs has of its own."""
    lines: bytes
    """For each job, its differences and its set of inputs, in JSON."""

    @classmethod
    def of(cls, cluster: int, procs: list[ProcSubmission]) -> Self:
        names = set(chain.from_iterable([each.differences for each in procs]))
        return cls(cluster, sorted(names), json.Encoder().encode_lines(procs))

    def job(self, proc: int, *, is_told: bool) -> Job:
        differences, input_set = _decode_line(self.lines[self._starts[proc] : self._starts[proc + 1]])
        return Job(JobId(self.cluster, proc), differences, input_set, events_logged=1, events_delivered=int(is_told))

    @cached_property
    def _starts(self) -> "array[int]":
        return array("Q", accumulate(map(len, self.lines.splitlines(keepends=True)), initial=0))
