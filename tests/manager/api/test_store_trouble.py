"""A real manager whose store cannot be written, or cannot be understood."""

import sqlite3
from contextlib import closing

import pytest

from idlepool.protocol.api import Action, DeliveryRequest, Selection
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId, JobStatus
from rigs.api_callers import download, submission, submit, upload
from rigs.small_disks import ROOM_FOR_THE_LOG_BYTES, failing_writes


def test_a_failed_commit_answers_with_an_error_and_loses_nothing(pool, tmp_path):
    def statuses():
        return {job["ClusterId"]: job["JobStatus"] for job in client.jobs(Selection())}

    content = b"x" * 2 * ROOM_FOR_THE_LOG_BYTES
    with pool.researcher().client() as client:
        first, second = submit(client), submission(client)
        with failing_writes(pool.manager):
            for change in (
                lambda: client.submit(second),
                lambda: client.act(Action("remove", Selection())),
                lambda: client.deliveries(DeliveryRequest(0, 0, delivered=[(JobId(first, 0), 1)])),
                lambda: client.reserve_cluster("k" * 16),
                lambda: upload(client, tmp_path, content),
            ):
                with pytest.raises(Unreachable, match="could not save this"):
                    change()
                assert statuses() == {first: JobStatus.IDLE}
        client.submit(second)
        entry = upload(client, tmp_path, content)
        pool.manager.kill()
        pool.manager.start()
        client.submit(second)
        assert statuses() == {first: JobStatus.IDLE, second.clusters[0].id: JobStatus.IDLE}
        assert [each.job.cluster for each in client.deliveries(DeliveryRequest(0, 0)).deliveries] == list(statuses())
        assert download(client, entry) == content


def test_a_store_from_a_newer_release_is_refused_and_left_alone(pool):
    pool.manager.stop()
    store = pool.manager.home.manager_folder / "queue.sqlite"
    with closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 999")
    before = store.read_bytes()
    assert f"{store}: a newer idlepool wrote this store. Upgrade idlepool." in pool.manager.refused("manager")
    assert store.read_bytes() == before
