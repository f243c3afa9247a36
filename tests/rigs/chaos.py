"""A real pool works through known jobs while its processes are killed and its cables pulled.

The seed fixes the jobs, the faults and their order. Where in a process's work a fault lands is up to the machine.
"""

import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from random import Random
from typing import NamedTuple

import psutil

from idlepool.protocol.api import Role, Selection
from idlepool.protocol.files import KEPT_UNUSED_SECONDS, FileEntry
from idlepool.protocol.ids import JobStatus
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.summon import SHADOW
from rigs.chaos_jobs import Workload
from rigs.networks import Switch
from rigs.pool import IDLEPOOL, Pool
from rigs.waiting import wait_until

_KILLS = ("agent", "manager", "shadow", "agent", "shadow")
_SHARE_UNDER_FIRE = 0.9
_STALL_SECONDS = 240
_EVENTS = {1: "starts", 3: "checkpoints", 4: "evictions", 24: "failed reconnections", 5: "terminal events"}


class Size(NamedTuple):
    jobs: int
    kills: int
    partitions: int
    workstations: int
    lease_seconds: int


def run(folder, size, seed):
    """Raises AssertionError for a broken promise. Returns the counts."""
    with Switch(folder / "switch") as switch, Pool(folder) as pool:
        return _Chaos(switch, pool, size, Random(seed)).run()


