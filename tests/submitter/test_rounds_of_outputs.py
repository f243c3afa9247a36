"""What a round's jobs share: the answer that encloses their small outputs, and the syncs of their folders."""

import errno
import os

import pytest
from msgspec.structs import replace

from idlepool.protocol.files import FileEntry, Outputs
from rigs.api_callers import entry_for


def test_an_enclosed_output_needs_no_download(submitter):
    deliveries = submitter.job(outputs=["result"])
    enclosed, submitter.store = submitter.store, {}
    assert not submitter.deliver(deliveries, enclosed).failed
    assert submitter.files() == {"out.1": "stdout", "result": "result"}


@pytest.mark.parametrize("damaged", [b"", b"resulT", b"result!"])
def test_a_damaged_enclosure_is_downloaded_instead(submitter, damaged):
    submitter.deliver(submitter.job(outputs=["result"]), {entry_for("result", b"result").sha256: damaged})
    assert submitter.files()["result"] == "result"


def before_syncs_of(folder, act, monkeypatch):
    def sync(descriptor, real=os.fsync):
        if os.path.samestat(os.fstat(descriptor), folder.stat()):
            act()
        real(descriptor)

    monkeypatch.setattr(os, "fsync", sync)


def test_a_folder_is_synced_once_after_all_its_outputs_and_before_their_events(submitter, monkeypatch):
    submitter.log.write_text("earlier\n")
    deliveries, seen = submitter.job(1, outputs=["a"]) + submitter.job(2, outputs=["b"]), []
    before_syncs_of(submitter.folder, lambda: seen.append((set(submitter.files()), submitter.events())), monkeypatch)
    assert submitter.deliver(deliveries).delivered == {(1, 0): 2, (2, 0): 2}
    assert seen == [({"a", "b", "out.1", "out.2"}, [])]


def test_a_folder_that_cannot_be_synced_holds_up_only_the_jobs_that_wait_for_it(submitter, monkeypatch):
    def fail():
        raise OSError(errno.EIO, "the disk has failed")

    (failing := submitter.folder / "failing").mkdir()
    waiting = submitter.job(1, outputs=["failing/a"])
    others = submitter.job(2) + submitter.job(3, outputs=["failing/b"], abandoned=True)
    with monkeypatch.context() as patch:
        before_syncs_of(failing, fail, patch)
        receipt = submitter.deliver(waiting + others)
    assert receipt.failed == {(1, 0): f"cannot write {failing}: the disk has failed"}
    assert receipt.delivered == {(2, 0): 2, (3, 0): 2}
    assert submitter.deliver(waiting).delivered == {(1, 0): 2}
    assert submitter.events() == [(0, 2), (12, 2), (0, 3), (12, 3), (0, 1), (12, 1)]


def test_a_run_may_remove_the_folder_that_the_run_before_wrote_in(submitter):
    submitted, first = submitter.job(outputs=["work/a"], is_served=True)
    removed = (entry_for("work/a", b"work/a"), FileEntry("work", is_folder=True))
    second = replace(first, number=3, outputs=Outputs(removed=removed))
    receipt = submitter.deliver([submitted, first, second])
    assert (receipt.failed, receipt.delivered) == ({}, {(1, 0): 3})
    assert not (submitter.folder / "work").exists()
