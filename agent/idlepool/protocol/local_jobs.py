"""A shadow's reports on the jobs that it runs itself."""

from idlepool.protocol.channel import Report
from idlepool.protocol.https import ManagerConnection


def report(client: ManagerConnection, reports: list[Report]) -> None:
    """Once this returns they are on the manager's disk. Sending one again changes nothing."""
    client.call("local-jobs/report", reports, type(None))
