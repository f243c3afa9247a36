import json

import pytest

from idlepool.cli import batch_text, job_text
from idlepool.cli.ad_text import Form
from idlepool.cli.output import print_json, table
from idlepool.protocol.api import Batch
from idlepool.protocol.ids import JobId

JOB = {"ClusterId": 7, "ProcId": 0, "Owner": "user", "Memory": "/Expr(2 * Half)/", "Half": 64, "Nice": False}


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ("", ["user 128 false undefined"]),
        ("j", ["7.0 user 128 false undefined"]),
        ("r", ['"user" 2 * Half false undefined']),
        ("V", ['"user" 128 false undefined']),
        ("t", ["user\t128\tfalse\tundefined"]),
        (",", ["user, 128, false, undefined"]),
        ("ln", ["owner = user\nMemory = 128\nNice = false\nAbsent = undefined"]),
        ("jh", ["ID   owner  Memory  Nice   Absent", "7.0  user   128     false  undefined"]),
        ("ht", ["owner\tMemory\tNice\tAbsent", "user\t128\tfalse\tundefined"]),
    ],
)
def test_autoformat_has_htcondors_forms(style, expected):
    assert Form(False, False, ["owner", "Memory", "Nice", "Absent"], style).lines([JOB], job_text.job_id) == expected


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ({"ExitCode": 3}, "finished with exit code 3"),
        ({"ExitCode": -1073741819}, "finished with exit code -1073741819 (0xC0000005: access violation)"),
        ({"ExitBySignal": True, "ExitSignal": 7}, "was killed by signal 7 (SIGBUS)"),
        ({"ExitBySignal": True, "ExitSignal": 40}, "was killed by signal 40"),
    ],
)
def test_an_ending_is_told_in_words(ending, words):
    assert job_text.situation({"JobStatus": 4, **ending}) == words


def test_a_batchs_counts_add_up_both_ways():
    counts = {"done": 5, "completed": 1, "running": 2, "suspended": 1, "idle": 3, "held": 1}
    sweep = Batch("user", "sweep", 1, JobId(1, 4), JobId(1, 11), 12, **counts, idle_reason="no room")
    heading, row, _, totals, reason = batch_text.summary([sweep])
    assert heading.split()[3:] == ["DONE", "RUN", "SUSPENDED", "IDLE", "HOLD", "TOTAL", "JOB_IDS"]
    assert row.split()[4:] == ["5", "2", "1", "3", "1", "12", "1.4-11"]
    assert "8 jobs; 1 completed, 0 removed, 3 idle, 2 running, 1 held, 1 suspended (and 4 done" in totals
    assert reason == "Waiting in sweep (first of 3 jobs): no room"


def test_users_text_stays_text(capsys):
    text = "é\x1b[2J\n\x9b\u202e"
    job = {**JOB, "JobStatus": 5, "QDate": 1, "Cmd": text, "HoldReason": text}
    lines = [
        *batch_text.summary([Batch("user", text, 1, JobId(1, 0), JobId(1, 0), 1, held=1, hold_reason=text)]),
        *job_text.listing(job_text.QUEUE, [job]),
        *job_text.situations([job]),
        *Form(False, True, [], None).lines([job], job_text.job_id),
        *Form(False, False, ["Cmd"], "").lines([job], job_text.job_id),
    ]
    print_json(job)
    printed = capsys.readouterr().out
    assert all(line.isprintable() for line in [*lines, *printed.split("\n")])
    assert json.loads(printed) == job


def test_wide_letters_keep_the_columns_straight():
    assert table(("NAME", "N"), [("実験", 1), ("ab", 2)]) == ["NAME  N", "実験  1", "ab    2"]
