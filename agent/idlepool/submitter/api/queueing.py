"""Submitting jobs whose events can be followed."""

import re
from collections.abc import Callable
from contextlib import closing

from idlepool.errors import UserError
from idlepool.formats.submit import Cluster
from idlepool.home import Home
from idlepool.protocol.https import Unreachable
from idlepool.protocol.ids import JobId
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter import feeds, submitting
from idlepool.submitter.api.describing import without_place
from idlepool.submitter.api.exceptions import SubmitError, UnreachableError
from idlepool.submitter.api.jobs import Submission
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.summon import summon_shadow


def queue(
    home: Home,
    client: PoolClient,
    source: submitting.Source,
    warn: Callable[[str], None],
    on_numbered: Callable[[int], None] = lambda cluster: None,
) -> Submission:
    """`on_numbered` is told of each cluster before the manager has it."""
    jobs: list[JobId] = []

    def begin_feeds(clusters: list[Cluster]) -> None:
        for cluster in clusters:
            on_numbered(cluster.id)
            feeds.begin(home, cluster.id, len(cluster.differences))
            jobs.extend(JobId(cluster.id, proc) for proc in range(len(cluster.differences)))

    try:
        submitting.submit(
            home, source, lambda warning: warn(without_place(warning)), on_checked=begin_feeds, connection=client
        )
    except Unreachable as obstacle:
        raise UnreachableError(str(obstacle)) from None
    except (UserError, OSError) as mistake:
        for cluster in {job.cluster for job in jobs}:  # Its number has gone back, for another submit.
            feeds.discard(home, cluster)
        said = re.sub(r"and so has the command line\. Keep one", "so pass neither count nor items", str(mistake))
        raise SubmitError(without_place(said)) from None
    finally:
        summon_shadow(home, gives_way=True)
    return Submission(jobs=tuple(jobs), cluster=jobs[0].cluster)


def tidy_feeds(home: Home) -> None:
    if Ledger.exists(home):
        with closing(Ledger(home)) as ledger:
            feeds.discard_old(home, ledger.confirmed())
