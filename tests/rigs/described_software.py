"""Software and machines as the manager knows them: by their descriptions, with nothing to build."""

from idlepool.protocol.holdings import holding_key
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import Environment
from rigs.api_callers import entry_for
from rigs.manager_bench import advert

LINUX = 'OpSys = "LINUX"; Arch = "X86_64"; HasSoftware = true'
WINDOWS = 'OpSys = "WINDOWS"; Arch = "X86_64"; HasSoftware = true'


def environment(system="LINUX", processor="X86_64", *, parts=None):
    parts = parts or (entry_for("package", f"for {system} on {processor}".encode()),)
    return Environment(system, processor, parts, 1000, (("./install",),), ("./activate",))


FOR_LINUX, FOR_WINDOWS = environment(), environment("WINDOWS")
BROUGHT = [Inputs(software=(FOR_LINUX, FOR_WINDOWS))]


def holding(*contents, attributes="", user="alice", cpus=1):
    """A Linux machine's advert."""
    return advert(f"{LINUX}; {attributes}", cpus=cpus, holds=tuple(holding_key(user, each) for each in contents))
