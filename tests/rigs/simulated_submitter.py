"""A researcher's computer, on which the real shadow runs: its threads take turns, and it may die at any write."""

import os
import stat
from contextlib import nullcontext
from types import SimpleNamespace

from idlepool.home import Home
from idlepool.protocol.pool_client import PoolClient
from idlepool.relaunch import start_apart
from idlepool.submitter import shadow
from idlepool.submitter.dag import runner  # noqa: F401  The shadow imports it late, which is after the stand-ins are in.
from idlepool.submitter.dag.guardian import Guardian
from idlepool.submitter.local.runner import LocalRunner
from idlepool.submitter.serving import serving_files
from idlepool.submitter.summon import summon_shadow
from rigs.simulated_host import Host, Killed, Process
from rigs.simulated_manager import member
from rigs.simulated_network import Client
from rigs.simulated_system import Database, database_is_full, disk_is_full


class _Disk:
    """Files are real, and databases in memory. What is written counts once it is synced, and until then may be cut."""

    def __init__(self, host, log):
        self._host, self._world, self._log = host, host.world, log
        self.databases = {}
        self.logged = b""
        """The user log, as far as it is safe from a power cut."""

    def open_database(self, path, migrations):
        if path not in self.databases:
            self.databases[path] = Database.empty(migrations, self)
            path.touch()
        return self.databases[path]

    def before_statement(self, statement):
        self._world.process.check_alive()
        if statement.startswith("BEGIN"):
            self._let_others_run()

    def before_commit(self):
        if self._host.is_full:
            self._world.count("submitter could not save")
            raise database_is_full()
        self._may_crash("crash before a submitter's commit")

    def after_commit(self):
        self._may_crash("crash after a submitter's commit")
        self._let_others_run()

    def sync(self, descriptor):
        self._world.process.check_alive()
        details = os.fstat(descriptor)
        if stat.S_ISDIR(details.st_mode):
            self._may_crash("crash after a rename")
            return
        is_log = self._log.exists() and os.path.samestat(details, self._log.stat())
        safe = min(len(self.logged), details.st_size) if is_log else 0
        if self._world.mishap("submitter's disk", "disk filled during a write", 0.05):
            self._host.fill_disk("submitter")
        try:
            self._may_crash("crash during a write")
            if self._host.is_full and details.st_size > safe:
                raise disk_is_full()
        except BaseException:
            self._world.count("log torn" if is_log else "output torn")
            os.ftruncate(descriptor, safe + int(self._world.random.random() * (details.st_size - safe + 1)))
            raise
        finally:
            if is_log:
                self.logged = self._log.read_bytes()

    def _let_others_run(self):
        if self._world.random.random() < 0.2:
            self._world.process.pause(self._world.span(0.01, 0.01, 0.3))

    def _may_crash(self, how):
        if self._world.mishap("shadow crashes", how, 0.03):
            self._world.process.crash("submitter's process killed")
            raise Killed


class Submitter(Host):
    def __init__(self, world, manager, name):
        super().__init__(world, name)
        self.folder = world.folder / name
        self.folder.mkdir()
        self.log = self.folder / "log"
        self.home = Home.at(self.folder / "home")
        self.disk = _Disk(self, self.log)
        self.client = Client(world, manager, member(name))
        self._processes = []
        self._awaits_login = False
        world.now_and_then(25, self._lose_power, "shadow crashes")
        world.now_and_then(30, lambda: self.sleep("submitter"), "submitters sleep")
        world.now_and_then(25, lambda: self.fill_disk("submitter"), "submitter's disk")
        world.now_and_then(40, self.partition, "partitions")

    @property
    def is_at_rest(self):
        self._processes = [process for process in self._processes if process.is_alive]
        return not self._processes and not self._awaits_login

    def start_process(self, program, *arguments, after=0):
        process = Process(self, self._summon_soon)
        self._processes.append(process)

        def main():
            program(*arguments)
            process.exit()

        process.start_thread(main, after=after)

    def summon(self):
        self.start_process(summon_shadow, self.home)

    def _lose_power(self):
        for process in self._processes:
            process.crash("submitter's process killed")

    def _summon_soon(self):
        """As the next command does, or the next login."""

        def log_in():
            self._awaits_login = False
            self.summon()

        if not self._awaits_login:
            self._awaits_login = True
            self.later(self.world.span(1, 1, 10), log_in)


def stand_ins(world):
    """For the parts of a shadow that are other processes, or serve kinds of job that are not simulated."""

    def start_shadow(command, **_):
        host = world.process.host
        host.start_process(shadow.run_shadow, host.home, after=world.span(0.3))

    def follow(listed):
        assert not listed, f"the shadow does not know its DAG: {listed}"

    return {
        PoolClient: lambda home: world.process.host.client,
        start_apart: start_shadow,
        serving_files: nullcontext,
        Guardian: lambda home: SimpleNamespace(keep_watch=lambda is_wanted: None),
        LocalRunner: lambda home: SimpleNamespace(follow=follow, finish=lambda: None),
    }
