"""A search of the history lets the manager do its other work."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

from idlepool.manager.api import queries
from idlepool.protocol.api import HistoryQuery, Role, Selection
from rigs.dag_jobs import deliver

(HISTORY,) = (route.handler for route in queries.ROUTES if route.path == "/v1/jobs/history")


@pytest.fixture
def call(bench, monkeypatch):
    async def body(_):
        return HistoryQuery(Selection(constraint="ProcId == 0"), 10)

    monkeypatch.setattr(queries, "_ADS_A_TURN", 5)
    for job in (jobs := bench.submit(procs=[""] * 21)):
        bench.act("remove", job)
    deliver(bench, *jobs)
    caller, request = SimpleNamespace(name="alice", role=Role.USER), SimpleNamespace(transport=object())
    return SimpleNamespace(body=body, caller=caller, request=request, pool=SimpleNamespace(hub=bench))


def test_it_gives_way_every_few_jobs(call):
    search, turns = HISTORY(call), 0
    with suppress(StopIteration):
        while search.send(None) is None:
            turns += 1
    assert turns == 4


def test_it_ends_when_its_caller_has_gone(call):
    search = HISTORY(call)
    search.send(None)
    call.request.transport = None
    with pytest.raises(ConnectionError):
        search.send(None)
