"""A model of the starter and its job, which counts aloud to `Seconds` and may save its place as it goes."""

from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import HoldCode, VacateCode
from idlepool.workstation.slots.states import Act
from idlepool.workstation.startd import events
from rigs.simulated_manager import entry_for

_CHECKPOINT_SECONDS = 4


def counting(first, last):
    return b"".join(b"%d\n" % number for number in range(first, last + 1))


class SimulatedStarter:
    def __init__(self, world, offer, workstation, peers):
        """`peers` are the starters of this round of a parallel job, by node."""
        self._world, self.offer, self._workstation, self.peers = world, offer, workstation, peers
        self._attempt, self._host, self._files = offer.attempt, workstation.host, workstation.manager.files.contents
        self.processes = None
        """None, or what they are doing: running, frozen, vacating or dying."""
        self.since = 0.0
        self.seconds_run = 0.0
        self.result = None
        self.has_run_to_the_end = self.has_slept = False
        self._first, self._printed = 0, b""
        self._generation = offer.resume.number if offer.resume else 0
        self._doomed = self._has_lost_a_peer = False
        self._plan, self._sending = None, None
        if offer.gang:
            peers[offer.gang.node] = self

    def stage(self):
        if self._host.is_full or self._world.mishap("failed runs", "inputs could not be fetched", 0.06):
            self._next(self._world.span(1), self._conclude, channel.Declined("trouble on the workstation"))
        else:
            self._transfer(self._lay_out)

    def direct(self, act):
        match act, self.processes:
            case Act.LAUNCH, None:
                self._next(self._world.span(0.5), self._launch)
            case Act.COLLECT, None:
                self._next(self._world.span(0.5), self._save_result)
            case Act.FREEZE, "running" | None:
                if self.processes:
                    self._become("frozen")
                self._tell(events.Frozen(self._attempt, 1))
            case Act.THAW, "frozen":
                self._run()
            case Act.SOFT_KILL, "running" | "frozen":
                self._leave_peers()
                self._become("vacating")
                self._next(self._world.span(1, 1000), self._leave)
            case Act.KILL, "running" | "frozen" | "vacating":
                self._kill()
            case Act.KILL | Act.THAW | Act.SOFT_KILL, None:
                self._doomed |= act is Act.KILL
            case _:
                raise AssertionError(f"{self._attempt} was told to {act.name} while {self.processes}")

    def recover(self):
        # A starter that has launched nothing itself declines when it fails.
        if self._world.mishap("failed runs", "recovered result was spoiled", 0.2):
            self._transfer(lambda: self._conclude(channel.Declined("an output has changed")))
        else:
            self._transfer(self._send_result)

    def stop(self):
        self._leave_peers()
        self._become(None)
        self._sending = None

    def _become(self, doing):
        if self.processes == "running":
            self.seconds_run += self._host.awake() - self.since
        self.processes, self.since, self._plan = doing, self._host.awake(), None

    def _next(self, seconds, step, *arguments):
        """Takes the place of whatever was to happen next."""
        plan = self._plan = object()
        self._host.later(seconds, lambda: self._plan is plan and step(*arguments))

    def _tell(self, event):
        self._workstation.tell(event)

    def _conclude(self, outcome):
        self._tell(events.Concluded(self._attempt, outcome))

    def _give_up(self, reason, failed_generation=None):
        self._conclude(channel.Evicted(reason, VacateCode.STARTER_ERROR, RunUsage(), failed_generation))

    def _transfer(self, then):
        self._next(self._world.span(2), lambda: then() if self._workstation.reaches_manager else self._transfer(then))

    def _upload(self, name, content):
        if not self._world.mishap("lost uploads", "upload lost", 0.15):
            self._files[entry_for(name, content).sha256] = content

    def _lay_out(self):
        if resume := self.offer.resume:
            if self._world.mishap("failed runs", "checkpoint could not be restored", 0.3):
                return self._give_up("its checkpoint is damaged", resume.number)
            self._world.count("resumed from a checkpoint", self._attempt)
            self._printed = self._files[resume.contents.stdout.sha256]
            self._first = int(self._files[resume.contents.files[0].sha256].split()[0])
        return self._tell(events.Staged(self._attempt))

    def _launch(self):
        if self._world.mishap("failed runs", "job could not be started", 0.05):
            self._conclude(channel.Faulted("no such program", HoldCode.FAILED_TO_CREATE_PROCESS, 2, RunUsage()))
            return
        self._kill() if self._doomed else self._run()
        self._tell(events.Launched(self._attempt))

    def _run(self):
        self._become("running")
        left = max(self.offer.ad["Seconds"] - self._first - self.seconds_run, 0)
        if self.offer.ad.get("Checkpoints") and left > _CHECKPOINT_SECONDS:
            self._next(_CHECKPOINT_SECONDS, self._save_and_go_on)
        else:
            self._next(left, self._exit)

    def _save_and_go_on(self):
        self._run()
        self._take_checkpoint()

    def _take_checkpoint(self):
        """One that is still on its way is dropped for it."""
        if self._host.is_full:
            self._world.count("no room for a checkpoint", self._attempt)
            return
        place = min(self._first + int(self.seconds_run), self.offer.ad["Seconds"])
        parts = {
            "stdout": self._printed + counting(self._first + 1, place),
            "place": f"{place} {self._attempt}".encode(),
        }
        stdout, state = (entry_for(*part) for part in parts.items())
        self._sending = list(parts.items())
        self._send_checkpoint(self._sending, Outputs(stdout, None, (state,)), self.seconds_run)

    def _send_checkpoint(self, parts, contents, seconds_run):
        if parts is not self._sending:
            return
        if parts:
            if self._workstation.can_upload:
                self._upload(*parts.pop())
            self._host.later(self._world.span(1), self._send_checkpoint, parts, contents, seconds_run)
            return
        self._generation, self._sending = self._generation + 1, None
        generation = Generation(self._generation, contents, seconds_run)
        self._tell(events.Noted(self._attempt, channel.Checkpointed(generation, RunUsage())))

    def _leave_peers(self):
        """The other nodes may notice at once and fail, unless node 0 has told them that all is done."""
        if self.processes in ("running", "frozen") and not (0 in self.peers and self.peers[0].has_run_to_the_end):
            for peer in self.peers.values():
                if peer is not self and peer.processes == "running" and self._world.random.random() < 0.7:
                    self._world.count("a peer went")
                    peer._has_lost_a_peer = True
                    peer._next(self._world.span(0.05), peer._exit)

    def _kill(self):
        self._leave_peers()
        self._become("dying")
        self._next(self._world.span(1), self._leave)

    def _leave(self):
        if self.processes == "vacating" and self.offer.ad.get("Checkpoints"):
            self._world.count("checkpoint taken at a vacate", self._attempt)
            self._take_checkpoint()
        self._become(None)
        self._tell_exited_once_sent()
        if self._sending is not None:
            self._tell(events.Saving(self._attempt, RunUsage()))

    def _tell_exited_once_sent(self):
        if self._sending is None:
            self._next(self._world.span(0.3), self._tell, events.Exited(self._attempt, RunUsage()))
        else:
            self._next(0.5, self._tell_exited_once_sent)

    def _exit(self):
        self.has_run_to_the_end = not self._has_lost_a_peer
        self._become(None)
        self._sending = None
        self._tell_exited_once_sent()

    def _save_result(self):
        if self._host.is_full or self._world.mishap("failed runs", "outputs could not be read", 0.05):
            self._give_up("trouble on the workstation")
            return
        # The last line names the attempt, so that an accepted result can be traced to its run.
        self._printed += counting(self._first + 1, self.offer.ad["Seconds"]) + str(self._attempt).encode()
        code = 1 if self._has_lost_a_peer else self.offer.ad.get("EndsWith", 0)
        self.result = channel.Finished(code, None, RunUsage(), Outputs(entry_for("stdout", self._printed)))
        self._transfer(self._send_result)

    def _send_result(self):
        if self._workstation.can_upload:
            self._upload("stdout", self._printed)
            self._conclude(self.result)
        else:
            self._transfer(self._send_result)
