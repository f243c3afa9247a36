"""A DAG's jobs on a manager's bench, with the test in the place of the shadow."""

from idlepool.formats.userlog import RunUsage
from idlepool.manager.events import LocalRunReported, ShadowReported
from idlepool.protocol import channel

DAG = 'JobUniverse = 7; DAG_File = "/work/flow.dag"'
STOPPED = channel.Evicted("stopped", 0, RunUsage())


def shadow_says(bench, job, news):
    number = channel.OUTCOME_NUMBER if isinstance(news, channel.Outcome) else 1
    bench.tell(LocalRunReported("home-of-alice", channel.Report(bench.attempt_of(job), number, bench.now.wall, news)))


def start_dag(bench, attributes="", above=None, name="inner"):
    ad = f"{DAG}; {attributes}"
    job = node_of(bench, above, name, ad) if above else bench.submit(ad)[0]
    shadow_says(bench, job, channel.Started())
    return job


def node_of(bench, dag, name="A", attributes="", **details):
    return bench.submit(f'DAGManJobId = {dag.cluster}; DAGNodeName = "{name}"; {attributes}', **details)[0]


def deliver(bench, *jobs):
    bench.tell(ShadowReported([(job, bench.core.queue.find(job).events_logged) for job in jobs], []))


def states(bench, *jobs):
    """A letter for each, as in `q`, or a dash for one that has left the queue."""
    return "".join(" IRXCH S"[job.status] if job else "-" for job in map(bench.core.queue.find, jobs))
