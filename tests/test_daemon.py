import os
import subprocess
import sys

import pytest

from idlepool.relaunch import LOG_VARIABLE

MIB = 1 << 20
CHATTER = """
import logging
from idlepool.daemon import log_to_stderr
log_to_stderr()
for number in range(3500):
    logging.warning("%s %d", "x" * 1000, number)
"""


def chatter(stderr, named):
    subprocess.run([sys.executable, "-c", CHATTER], stderr=stderr, env=os.environ | {LOG_VARIABLE: str(named)})


@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_log_rotates_while_its_opener_holds_it_and_keeps_the_latest_lines(tmp_path, mode):
    log, older = tmp_path / "agent.log", tmp_path / "agent.log.1"
    with log.open(mode) as held:
        for _ in range(2):
            chatter(held, log)
    assert sorted(tmp_path.iterdir()) == [log, older]
    assert log.stat().st_size < MIB <= older.stat().st_size < MIB + 2000
    numbers = [int(line.split()[-1]) for line in (older.read_text() + log.read_text()).splitlines()]
    assert numbers == list(range(numbers[0], 3500))


def test_a_file_of_the_users_own_is_left_alone(tmp_path):
    (ours := tmp_path / "agent.log").touch()
    with (tmp_path / "mine").open("ab") as mine:
        chatter(mine, ours)
    assert (tmp_path / "mine").stat().st_size > 3 * MIB
