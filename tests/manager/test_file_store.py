import asyncio
import time
from contextlib import ExitStack, closing

import pytest

from idlepool.database import open_database
from idlepool.manager.file_store import FileStore
from idlepool.manager.schema import MIGRATIONS
from idlepool.manager.turns import Turns
from rigs.api_callers import entry_for

DAY = 86400
LARGE = b"x" * (2 << 20)


@pytest.fixture
def open_store(tmp_path):
    with closing(open_database(tmp_path / "queue.sqlite", MIGRATIONS)) as database:
        yield lambda: FileStore(tmp_path, database)


@pytest.fixture
def store(open_store):
    opened = open_store()
    opened.sweep((), time.time())
    return opened


def put(store, content, halfway=lambda: None):
    async def pieces():
        yield content[: len(content) // 2]
        halfway()
        yield content[len(content) // 2 :]

    entry = entry_for("data", content)
    asyncio.run(store.receive("alice", "laptop", entry, 0, pieces(), time.time))
    return entry.sha256


def test_only_files_that_no_job_names_and_nobody_has_asked_about_leave(store):
    named, asked_about, forgotten = (put(store, content) for content in (b"named", b"asked", b"forgotten"))
    store.sweep({named}, time.time() + DAY / 2)
    assert store.has("alice", forgotten)
    store.pin("alice", [asked_about], time.time() + DAY)
    store.sweep({named}, time.time() + DAY * 1.5)
    assert store.has("alice", named) and store.has("alice", asked_about)
    assert not store.path(forgotten).exists()


def test_an_abandoned_upload_outlasts_a_restart_and_leaves_after_a_day(store, open_store, tmp_path):
    def hang_up():
        raise ConnectionError

    with pytest.raises(ConnectionError):
        put(store, LARGE, hang_up)
    restarted = open_store()
    restarted.sweep((), time.time())
    assert restarted.received("alice", "laptop", entry_for("data", LARGE).sha256, len(LARGE)) == len(LARGE) // 2
    restarted.sweep((), time.time() + 2 * DAY)
    assert not list((tmp_path / "arriving").iterdir())


def test_a_sweep_spares_an_upload_that_is_under_way(store):
    assert store.has("alice", put(store, LARGE, lambda: store.sweep((), time.time() + 2 * DAY)))


def test_a_manager_that_was_stopped_for_a_week_keeps_results_that_are_yet_to_be_reported(store, open_store):
    result = put(store, b"result")
    open_store().sweep((), time.time() + 7 * DAY)
    assert store.has("alice", result)


def test_an_enclosed_file_is_its_users_alone_takes_no_file_and_leaves_like_any_other(store, tmp_path):
    sha256 = entry_for("out", b"result").sha256
    store.keep_enclosed("alice", {sha256: b"result"}, time.time())
    assert (store.sizes_of("alice"), store.start_of("alice", sha256, 3)) == ({sha256: 6}, b"res")
    assert (store.has("bob", sha256), store.start_of("bob", sha256, 3)) == (False, None)
    assert not store.as_file("bob", sha256).exists()
    assert store.as_file("alice", sha256).read_bytes() == b"result"
    store.sweep((), time.time() + 2 * DAY)
    assert not store.has("alice", sha256) and not list((tmp_path / "files").iterdir())


def test_an_enclosed_file_is_dropped_only_if_it_is_damaged(store):
    whole, damaged = (entry_for("out", content).sha256 for content in (b"whole", b"precious"))
    store.keep_enclosed("alice", {whole: b"whole", damaged: b"prec1ous"}, time.time())
    for sha256 in (whole, damaged):
        asyncio.run(store.drop_if_damaged("alice", sha256))
    assert list(store.sizes_of("alice")) == [whole]


def test_large_files_wait_for_a_turn_and_small_ones_pass_them():
    async def story():
        turns = Turns(large_at_once=1, seconds=1000)
        with ExitStack() as first, turns.in_line(len(LARGE)) as second, turns.in_line(10) as small:
            await first.enter_context(turns.in_line(len(LARGE)))()
            waiting = asyncio.create_task(second())
            await asyncio.create_task(small())
            assert not waiting.done()
            first.close()
            await waiting

    asyncio.run(asyncio.wait_for(story(), 20))


def test_a_stalled_transfer_loses_its_turn():
    async def story():
        turns = Turns(large_at_once=1, seconds=0.01)
        with turns.in_line(len(LARGE)) as stalled, turns.in_line(len(LARGE)) as other:
            await stalled()
            await other()
            return True

    assert asyncio.run(asyncio.wait_for(story(), 20))
