"""The manager's decisions: collector, schedd and negotiator behind one pure entry point."""

from idlepool.clock import Instant
from idlepool.manager.collector import Collector, Machine
from idlepool.manager.demand import DemandWatch
from idlepool.manager.events import (
    AgentLeft,
    AgentSpoke,
    BurstEnded,
    Event,
    JobsSubmitted,
    ShadowReported,
    Ticked,
    UserActed,
)
from idlepool.manager.instructions import HangUp, Instruction, Send
from idlepool.manager.negotiator import Negotiator
from idlepool.manager.preference import Promise
from idlepool.manager.schedd import attempts, requests
from idlepool.manager.schedd.leases import Leases
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Placement
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId, VacateCode

_REMATCH_SECONDS = 30
"""Matching follows events, but an expression that reads the time can come true with none."""


class ManagerCore:
    def __init__(self, queue: JobQueue, leases: Leases, epoch: int, now: Instant) -> None:
        self.queue = queue
        self.collector = Collector()
        self._negotiator = Negotiator()
        self._demand = DemandWatch()
        self._leases = leases
        self._epoch = epoch
        self._worth_matching = False
        self._last_tick = self._last_match = now.steady

    def handle(self, event: Event, now: Instant) -> list[Instruction]:
        match event:
            case AgentSpoke():
                self._hear(event, now)
            case AgentLeft():
                self.collector.forget(event.machine)
            case JobsSubmitted():
                requests.submit(self.queue, event, now.wall)
                self._worth_matching = True
            case UserActed():
                requests.act(self.queue, event, now.wall)
                self._worth_matching = True
            case ShadowReported():
                requests.note_deliveries(self.queue, event)
            case Ticked():
                self._tick(now)
            case BurstEnded() if self._worth_matching:
                self._match(now)
        return self.queue.take_instructions()

    def _hear(self, event: AgentSpoke, now: Instant) -> None:
        message = event.message
        if isinstance(message, channel.Hello):
            self._advertise(self.collector.admit(event.machine, event.home, message.name), message.advert)
            attempts.reconcile(self.queue, event.machine, message.attempts, now.wall)
        machine = self.collector.machines.get(event.machine)
        if machine is None:
            return
        match message:
            case channel.Hello() | channel.Heartbeat():
                self._leases.renew(machine.id, now.steady)
                self.queue.instruct(Send(machine.id, channel.LeaseGranted(message.sent_at, self._leases.seconds)))
            case channel.Advert():
                self._advertise(machine, message)
            case channel.Report():
                self._take_report(machine, message, now)

    def _advertise(self, machine: Machine, advert: channel.Advert) -> None:
        machine.update(advert)
        self._demand.note_advert(machine)
        self.queue.waiting.note_read_by_machines(machine.names_read_from_jobs())
        self._worth_matching = True

    def _take_report(self, machine: Machine, report: channel.Report, now: Instant) -> None:
        job = self.queue.held_by(machine.id, report.attempt)
        if job and job.placement and not job.placement.cancelled:
            match report.news:
                case channel.Declined(reason) | channel.Evicted(reason, VacateCode.STARTER_ERROR):
                    machine.note_rebuff(job.id.cluster, reason, now.steady)
                case channel.Finished():
                    machine.rebuffs.pop(job.id.cluster, None)
        attempts.take_report(self.queue, machine.id, report)
        self._worth_matching |= isinstance(report.news, channel.Outcome)

    def _tick(self, now: Instant) -> None:
        for machine_id in self._leases.take_expired(now.steady):
            attempts.abandon(self.queue, machine_id, "the workstation fell silent for longer than its lease", now.wall)
            # Whatever it says next, it must first say Hello and learn that its attempts are void.
            self.collector.forget(machine_id)
            self.queue.instruct(HangUp(machine_id))
            self._worth_matching = True
        self._worth_matching |= self.collector.expire_rebuffs(self._last_tick, now.steady)
        self._worth_matching |= now.steady - self._last_match >= _REMATCH_SECONDS
        self._last_tick = now.steady
        self._demand.review(self.queue, self.collector.machines, now)

    def _match(self, now: Instant) -> None:
        self._worth_matching = False
        self._last_match = now.steady
        for decision in self._negotiator.decisions(self.queue, self.collector.machines, now):
            if isinstance(decision, Promise):
                self.queue.promise(decision.job, decision.machine)
                self.queue.save(decision.job)
                for displaced in decision.displaced:
                    attempts.displace(self.queue, displaced)
                continue
            job, machine, claim = decision
            attempt = AttemptId(*job.id, self._epoch, job.attempts + 1)
            attempts.offer(self.queue, job, Placement(attempt, machine.id, machine.name, claim), now.wall)
