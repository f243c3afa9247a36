"""Parallel jobs on the manager's bench."""

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.files import FileEntry, Outputs
from rigs.manager_bench import advert

OWNER_BACK = channel.Evicted("its owner is back", 1011, RunUsage())


def networked(attributes="", **fields):
    return advert(f'HasJobNetworking = true; OpSys = "LINUX"; Arch = "X86_64"; {attributes}', **fields)


def connect(bench, attributes="", **cores):
    for name, cpus in cores.items():
        bench.connect(name, networked(attributes, cpus=cpus, address=f"{name}.example"))


def submit_gang(bench, nodes, attributes="", **options):
    """`nodes` is a count, or each one's own attributes."""
    return bench.submit(f"JobUniverse = 11; {attributes}", [""] * nodes if isinstance(nodes, int) else nodes, **options)


def tell(bench, job, news):
    bench.report(bench.where(job), bench.attempt_of(job), news)


def exited(code, name="out"):
    return channel.Finished(code, None, RunUsage(), Outputs(FileEntry(name)))
