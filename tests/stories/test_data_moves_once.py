"""Large inputs and outputs on a real pool."""

import hashlib
import os
from contextlib import suppress

import pytest

from rigs.cutting_relay import cutting_relay
from rigs.pool import ALWAYS
from rigs.waiting import wait_until

MIB = 1 << 20


def cached_bytes(desk):
    with suppress(FileNotFoundError):
        return sum(path.stat().st_size for path in desk.scratch_root.glob("cache/*"))
    return 0


@pytest.mark.slow
def test_a_shared_input_crosses_each_link_once_and_no_job_can_spoil_it(pool):
    desk, researcher = pool.workstation("desk", start=False), pool.researcher()
    (researcher.folder / "data").write_bytes(content := os.urandom(8 * MIB))
    with cutting_relay(pool.manager, desk) as to_desk, cutting_relay(pool.manager, researcher) as from_researcher:
        desk.start()
        script = "sha256sum data; echo spoilt > data; rm data"
        cluster = researcher.submit_script(script, "transfer_input_files = data", "queue 4")
        researcher.run("wait", cluster, "--timeout", 100)
        assert {researcher.read(f"out.{n}").split()[0] for n in range(4)} == {hashlib.sha256(content).hexdigest()}
        assert 8 * MIB < to_desk.carried < 10 * MIB and 8 * MIB < from_researcher.carried < 10 * MIB
        assert cached_bytes(desk) >= 8 * MIB
        desk.set_policy(ALWAYS + "MaxJobDisk = 4 MB\n")
        wait_until(lambda: cached_bytes(desk) < MIB, "the cache to give way to the owner's cap")


@pytest.mark.slow
def test_the_cache_goes_when_the_machine_leaves_the_pool(pool):
    desk, researcher = pool.workstation("desk"), pool.researcher()
    (researcher.folder / "data").write_bytes(os.urandom(MIB))
    researcher.run("wait", researcher.submit_script("true", "transfer_input_files = data"), "--timeout", 100)
    assert cached_bytes(desk)
    desk.run("leave")
    wait_until(lambda: not (desk.scratch_root / "cache").exists(), "the cache to go")


@pytest.mark.slow
def test_a_file_reaches_a_job_and_comes_back_over_links_that_keep_breaking(pool):
    desk, researcher = pool.workstation("desk", start=False), pool.researcher()
    (researcher.folder / "data").write_bytes(content := os.urandom(12 * MIB))
    with cutting_relay(pool.manager, desk, 4 * MIB) as far, cutting_relay(pool.manager, researcher, 4 * MIB) as near:
        desk.start()
        cluster = researcher.submit_script("echo more | cat data - > result", "transfer_input_files = data")
        researcher.run("wait", cluster, "--timeout", 100)
        assert (researcher.folder / "result").read_bytes() == content + b"more\n"
        assert far.cuts >= 5 and near.cuts >= 5
        desk.stop()
        assert not (desk.scratch_root / "cache").exists()
