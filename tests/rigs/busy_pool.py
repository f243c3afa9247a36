"""A real manager with a year behind it, real submitters, and many machines that only say that they run jobs.

A job's ad tells its machine what to say: those with a ProcId below `EndsBelow` end at once, one in twenty of them
badly, and the job `Rough` is suspended, saves its work and is evicted, twice.
"""

import itertools
import platform
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import msgspec
from websockets.exceptions import ConnectionClosed

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import VacateCode
from rigs.api_callers import played_agent
from rigs.manager_bench import advert
from rigs.pool import Pool
from rigs.seeded_history import seed_history

USERS = ("physics", "genomics", "climate", "chemistry", "economics")
_SYSTEMS = ("LINUX", "LINUX", "WINDOWS", "LINUX", "macOS")
_OUTPUT = "".join(f"step {step:4}  energy {-76 - 1 / step:.6f}\n" for step in range(1, 41)).encode()
_BEAT_SECONDS = 0.3


class _Player(threading.Thread):
    def __init__(self, agent):
        super().__init__(daemon=True)
        self._agent, self._numbers = agent, itertools.count(1)

    def run(self):
        with suppress(ConnectionClosed):
            while frame := self._agent.socket.recv():
                match msgspec.json.decode(frame, type=channel.FromManager | channel.Peek):
                    case channel.Offer(attempt, ad):
                        self._play(attempt, ad)
                    case channel.Cancel(attempt) | channel.Vacate(attempt):
                        self._report(attempt, channel.Evicted("it was told to stop", 0, RunUsage()))
                    case channel.Peek(question):
                        self._agent.say(channel.Peeked(question, 0, _OUTPUT))

    def _play(self, attempt, ad):
        self._report(attempt, channel.Started())
        if attempt.proc < ad.get("EndsBelow", 0):
            self._report(attempt, channel.Finished(int(attempt.proc % 20 == 19), None, RunUsage(), Outputs()))
        elif attempt.proc == ad.get("Rough") and attempt.number <= 2:
            saved = channel.Checkpointed(Generation(attempt.number, Outputs(), 1), RunUsage())
            evicted = channel.Evicted("its owner came back", VacateCode.STARTD_PREEMPT_EXPRESSION, RunUsage())
            for news in channel.Suspended(1), channel.Resumed(), saved, channel.Suspended(1), evicted:
                time.sleep(_BEAT_SECONDS)
                self._report(attempt, news)

    def _report(self, attempt, news):
        number = channel.OUTCOME_NUMBER if isinstance(news, channel.Outcome) else next(self._numbers)
        self._agent.say(channel.Report(attempt, number, time.time(), news))


def _connect(pool, closer, name, system="LINUX", cores=8, attributes=""):
    arch = platform.machine().upper()
    shown = f'OpSys = "{system}"; Arch = "{arch}"; Sandbox = "full"; Reason = ""; {attributes}'
    agent = closer.enter_context(played_agent(pool.workstation(name, start=False), "Available = false"))
    agent.say(advert(shown, cpus=cores, memory=cores * 4096))
    _Player(agent).start()


def _resting(reason):
    return f'Available = false; State = "Owner"; Reason = "{reason}"'


def _submit(users):
    def sweep(user, name, jobs, commands):
        return users[user].submit_script("true", f"batch_name = {name}\n{commands}", f"queue {jobs}")

    sweep("economics", "bootstrap", 15, "+EndsBelow = 15")
    sweep("physics", "lattice-sweep", 260, "+EndsBelow = 130\n+Rough = 130")
    sweep("genomics", "align-reads", 120, "+EndsBelow = 18\nrequest_cpus = 2")
    sweep("chemistry", "large-basis", 4, "request_memory = 900 GB")
    sweep("physics", "calibration", 6, "hold = true")
    climate = users["climate"]
    climate.write("node.sub", "executable = /bin/true\n+EndsBelow = $(ends)\nqueue\n")
    nodes = [f'JOB year{year} node.sub\nVARS year{year} ends="{int(year < 2008)}"' for year in range(2000, 2012)]
    order = f"PARENT {' '.join(f'year{year}' for year in range(2000, 2012))} CHILD merge"
    climate.write("ensemble.dag", "\n".join([*nodes, 'JOB merge node.sub\nVARS merge ends="1"', order, ""]))
    climate.run("dag", "submit", "ensemble.dag")


@contextmanager
def busy_pool(folder, machines=56):
    """Gives the pool, and its researchers by name. Cluster 2 is the largest, and cluster 6 is a DAG."""
    with Pool(folder) as pool, ExitStack() as closer:
        pool.manager.home.manager_folder.mkdir(parents=True)
        seed_history(pool.manager.home, USERS, cores=8 * machines)
        pool.manager.start()
        for number in range(1, machines + 1):
            name, system = f"{('lab', 'office')[number % 3 == 0]}-{number:02}", _SYSTEMS[number % len(_SYSTEMS)]
            _connect(pool, closer, name, system, attributes=_resting("its owner is using it") * (number % 3 == 0))
        _connect(pool, closer, "library-01", attributes='Sandbox = "none"; AcceptsOthersJobs = false')
        pool.workstation("spare-01", start=False)
        users = {name: pool.researcher(name) for name in USERS}
        _submit(users)
        yield pool, users
