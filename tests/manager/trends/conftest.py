import pytest

from idlepool.clock import Instant
from idlepool.manager.events import BurstEnded
from idlepool.manager.trends import reading
from idlepool.manager.trends.recorder import Recorder
from idlepool.protocol import channel
from idlepool.protocol.trends import TrendQuery, UsageQuery
from rigs.manager_bench import ManagerBench


class RecordedBench(ManagerBench):
    """It stands in for the hub. Its clock starts on the hour."""

    def restart(self, *details):
        super().restart(*details)
        self.recorder = Recorder(self.database, self, self.now)

    def commit(self):
        self.tell(BurstEnded())

    def run(self, seconds):
        for _ in range(seconds // 15):
            self.wait(15, asleep=True)
            self.recorder.wake(self.now)
            for machine in list(self.core.collector.machines) if self.now.steady % 300 < 15 else ():
                self.say(machine, channel.Heartbeat(0.0))

    def leap(self, wall, steady=0):
        self.now = Instant(self.now.steady + steady, self.now.wall + wall)

    def trend(self, period="day"):
        self.recorder.record(self.now)
        return reading.pool_trend(self.database, period, self.now.wall)

    def users(self, caller="", **query):
        self.recorder.record(self.now)
        resting = dict.fromkeys(self.core.ledger.accountant.accounts, 500)
        return reading.user_trends(self.database, TrendQuery(**query), caller, resting, self.now.wall)

    def usage(self, **query):
        self.recorder.record(self.now)
        return reading.usage(self.database, UsageQuery(**query), self.now.wall)


@pytest.fixture
def bench():
    bench = RecordedBench()
    yield bench
    bench.database.close()
