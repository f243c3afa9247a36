import json
from unittest.mock import Mock

from click.testing import CliRunner

from idlepool.cli import fairness
from idlepool.protocol.fairness import Explanation
from idlepool.protocol.ids import JobId, JobStatus


def test_json_has_the_advice_for_every_job_that_keeps_losing_its_work(monkeypatch):
    statuses = [JobStatus.RUNNING, JobStatus.IDLE, JobStatus.RUNNING, JobStatus.REMOVED]
    jobs = [
        {"ClusterId": 1, "ProcId": proc, "JobStatus": status, "LostWorkAdvice": f"Advice {proc}."}
        for proc, status in enumerate(statuses)
    ]
    client = Mock()
    client.call.return_value = [Explanation(JobId(1, 0), "is running", alike=2), Explanation(JobId(1, 1), "is waiting")]
    client.jobs = lambda selection: jobs if "LostWorkAdvice" in selection.constraint else []
    monkeypatch.setattr(fairness, "PoolClient", lambda *_: client)
    running, waiting = json.loads(CliRunner().invoke(fairness.why, ["1", "--json"]).stdout)
    assert running["warnings"] == [{"job": [1, 0], "text": "Advice 0."}, {"job": [1, 2], "text": "Advice 2."}]
    assert waiting["warnings"] == [{"job": [1, 1], "text": "Advice 1."}]
