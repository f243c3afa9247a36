from datetime import datetime

import pytest

from idlepool.formats.endings import exit_code_in_words, signed
from idlepool.formats.userlog import RunUsage, Terminated, render


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (3, "exit code 3"),
        (0xFFFFFFFF, "exit code -1"),
        (0xC0000005, "exit code -1073741819 (0xC0000005: access violation)"),
        (0x80070002, "exit code -2147024894 (0x80070002)"),
    ],
)
def test_an_exit_code_reads_as_windows_users_know_it(code, words):
    assert exit_code_in_words(signed(code)) == words


def test_the_log_keeps_the_number_where_readers_look_for_it():
    ended = Terminated(signed(0xC0000005), None, RunUsage(), RunUsage(), 1, 1, 1)
    line = render(ended, 1, 0, datetime(2030, 1, 1)).splitlines()[1]
    assert line == "\t(1) Normal termination (return value -1073741819) 0xC0000005: access violation"
