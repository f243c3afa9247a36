"""The real manager core and store, in a shell that behaves as the hub does but can crash and sleep."""

from idlepool.database import open_database
from idlepool.manager.events import AgentLeft, AgentSpoke, BurstEnded, Ticked
from idlepool.manager.hub import load_core
from idlepool.manager.instructions import HangUp, Send
from idlepool.manager.schedd.store import QueueStore
from idlepool.manager.schema import MIGRATIONS
from rigs.simulated_world import LEASE_SECONDS, HostClock


class SimulatedManager:
    def __init__(self, world, on_commit):
        self._world, self._on_commit = world, on_commit
        self.clock = HostClock(world)
        self.database = open_database(":memory:", MIGRATIONS)
        self.store = QueueStore(self.database)
        self.store.remember("epoch", 7)
        self.store.remember("lease_seconds", LEASE_SECONDS)
        self.asleep_until = 0.0
        self._connections = {}
        self._pending = []
        self._start()
        self._tick()
        world.now_and_then(150, self._crash)
        world.now_and_then(500, self._sleep)

    @property
    def is_answering(self):
        return self.core is not None and self.asleep_until <= self._world.now

    def request(self, event):
        """Whether the caller got an answer. If not, the event may or may not have taken effect."""
        if self.is_answering:
            self._decide(event)
        return self._commit()

    def accept(self, connection):
        machine = connection.workstation.name
        self._hang_up(machine)
        if accepted := self.request(AgentLeft(machine)):
            self._connections[machine] = connection
        return accepted

    def receive(self, connection, message):
        workstation = connection.workstation
        if self._connections.get(workstation.name) is connection:
            self._handle(AgentSpoke(workstation.name, workstation.home, message))

    def notice_break(self, connection):
        machine = connection.workstation.name
        if self._connections.get(machine) is connection:
            del self._connections[machine]
            self._handle(AgentLeft(machine))

    def _handle(self, event):
        self._decide(event)
        self._world.within(0, 0.03, self._commit)

    def _decide(self, event):
        self._pending += self.core.handle(event, self.clock.now())

    def _commit(self):
        if not self.is_answering:
            return False
        self._decide(BurstEnded())
        pending, self._pending = self._pending, []
        if writes := [each for each in pending if not isinstance(each, Send | HangUp)]:
            if self._world.mishap("manager crashed before a commit", 0.01):
                return self._crash()
            self.store.commit(writes)
            self._on_commit(writes)
            if self._world.mishap("manager crashed after a commit", 0.01):
                return self._crash()
        for each in pending:
            if isinstance(each, HangUp):
                self._world.count("lease ran out", each.machine)
                self._hang_up(each.machine)
            elif isinstance(each, Send) and each.machine in self._connections:
                self._connections[each.machine].send_to_agent(each.message)
        return True

    def _hang_up(self, machine):
        if connection := self._connections.pop(machine, None):
            connection.hang_up()

    def _tick(self):
        if self.is_answering:
            self._handle(Ticked())
        self._world.within(1, 1, self._tick)

    def _start(self):
        self.core = load_core(self.store, LEASE_SECONDS, self.clock.now(), self._world.random.randbytes(32))

    def _crash(self):
        if self.core is not None:
            self._world.count("manager crashed")
            self.core, self._pending = None, []
            while self._connections:
                self._connections.popitem()[1].sever()
            self._world.within(0, self._world.random.choice((1, 1, 5, 1.5 * LEASE_SECONDS)), self._start)
        return False

    def _sleep(self):
        self._world.count("manager slept")
        self.asleep_until = self._world.now + self._world.random.uniform(5, 1.5 * LEASE_SECONDS)
