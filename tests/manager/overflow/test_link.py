"""The real shell, hub and store against a made-up schedd, with errands lost and the manager killed at random."""

import asyncio
import itertools
import random
from collections import Counter
from contextlib import suppress
from types import SimpleNamespace

import pytest

from idlepool import clock
from idlepool.manager.hub import Hub
from idlepool.manager.overflow import errands, events, link
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId, JobStatus
from idlepool.protocol.overflow import Rule
from rigs.manager_bench import LEASE_SECONDS

RULE = Rule("cm.example", "far.example", "true", 2)


class Killed(BaseException):
    pass


class Schedd:
    """In the envoy's place. A copy runs the moment that it has its inputs."""

    def __init__(self, store, chance):
        self._store, self._chance, self._numbers = store, chance, itertools.count(1)
        self.copies, self.runs, self.late = {}, Counter(), []

    async def ask(self, errand):
        fate = self._chance.choice(["lost", "unanswered", "late", "killed before", "killed after", *["fine"] * 9])
        if fate == "late" and isinstance(errand.task, errands.Submit):
            self.late.append(errand.task)
        answer = None if fate in ("lost", "late", "killed before") else self._do(errand.task)
        if fate.startswith("killed"):
            raise Killed
        return answer if fate == "fine" else errands.Failed(fate)

    def _do(self, task):
        match task:
            case errands.List():
                while self.late:
                    self._do(self.late.pop())
                for copy in self.copies.values():
                    if copy.status == JobStatus.RUNNING and self._chance.random() < 0.5:
                        copy.status = JobStatus.COMPLETED
                described = (
                    errands.RemoteJob(number, copy.attempt, copy.status, hold_code=16, exit_code=0)
                    for number, copy in self.copies.items()
                )
                return errands.Listing(list(described), True)
            case errands.Remove(clusters):
                self.copies = {number: copy for number, copy in self.copies.items() if number not in clusters}
            case errands.Submit(attempt):
                self._last = next(self._numbers)
                self.copies[self._last] = SimpleNamespace(attempt=attempt, status=JobStatus.HELD)
                return errands.Submitted(self._last)
            case errands.Spool():
                self.copies[self._last].status = JobStatus.RUNNING
                job = AttemptId.parse(self.copies[self._last].attempt).job
                self.runs[job] += 1
                assert self._store.load().forwarded[job].remote.cluster == self._last, "it runs, and no disk says so"
            case errands.Fetch():
                return errands.Fetched(Outputs())
        return errands.Done()


@pytest.mark.parametrize("seed", range(8))
def test_each_job_runs_once_whatever_is_lost(bench, tmp_path, monkeypatch, seed):
    jobs = bench.submit("", [""] * 6)
    bench.tell(events.TurnedOn(RULE))
    schedd = Schedd(bench.store, random.Random(seed))
    monkeypatch.setattr(clock, "now", lambda: bench.now)
    monkeypatch.setattr(clock, "steady", lambda: bench.now.steady)
    monkeypatch.setattr(link, "EnvoyProcess", lambda folder: schedd)
    monkeypatch.setattr(link, "fingerprint_of", lambda certificate: b"pool")

    async def live(rounds):
        hub = Hub(bench.store, LEASE_SECONDS)
        shell = link.RemoteLink(hub, SimpleNamespace(folder=tmp_path), SimpleNamespace(certificate_pem=""))
        for _ in rounds:
            bench.now = clock.Instant(bench.now.steady + 31, bench.now.wall + 31)
            await shell.take_turn(RULE)
            if not schedd.copies and all(hub.core.queue.find(job).is_over for job in jobs):
                return True
        raise AssertionError(f"it never settled: {schedd.copies}")

    rounds, is_settled = iter(range(500)), False
    while not is_settled:
        with suppress(Killed):
            is_settled = asyncio.run(live(rounds))
    bench.restart()
    assert schedd.runs == dict.fromkeys(jobs, 1)
    assert all(bench.story(job).count("Terminated") == 1 for job in jobs)
