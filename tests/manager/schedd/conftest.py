import pytest

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.files import FileEntry, Outputs


@pytest.fixture
def run(bench):
    """Runs a job that has been offered, to an exit code or to any other outcome."""

    def run(job, outcome=None):
        machine, attempt = bench.where(job), bench.attempt_of(job)
        bench.report(machine, attempt, channel.Started())
        if isinstance(outcome, int):
            outcome = channel.Finished(outcome, None, RunUsage(), Outputs(stderr=FileEntry("err")))
        if outcome:
            bench.report(machine, attempt, outcome)
        return attempt

    return run
