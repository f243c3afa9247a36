import asyncio

import pytest

from idlepool import clock
from idlepool.manager.events import AgentSpoke, ShadowReported, Ticked, UserActed
from idlepool.manager.hub import CannotSave, Hub, Outbox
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


def test_a_job_logs_a_break_in_its_machines_connection_but_not_a_restart_of_the_manager():
    bench = ManagerBench()
    job, attempt = bench.start("desk")
    hub = Hub(bench.store, LEASE_SECONDS)

    async def connect():
        hub.take_connection("desk", Outbox())
        hub.handle(AgentSpoke("desk", "home", channel.Hello("desk", advert(), (attempt,), 0.0)))
        hub.commit()
        return bench.story(job)[2:]

    assert asyncio.run(connect()) == []
    assert asyncio.run(connect()) == ["Disconnected", "Reconnected"]
    assert hub.core.queue.held_by("desk", attempt)


def _large_hub(bench):
    hub = Hub(bench.store, LEASE_SECONDS)
    for number in range(60):
        hub.handle(AgentSpoke(f"desk{number}", "home", channel.Hello(f"desk{number}", advert(cpus=0), (), 0.0)))
    return hub


def test_a_large_pools_callers_share_a_commit():
    bench, statements = ManagerBench(), []
    jobs = bench.submit("", [""] * 5)

    async def hold(hub, job):
        hub.handle(UserActed("hold", [job], "alice"))
        return await hub.read_once_committed(lambda: bench.story(job))

    async def hold_all():
        hub = _large_hub(bench)
        hub.commit()
        bench.database.set_trace_callback(statements.append)
        return await asyncio.gather(*(hold(hub, job) for job in jobs))

    assert asyncio.run(hold_all()) == [["Submitted", "Held"]] * 5
    assert statements.count("COMMIT") == 1


def test_a_caller_hears_that_the_commit_which_it_shared_has_failed():
    bench = ManagerBench()
    (job,) = bench.submit()

    async def hold():
        hub = _large_hub(bench)
        bench.database.execute("PRAGMA query_only = ON")
        hub.handle(UserActed("hold", [job], "alice"))
        await hub.read_once_committed(lambda: bench.story(job))

    with pytest.raises(CannotSave):
        asyncio.run(hold())
    assert bench.story(job) == ["Submitted"]


def test_news_that_comes_between_a_reading_and_the_wait_for_more_is_not_missed():
    bench = ManagerBench()
    (job,) = bench.submit()

    async def read_and_wait():
        hub = _large_hub(bench)
        news = await hub.read_once_committed(lambda: hub.next_news("home-of-alice"))
        assert not news.is_set()
        hub.handle(UserActed("hold", [job], "alice"))
        hub.commit()
        return await hub.wait_for(news, clock.steady() + 60)

    assert asyncio.run(read_and_wait())


def test_only_a_large_pool_has_a_longer_log_and_a_larger_cache():
    bench = ManagerBench()

    def sizes():
        return [bench.database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("wal_autocheckpoint", "cache_size")]

    async def grow():
        Hub(bench.store, LEASE_SECONDS).handle(Ticked())
        small, hub = sizes(), _large_hub(bench)
        await hub.read_once_committed(sizes)
        hub.handle(Ticked())
        return small, sizes()

    usual = sizes()
    assert asyncio.run(grow()) == (usual, [8000, 4000])
