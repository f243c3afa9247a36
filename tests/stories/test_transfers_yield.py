import os

import pytest

from rigs.pool import ALWAYS
from rigs.waiting import wait_until


@pytest.mark.slow
def test_a_transfer_obeys_the_owners_cap_and_speeds_up_when_it_is_lifted(pool):
    desk, researcher = pool.workstation("desk", ALWAYS + "MaxTransferRate = 100KB\n"), pool.researcher()
    content = os.urandom(50 << 20)  # Over eight minutes at the cap.
    (researcher.folder / "data").write_bytes(content)
    researcher.submit_script("cp data copy", "transfer_input_files = data\nrequest_disk = 200MB")

    def fetched():
        return sum(path.stat().st_size for folder in desk.scratch_folders() for path in folder.glob("work/data"))

    wait_until(fetched, "the first piece to arrive")
    assert fetched() < len(content) and researcher.events() in ([], [0])
    desk.set_policy(ALWAYS)
    researcher.run("wait", "1", "--timeout", "100")
    assert (researcher.folder / "copy").read_bytes() == content
