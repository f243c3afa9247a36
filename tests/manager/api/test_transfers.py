"""Files to and from a real manager, over connections that break."""

import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from idlepool.classad import ClassAd
from idlepool.protocol.api import Role
from idlepool.protocol.files import KEPT_UNUSED_SECONDS, FileEntry
from idlepool.protocol.https import Unreachable
from idlepool.protocol.storage import LARGEST_QUOTA, SetQuota, set_quota, storage
from idlepool.submitter import inputs
from rigs.api_callers import download, entry_for, refusal, upload
from rigs.cutting_relay import cutting_relay

MIB = 1 << 20


class Interrupted(Exception):
    pass


def upload_half(client, path):
    sent = []

    def interrupt(size):
        sent.append(size)
        if sum(sent) > entry.size / 2:
            raise Interrupted

    entry = FileEntry.of(path, "data")
    with pytest.raises(Interrupted):
        client.upload(path, entry, progress=interrupt)
    return entry


def test_a_file_goes_up_and_down_though_no_connection_lasts_a_quarter_of_it(shared_pool, tmp_path):
    researcher, content, advances = shared_pool.researcher("far-away"), os.urandom(20 * MIB), []
    (tmp_path / "data").write_bytes(content)
    entry = entry_for("data", content)
    with cutting_relay(shared_pool.manager, researcher, 4 * MIB) as relay, researcher.client() as client:
        client.upload(tmp_path / "data", entry, advance=advances.append)
        assert relay.cuts >= 4 and sum(advances) == entry.size
        assert download(client, entry) == content
        assert relay.cuts >= 9


def test_transfers_go_on_from_where_they_were_when_the_manager_was_killed(pool, tmp_path):
    def restart():
        relay.cut_after = float("inf")
        pool.manager.kill()
        pool.manager.start()

    researcher, content = pool.researcher(), os.urandom(48 * MIB)
    with cutting_relay(pool.manager, researcher, 40 * MIB, restart) as relay:
        with researcher.client() as client:
            entry = upload(client, tmp_path, content)
        assert relay.cuts == 1 and relay.carried < 68 * MIB
        relay.cut_after, relay.carried = 40 * MIB, 0
        with researcher.client() as client:
            assert download(client, entry) == content
        assert relay.cuts == 2 and relay.carried < 68 * MIB


def test_an_upload_whose_start_was_spoilt_by_a_power_cut_starts_over(pool, tmp_path):
    (tmp_path / "data").write_bytes(content := os.urandom(24 * MIB))
    with pool.researcher().client() as client:
        entry = upload_half(client, tmp_path / "data")
        pool.manager.kill()
        (partial,) = (pool.manager.home.manager_folder / "arriving").iterdir()
        partial.write_bytes(bytes(partial.stat().st_size))
        pool.manager.start()
        client.upload(tmp_path / "data", entry)
        assert download(client, entry) == content


def test_no_user_learns_of_anothers_upload_whole_or_partial(alice, bob, tmp_path):
    (tmp_path / "data").write_bytes(os.urandom(32 * MIB))
    entry = upload_half(alice, tmp_path / "data")
    question = (f"files/{entry.sha256}/received", entry.size, int | None)
    assert alice.call(*question) > 0 == bob.call(*question)
    alice.upload(tmp_path / "data", entry)
    assert (alice.call(*question), bob.call(*question)) == (None, 0)


@pytest.mark.parametrize("size", [10, 700_000, 3 * MIB])
def test_the_same_file_may_be_sent_many_times_at_once(alice, tmp_path, size):
    (tmp_path / "data").write_bytes(content := os.urandom(size))
    entry = entry_for("data", content)
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(lambda _: alice.upload(tmp_path / "data", entry), range(24)))
    assert download(alice, entry) == content


def test_a_damaged_file_is_refused_and_then_asked_for_again(shared_pool, alice, tmp_path):
    entry = upload(alice, tmp_path, b"precious")
    (shared_pool.manager.home.manager_folder / "files" / entry.sha256).write_bytes(b"prec1ous")
    assert "damaged" in refusal(download, alice, entry).cause
    assert alice.missing_files([entry.sha256]) == [entry.sha256]


@pytest.mark.parametrize(("seconds", "questions"), [(0, 1), (KEPT_UNUSED_SECONDS, 2), (-KEPT_UNUSED_SECONDS, 2)])
def test_a_submit_asks_again_what_is_missing_unless_its_upload_was_quick(
    alice, tmp_path, monkeypatch, seconds, questions
):
    (tmp_path / "job.sh").write_bytes(content := os.urandom(40))
    asked, ask, finder = [], alice.missing_files, inputs.InputFinder()
    monkeypatch.setattr(alice, "missing_files", lambda *question: asked.append(question) or ask(*question))
    monkeypatch.setattr(inputs, "time", SimpleNamespace(time=lambda: seconds if asked else 0))
    entry = finder.inputs_of(ClassAd.from_json({"Cmd": str(tmp_path / "job.sh")})).executable
    finder.upload(alice)
    assert len(asked) == questions and download(alice, entry) == content


def test_a_file_that_the_store_has_no_room_for_is_refused_before_it_is_sent(shared_pool, alice, tmp_path):
    with shared_pool.manager.client(Role.ADMIN) as admin:
        set_quota(admin, SetQuota(storage(alice)[0].name, LARGEST_QUOTA))
    with pytest.raises(Unreachable, match="no room"):
        alice.upload(tmp_path / "never read", FileEntry("data", "1" * 64, 1 << 59))
