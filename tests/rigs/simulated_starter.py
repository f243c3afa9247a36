"""A model of the starter: one attempt's folder and processes, and the time that each step takes."""

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.files import FileEntry, Outputs
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events


class SimulatedStarter:
    def __init__(self, world, offer, workstation):
        self._world, self.offer, self._workstation = world, offer, workstation
        self._attempt = offer.attempt
        self.processes = None
        """None, or what they are doing: running, frozen, vacating or dying."""
        self.result = None
        self._work_left = offer.ad["Seconds"]
        self._running_since = 0.0
        self._doomed = False
        self._plan = None
        self._exit_code = 0
        self._peers = world.rounds[offer.gang.secret] if offer.gang else {}
        if offer.gang:
            self._peers[offer.gang.node] = self

    @property
    def has_run_to_the_end(self):
        return str(self._attempt) in self._workstation.ran_to_the_end

    def stage(self):
        if self._world.mishap("inputs could not be fetched", 0.04):
            self._next(0, 1, self._conclude, channel.Declined("the disk is full"))
        else:
            self._transfer(lambda: self._tell(events.Staged(self._attempt)))

    def direct(self, act):
        match act, self.processes:
            case Act.LAUNCH, None:
                self._next(0, 0.5, self._launch)
            case Act.COLLECT, None:
                self._next(0, 0.5, self._save_result)
            case Act.FREEZE, "running" | None:
                if self.processes:
                    self.processes, self._plan = "frozen", None
                    self._work_left -= self._world.now - self._running_since
                self._tell(events.Frozen(self._attempt, 1))
            case Act.THAW, "frozen":
                self._run()
            case Act.SOFT_KILL, "running" | "frozen":
                self._leave_peers()
                self.processes = "vacating"
                self._next(0, self._world.random.choice((1, 1000)), self._exit)
            case Act.KILL, "running" | "frozen" | "vacating":
                self._kill()
            case Act.KILL | Act.THAW | Act.SOFT_KILL, None:
                self._doomed |= act is Act.KILL
            case _:
                raise AssertionError(f"{self._attempt} was told to {act.name} while {self.processes}")

    def recover(self):
        # A starter that has launched nothing itself declines when it fails.
        spoiled = self._world.mishap("recovered result was spoiled", 0.2)
        self._transfer(lambda: self._conclude(channel.Declined("an output has changed") if spoiled else self.result))

    def stop(self):
        self._leave_peers()
        self.processes = self._plan = None

    def _next(self, least, most, step, *arguments):
        """Takes the place of whatever was to happen next."""
        plan = self._plan = object()
        self._world.within(least, most, lambda: self._plan is plan and step(*arguments))

    def _tell(self, event):
        self._workstation.tell(event)

    def _conclude(self, outcome):
        self._tell(events.Concluded(self._attempt, outcome))

    def _transfer(self, then):
        self._next(0, 2, lambda: then() if self._workstation.reaches_manager else self._transfer(then))

    def _launch(self):
        if self._world.mishap("job could not be started", 0.03):
            self._conclude(channel.Faulted("no such program", HoldCode.FAILED_TO_CREATE_PROCESS, 2, RunUsage()))
            return
        self._kill() if self._doomed else self._run()
        self._tell(events.Launched(self._attempt))

    def _run(self):
        self.processes, self._running_since = "running", self._world.now
        self._next(self._work_left, self._work_left, self._exit)

    def _leave_peers(self):
        """The other nodes may notice at once and fail, unless node 0 has told them that all is done."""
        if self.processes in ("running", "frozen") and not (0 in self._peers and self._peers[0].has_run_to_the_end):
            for peer in self._peers.values():
                if peer is not self and peer.processes == "running" and self._world.mishap("a peer went", 0.7):
                    peer._exit_code = 1
                    peer._next(0, 0.05, peer._exit)

    def _kill(self):
        self._leave_peers()
        self.processes = "dying"
        self._next(0, 1, self._exit)

    def _exit(self):
        if self.processes == "running" and not self._exit_code:
            self._workstation.ran_to_the_end.add(str(self._attempt))
        self.processes = None
        self._next(0, 0.3, self._tell, events.Exited(self._attempt, RunUsage()))

    def _save_result(self):
        if self._world.mishap("outputs could not be read", 0.03):
            self._conclude(channel.Evicted("a disk error", VacateCode.STARTER_ERROR, RunUsage()))
            return
        # The output is named after the attempt, so that an accepted result can be traced to its run.
        self.result = channel.Finished(self._exit_code, None, RunUsage(), Outputs(FileEntry(str(self._attempt))))
        self._transfer(lambda: self._conclude(self.result))
