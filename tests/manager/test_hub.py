import asyncio

from idlepool import clock
from idlepool.manager.events import Ticked
from idlepool.manager.hub import Hub
from rigs.manager_bench import LEASE_SECONDS, ManagerBench


def test_a_longer_lease_is_honoured_through_two_quick_restarts():
    bench = ManagerBench()
    job, _ = bench.start("desk")
    Hub(bench.store, lease_seconds=20)
    bench.restart(lease_seconds=20)
    bench.wait(LEASE_SECONDS - 10)
    assert bench.where(job) == "desk"
    bench.wait(20)
    assert bench.where(job) is None


def test_a_shortened_lease_is_stored_once_the_longer_ones_have_run_out(monkeypatch):
    bench = ManagerBench()
    hub = Hub(bench.store, lease_seconds=20)
    later = clock.steady() + LEASE_SECONDS

    async def tick():
        hub.handle(Ticked())
        await asyncio.sleep(0)

    asyncio.run(tick())
    assert bench.store.setting("lease_seconds") == LEASE_SECONDS
    monkeypatch.setattr(clock, "steady", lambda: later)
    asyncio.run(tick())
    assert bench.store.setting("lease_seconds") == 20
