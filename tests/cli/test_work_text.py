from idlepool.cli import batch_text, job_text
from idlepool.protocol.api import Batch
from idlepool.protocol.ids import JobId

JOB = {"ClusterId": 1, "ProcId": 0, "Owner": "alice", "QDate": 1, "JobStatus": 4, "ExitCode": 0, "Cmd": "prog"}


def test_history_shows_work_kept_and_lost_once_a_job_has_checkpointed_or_lost_any():
    assert "KEPT" not in job_text.listing(job_text.HISTORY, [JOB | {"CommittedTime": 60, "LostTime": 0}])[0]
    job = JOB | {"NumCkpts": 2, "CommittedTime": 3700, "CommittedSuspensionTime": 100, "LostTime": 61}
    heading, row = job_text.listing(job_text.HISTORY, [job])
    assert "KEPT LOST CMD" in " ".join(heading.split())
    assert "0+01:00:00 0+00:01:01 prog" in " ".join(row.split())


def test_the_queue_totals_the_work_of_its_batches():
    batch = Batch("alice", "", 1, JobId(1, 0), JobId(1, 0), idle=1, seconds_kept=3600, seconds_lost=5)
    assert batch_text.summary([batch, batch])[-1] == "Work kept in checkpoints: 0+02:00:00. Work lost: 0+00:00:10."
