import io
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from idlepool.protocol.files import KEPT_UNUSED_SECONDS
from idlepool.protocol.ids import AttemptId
from idlepool.workstation.starter import transfers as transfers_module
from idlepool.workstation.starter.transfers import Conduit, Transfers
from rigs.api_callers import entry_for
from rigs.waiting import wait_until


def test_three_large_files_move_at_once_and_a_small_one_passes_those_that_wait():
    def download(entry, into, **_):
        begun.append(entry.name)
        assert entry.name == "small" or finish.wait(20)

    begun, finish, large = [], threading.Event(), entry_for("large", bytes(2 << 20))
    transfers = Transfers(Conduit(lambda: SimpleNamespace(download=download)), AttemptId(1, 0, 1, 1))
    with ThreadPoolExecutor(6) as jobs:
        for _ in range(6):
            jobs.submit(transfers.fetch, large, io.BytesIO())
        wait_until(lambda: len(begun) >= 3, "three to begin")
        transfers.fetch(entry_for("small", b"a"), io.BytesIO())
        assert begun == ["large"] * 3 + ["small"]
        finish.set()
    assert len(begun) == 7


def test_outputs_that_take_most_of_a_day_to_send_are_renewed_in_the_store(tmp_path, monkeypatch):
    def upload(path, entry, **_):
        clock.now += KEPT_UNUSED_SECONDS if entry.name == "slow" and "slow" not in sent else 0
        sent.append(entry.name)

    sent, clock = [], SimpleNamespace(now=0, time=lambda: clock.now)
    monkeypatch.setattr(transfers_module, "time", clock)
    transfers = Transfers(Conduit(lambda: SimpleNamespace(upload=upload)), AttemptId(1, 0, 1, 1))
    for name in ("first", "slow", "last"):
        transfers.send(tmp_path, entry_for(name, b"a"))
    assert sent == ["first", "slow", "first", "slow", "last"]


@pytest.mark.parametrize(("enclosed", "requests"), [(b"right", 0), (b"wrong", 1), (b"right!", 1), (b"", 1)])
def test_an_input_that_came_with_the_offer_is_used_only_if_it_is_whole(enclosed, requests):
    asked, entry, into = [], entry_for("small", b"right"), io.BytesIO()
    store = SimpleNamespace(download=lambda entry, into, **_: asked.append(into.write(b"right")))
    Transfers(Conduit(lambda: store), AttemptId(1, 0, 1, 1), {entry.sha256: enclosed}).fetch(entry, into)
    assert (into.getvalue(), len(asked)) == (b"right", requests)


@pytest.mark.parametrize(
    ("contents", "room", "enclosed", "uploaded"),
    [
        ([b"a", b"too long", b"bc", b"d"], 3, [b"a", b"bc"], [b"too long", b"d"]),
        ([b"a", b"a", b"b", b"c", b"d", b"e"], 100, [b"a", b"b", b"c", b"d"], [b"e"]),
        ([b"a"], 0, [], [b"a"]),
    ],
)
def test_outputs_go_with_the_result_as_far_as_the_manager_allows(tmp_path, contents, room, enclosed, uploaded):
    sent, files = [], [(tmp_path / str(at), entry_for(str(at), each)) for at, each in enumerate(contents)]
    for (path, _), content in zip(files, contents, strict=True):
        path.write_bytes(content)
    store = SimpleNamespace(upload=lambda path, entry, **_: sent.append(path.read_bytes()))
    left = Transfers(Conduit(lambda: store), AttemptId(1, 0, 1, 1)).send_or_enclose(files, room)
    assert (left, sent) == ({entry_for("any", each).sha256: each for each in enclosed}, uploaded)


@pytest.mark.parametrize("on_disk", [b"wrong", b"right!", b""])
def test_an_output_that_a_power_cut_spoiled_is_not_enclosed(tmp_path, on_disk):
    (tmp_path / "out").write_bytes(on_disk)
    transfers = Transfers(Conduit(lambda: SimpleNamespace(upload=lambda *_, **__: None)), AttemptId(1, 0, 1, 1))
    assert transfers.send_or_enclose([(tmp_path / "out", entry_for("out", b"right"))], 100) == {}