class _Chaos:
    def __init__(self, switch, pool, size, random):
        self._switch, self._manager, self._size, self._random = switch, pool.manager, size, random
        self._lease = ("--lease", f"{size.lease_seconds}s")
        pool.manager.start("--listen", "0.0.0.0:0", *self._lease)
        self._desks = [pool.workstation(f"desk{number}", start=False) for number in range(size.workstations)]
        self._researcher = pool.researcher()
        self._machines = {account: self._plug_in(account) for account in (*self._desks, self._researcher)}
        self._workload = Workload(self._researcher, size.jobs, random)
        self._counts, self._mend_at, self._summoner = Counter(), {}, None
        self._log_read = self._finished = 0

    def run(self):
        began = time.monotonic()
        for command in self._workload.commands:
            self._researcher.run(*command)
        for desk in self._desks:
            self._start(desk)
        faults = self._faults()
        try:
            # Paced by the jobs that have finished, so that on any machine each fault meets work in hand.
            for number, (fault, *arguments) in enumerate(faults, start=1):
                self._until_finished(number / len(faults) * _SHARE_UNDER_FIRE * self._size.jobs)
                fault(*arguments)
            self._until_finished(self._size.jobs)
            self._until(lambda: not self._mend_at, "the partitions to end")
            self._until(self._is_tidy, lambda: f"nothing to be left, but there is {self._leftovers()}")
        finally:
            if self._summoner:
                self._summoner.kill()
                self._summoner.wait()
        events = self._workload.check()
        self._check_the_store()
        return {
            "jobs": self._size.jobs,
            "jobs that checkpoint": self._workload.saving,
            "DAG nodes": self._workload.nodes,
            **dict(sorted(self._counts.items())),
            **{name: events[code] for code, name in _EVENTS.items()},
            "outputs intact": len(self._workload.expected),
            "seconds": round(time.monotonic() - began),
        }

    def _plug_in(self, account):
        machine = self._switch.machine()
        account.launcher, credentials = machine.launcher, account.home.credentials_file
        credentials.write_text(credentials.read_text().replace("127.0.0.1", self._switch.own.address))
        return machine

    def _faults(self):
        random, lease, faults = self._random, self._size.lease_seconds, []
        for number in range(self._size.kills):
            faults.append((self._kill, _KILLS[number % len(_KILLS)], random.choice(self._desks), random.random() / 5))
        for number in range(self._size.partitions):
            leases = random.uniform(0.1, 0.5) if number % 2 else random.uniform(1.2, 1.6)
            cut_off = self._researcher if number % 5 == 4 else random.choice(self._desks)
            faults.append((self._cut, cut_off, leases * lease))
        random.shuffle(faults)
        return faults

    def _kill(self, kind, desk, delay):
        time.sleep(delay)
        if kind == "shadow":
            shadow = self._until(lambda: self._shadow() or self._count_finished() >= self._size.jobs, "a shadow")
            kind = "manager" if shadow is True else kind  # The last jobs may have come home meanwhile.
        if kind == "shadow":
            with suppress(psutil.NoSuchProcess):
                shadow.kill()
        else:
            victim = desk if kind == "agent" else self._manager
            assert victim.process.poll() is None, victim.log()
            victim.kill()
            self._start(victim)
        self._counts[f"kills of {'an' if kind == 'agent' else 'the'} {kind}"] += 1

    def _shadow(self):
        """A killed one leaves its pid file, and the number may have gone to another process."""
        with suppress(psutil.NoSuchProcess):
            found = self._researcher.shadow()
            return found if found and found.cmdline()[-2:] == [SHADOW, str(self._researcher.home.state)] else None

    def _start(self, account):
        """It is not waited for, so the next kill may find it still starting."""
        is_manager = account is self._manager
        account.spawn(*(("manager", *self._lease) if is_manager else ("agent", "--name", account.name, "--no-tray")))

    def _cut(self, account, seconds):
        self._switch.cut(self._machines[account])
        self._mend_at[account] = max(time.monotonic() + seconds, self._mend_at.get(account, 0))
        self._counts[f"partitions {'longer' if seconds > self._size.lease_seconds else 'shorter'} than the lease"] += 1

    def _until(self, condition, what):
        def tend_and_look():
            self._tend()
            return condition()

        return wait_until(tend_and_look, what, timeout=_STALL_SECONDS, interval=0.05)

    def _until_finished(self, jobs):
        while (before := self._count_finished()) < jobs:
            self._until(lambda: self._count_finished() > before, lambda: f"job {before + 1}:\n{self._queue()}")

    def _count_finished(self):
        with suppress(FileNotFoundError), (self._researcher.folder / "job.log").open("rb") as log:
            log.seek(self._log_read)
            *lines, _ = log.read().split(b"\n")
            self._log_read += sum(len(line) + 1 for line in lines)
            self._finished += sum(line.startswith(b"005 (") for line in lines)
        return self._finished

    def _queue(self):
        return "".join(self._manager.attempt(*command).stdout for command in (("q", "-allusers"), ("status",)))

    def _tend(self):
        for account in (self._manager, *self._desks):
            assert account.process.poll() is None, f"{account.name} has stopped by itself:\n{account.log()}"
        for account, due in list(self._mend_at.items()):
            if time.monotonic() > due:
                self._switch.mend(self._machines[account])
                del self._mend_at[account]
        if not (self._shadow() or (self._summoner and self._summoner.poll() is None)):
            self._summon()

    def _summon(self):
        """As a user does, unawares, with any command."""
        user, quiet = self._researcher, dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        self._summoner = subprocess.Popen([*user.launcher, IDLEPOOL, "status"], env=user.env, **quiet)

    def _is_tidy(self):
        time.sleep(0.3)
        return not self._leftovers()

    def _leftovers(self):
        left = [str(folder) for desk in self._desks for folder in desk.scratch_folders()]
        roots = tuple(str(desk.scratch_root) for desk in self._desks)
        for process in psutil.process_iter(["cmdline"]):
            left += [f"process {process.pid}"] * any(word.startswith(roots) for word in process.info["cmdline"] or ())
        with closing(Ledger(self._researcher.home)) as ledger:
            return left + [f"cluster {cluster} in the ledger" for cluster in ledger.confirmed()]

    def _check_the_store(self):
        """The store keeps a file for a day after its last use, so all that is there is made older than that."""
        manager, folder = self._manager, self._manager.home.manager_folder
        wait_until(lambda: not manager.attempt("status").returncode, manager.log)
        with manager.client(Role.ADMIN) as client:
            everything = Selection(everyone=True, attributes=["JobStatus"])
            assert not client.jobs(everything)
            ended = [job["JobStatus"] for job in client.history(everything, 10**6)]
            assert ended == [JobStatus.COMPLETED] * (self._size.jobs + 1), Counter(ended)  # The DAG is one too.
            (path := manager.folder / "fresh").write_text("shows the manager that it has not been stopped for that day")
            client.upload(path, fresh := FileEntry.of(path, path.name))
        manager.stop()
        with closing(sqlite3.connect(folder / "queue.sqlite")) as database, database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert not database.execute("SELECT * FROM events").fetchall()
            ageing = "UPDATE file_grants SET last_used = last_used - ? WHERE sha256 != ?"
            database.execute(ageing, (KEPT_UNUSED_SECONDS, fresh.sha256))
        subprocess.run(["find", folder / "arriving", "-exec", "touch", "-d", "2 days ago", "{}", "+"], check=True)
        manager.start()

        def stored():
            return [path.name for part in ("files", "arriving") for path in (folder / part).iterdir()]

        wait_until(lambda: stored() == [fresh.sha256], lambda: f"the store to be swept of {len(stored())} files")
