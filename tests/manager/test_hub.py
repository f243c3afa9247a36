import asyncio

from idlepool import clock
from idlepool.manager.events import AgentSpoke, ShadowReported, Ticked, UserActed
from idlepool.manager.hub import Hub, Outbox
from idlepool.protocol import channel
from rigs.manager_bench import LEASE_SECONDS, ManagerBench, advert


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


def test_only_a_receipt_for_a_job_that_is_not_over_goes_unsynced():
    bench = ManagerBench()
    (job,) = bench.submit()
    hub, statements = Hub(bench.store, LEASE_SECONDS), []
    bench.database.set_trace_callback(statements.append)

    async def is_synced(*events):
        statements.clear()
        for event in events:
            hub.handle(event)
        hub.commit()
        assert "COMMIT" in statements
        assert bench.database.execute("PRAGMA synchronous").fetchone() == (2,)
        return not any("NORMAL" in statement for statement in statements)

    assert not asyncio.run(is_synced(ShadowReported([(job, 1)], [])))
    assert asyncio.run(is_synced(UserActed("hold", [job], "alice"), ShadowReported([(job, 2)], [])))
    assert asyncio.run(is_synced(UserActed("remove", [job], "alice")))
    assert asyncio.run(is_synced(ShadowReported([(job, 3)], [])))


def test_what_was_decided_for_an_earlier_connection_does_not_reach_the_next():
    hub, outboxes = Hub(ManagerBench().store, LEASE_SECONDS), {"desk": Outbox(), "lab": Outbox()}

    async def reconnect_before_the_commit():
        for machine, outbox in outboxes.items():
            hub.take_connection(machine, outbox)
            hub.handle(AgentSpoke(machine, "home", channel.Hello(machine, advert(), (), 0.0)))
        hub.take_connection("desk", later := Outbox())
        hub.commit()
        return later

    assert asyncio.run(reconnect_before_the_commit()).empty()
    assert outboxes["desk"].get_nowait() is None
    assert isinstance(outboxes["lab"].get_nowait(), channel.LeaseGranted)
