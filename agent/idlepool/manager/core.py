"""The manager's decisions: collector, schedd and negotiator behind one pure entry point."""

from msgspec.structs import replace

from idlepool.clock import Instant
from idlepool.manager.batches import Batches
from idlepool.manager.black_holes import BlackHoles, second_opinion
from idlepool.manager.collector import Collector, Machine
from idlepool.manager.demand import DemandWatch
from idlepool.manager.events import (
    AgentLeft,
    AgentSpoke,
    BurstEnded,
    DrainOrdered,
    Event,
    HomeCaughtUp,
    JobsSubmitted,
    LocalRunReported,
    MachineWithdrew,
    ShadowReported,
    SharesAdjusted,
    StorageReviewed,
    Ticked,
    UserActed,
    UserRemoved,
)
from idlepool.manager.fit import Match, edition_on
from idlepool.manager.instructions import ArchiveJob, HangUp, Instruction, SaveJob, Send
from idlepool.manager.ledger import Ledger
from idlepool.manager.negotiator import Negotiator, TooCostly
from idlepool.manager.outlook import Outlook
from idlepool.manager.overflow.core import Overflow
from idlepool.manager.overflow.events import OverflowEvent
from idlepool.manager.preference import Promise
from idlepool.manager.reserving import Reservations
from idlepool.manager.roster import Drain, Roster
from idlepool.manager.rounds import introductions
from idlepool.manager.schedd import attempts, catching_up, costly, local, requests, upkeep
from idlepool.manager.schedd.leases import Leases
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Placement
from idlepool.manager.schedd.transitions import fit_for_an_ad
from idlepool.manager.seating import Seating
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId, JobStatus, VacateCode

_REMATCH_SECONDS = 30
"""Matching follows events, but an expression that reads the time can come true with none."""
_TIDY_SECONDS = 3600


class ManagerCore:
    def __init__(
        self,
        queue: JobQueue,
        batches: Batches,
        leases: Leases,
        ledger: Ledger,
        roster: Roster,
        overflow: Overflow,
        epoch: int,
        seed: bytes,
        now: Instant,
    ) -> None:
        """`seed` is random, and the source of the secrets that parallel jobs are given."""
        self.queue, self.batches = queue, batches
        self.collector = Collector()
        self.ledger, self.roster, self.overflow = ledger, roster, overflow
        self.outlook = Outlook(queue, self.collector.machines)
        self.reservations = Reservations()
        self._negotiator = Negotiator(ledger, self.outlook, self.reservations)
        self._black_holes = BlackHoles(queue, self.collector.machines)
        self._demand = DemandWatch()
        self._leases = leases
        self._epoch, self._seed = epoch, seed
        self._worth_matching = False
        self._last_tick = self._last_match = self._last_tidy = self._started = now.steady
        self._heard_from: dict[str, float] = {}

    def silence_of(self, home: str, now: Instant) -> float:
        """The seconds since its shadow last spoke, as far as this manager has been there to hear."""
        return now.steady - self._heard_from.get(home, self._started)

    @property
    def has_more_to_match(self) -> bool:
        """At the end of the next burst, which should come at once."""
        return self._negotiator.was_cut_short

    def bench_reason(self, machine: str) -> str:
        return self._black_holes.bench_reason(machine)

    def handle(self, event: Event, now: Instant) -> list[Instruction]:
        match event:
            case AgentSpoke():
                self._hear(event, now)
            case AgentLeft():
                self._lose(event.machine, now)
                attempts.lose_touch(self.queue, event.machine, now.wall)
            case MachineWithdrew():
                self._strike_off(event, now)
            case DrainOrdered():
                self._drain(event, now)
            case SharesAdjusted():
                for change in event.changes:
                    self.ledger.adjust(change, now.steady)
                self._worth_matching = True
            case LocalRunReported():
                self._heard_from[event.home] = now.steady
                local.take_report(self.queue, event, now.wall)
            case JobsSubmitted():
                self._heard_from[event.home] = now.steady
                requests.submit(self.queue, event, now.wall)
                self._worth_matching = True
            case UserActed():
                requests.act(self.queue, event, now.wall)
                self._worth_matching = True
            case UserRemoved():
                self.ledger.accountant.close(event.user)
            case ShadowReported():
                self._heard_from[event.home] = now.steady
                requests.note_deliveries(self.queue, event)
            case HomeCaughtUp():
                catching_up.catch_up(self.queue, event, now.wall)
                self._worth_matching = True
            case StorageReviewed():
                self.queue.waiting.out_of_storage = event.full
                self._worth_matching = True
            case OverflowEvent():
                there = len(self.queue.forwarded)
                self.overflow.handle(event, now)
                self._worth_matching |= len(self.queue.forwarded) < there
            case Ticked():
                self._tick(now)
            case BurstEnded() if self._worth_matching:
                self._match(now)
        if self._black_holes.changed:
            for machine_id in sorted(self._black_holes.changed):
                self._readvertise(machine_id, now)
            self._black_holes.changed.clear()
        instructions = self.queue.take_instructions()
        for each in instructions:
            if isinstance(each, (SaveJob, ArchiveJob)):
                self.ledger.note(each.job, now.steady)
                self.outlook.lengths.note(each.job)
        instructions += self.batches.follow(instructions, now.wall)
        return [*instructions, *self.ledger.take_writes(), *self.roster.take_writes()]

    def _hear(self, event: AgentSpoke, now: Instant) -> None:
        message = event.message
        if isinstance(message, channel.Hello):
            self._advertise(self.collector.admit(event.machine, event.home, message.name), message.advert, now)
            attempts.reconcile(self.queue, event.machine, message.attempts, now.wall)
            self._clear_if_drained(event.machine)
        machine = self.collector.machines.get(event.machine)
        if machine is None:
            return
        match message:
            case channel.Hello() | channel.Heartbeat():
                self._leases.renew(machine.id, now.steady)
                self.queue.instruct(Send(machine.id, channel.LeaseGranted(message.sent_at, self._leases.seconds)))
            case channel.Advert():
                self._advertise(machine, message, now)
            case channel.Report():
                self._take_report(machine, message, now)

    def _advertise(self, machine: Machine, advert: channel.Advert, now: Instant) -> None:
        drain = self.roster.drain_of(machine.id)
        self.outlook.note_offer(machine, now)
        machine.update(advert, drain.reason if drain else self._black_holes.bench_reason(machine.id))
        self.roster.note(machine, now.wall)
        self._demand.note_advert(machine)
        self._negotiator.note_advert(machine)
        self.queue.memory_of[machine.id] = advert.total.memory_mib
        self.queue.waiting.note_read_by_machines(machine.names_read_from_jobs())
        self._worth_matching = True

    def _readvertise(self, machine_id: str, now: Instant) -> None:
        if machine := self.collector.machines.get(machine_id):
            self._advertise(machine, machine.advert, now)

    def _lose(self, machine_id: str, now: Instant) -> None:
        if machine := self.collector.machines.get(machine_id):
            self.roster.note(machine, now.wall, leaving=True)
            self.outlook.note_offer(machine, now)
            self.collector.forget(machine_id)

    def _strike_off(self, event: MachineWithdrew, now: Instant) -> None:
        self.collector.forget(event.machine)
        self.roster.strike_off(event.machine)
        self.queue.memory_of.pop(event.machine, None)
        if event.has_stopped_its_jobs:
            attempts.abandon(self.queue, event.machine, "the workstation left the pool", now.wall)
            self._worth_matching = True

    def _drain(self, event: DrainOrdered, now: Instant) -> None:
        self.roster.set_drain(event.machine, None if event.how == "cancel" else Drain(event.by, event.how == "now"))
        if event.how == "cancel":
            self._black_holes.pardon(event.machine)
        self._readvertise(event.machine, now)
        self._clear_if_drained(event.machine)

    def _clear_if_drained(self, machine_id: str) -> None:
        if (drain := self.roster.drain_of(machine_id)) and drain.now:
            for placement in self.queue.placed.get(machine_id, {}).values():
                vacate = channel.Vacate(
                    placement.attempt, f"the workstation was {drain.reason}", VacateCode.STARTD_DRAINING
                )
                self.queue.instruct(Send(machine_id, vacate))

    def _take_report(self, machine: Machine, report: channel.Report, now: Instant) -> None:
        job = self.queue.held_by(machine.id, report.attempt)
        if job and job.placement and not job.placement.cancelled:
            kin = self.queue.cluster_of(job).kin.number
            match report.news:
                case channel.Declined(reason) | channel.Evicted(reason, VacateCode.STARTER_ERROR):
                    machine.note_rebuff(kin, fit_for_an_ad(reason), now.steady)
                case channel.Finished():
                    machine.rebuffs.pop(kin, None)
            news = report.news
            if isinstance(news, channel.Outcome) and self._black_holes.doubts(machine.id, job, news, now.steady):
                machine.spare(kin, "it keeps failing jobs of this kind", now.steady)
                report = replace(report, news=second_opinion(news))
        attempts.take_report(self.queue, machine.id, report, now.wall)
        self._worth_matching |= isinstance(report.news, channel.Outcome)

    def _tick(self, now: Instant) -> None:
        for machine_id in self._leases.take_expired(now.steady):
            attempts.abandon(self.queue, machine_id, "the workstation fell silent for longer than its lease", now.wall)
            # Whatever it says next, it must first say Hello and learn that its attempts are void.
            self._lose(machine_id, now)
            self.queue.instruct(HangUp(machine_id))
            self._worth_matching = True
        self._worth_matching |= self.collector.expire_rebuffs(self._last_tick, now.steady)
        self._worth_matching |= now.steady - self._last_match >= _REMATCH_SECONDS
        self._worth_matching |= self._negotiator.has_work_left(now)
        self._worth_matching |= upkeep.tick(self.queue, now.wall)
        self._last_tick = now.steady
        self.ledger.tick(now.steady)
        self._black_holes.tick(now.steady)
        if now.steady - self._last_tidy >= _TIDY_SECONDS:
            self._last_tidy = now.steady
            self.roster.tidy(self.collector.machines, now.wall)
            self.outlook.tidy(now)
        self._demand.review(self.queue, self.collector.machines, now)

    def _match(self, now: Instant) -> None:
        self._worth_matching = False
        self._last_match = now.steady
        self.ledger.accountant.advance(now.steady)
        for decision in self._negotiator.decisions(self.queue, self.collector.machines, now):
            if isinstance(decision, Promise):
                self.queue.promise(decision.job, decision.machine)
                self.queue.save(decision.job)
                for displaced in decision.displaced:
                    attempts.displace(self.queue, displaced)
            elif isinstance(decision, TooCostly):
                costly.hold(self.queue, decision.group, now.wall)
            elif isinstance(decision, Seating):
                gangs = introductions(self.queue, decision.matches, self._seed)
                for match, gang in zip(decision.matches, gangs, strict=True):
                    # A node that cannot be offered is held, and the rest with it.
                    if match.job.status == JobStatus.IDLE:
                        self._offer(match, now, gang)
            else:
                self._offer(decision, now)
        self._worth_matching |= self.has_more_to_match

    def _offer(self, match: Match, now: Instant, gang: channel.Gang | None = None) -> None:
        job, machine, claim = match
        self.outlook.note_match(job, machine, now)
        attempt = AttemptId(*job.id, self._epoch, job.attempts + 1)
        edition = edition_on(machine, self.queue.cluster_of(job).baggage_of(job))
        placement = Placement(attempt, machine.id, machine.name, claim, edition=edition)
        attempts.offer(self.queue, job, placement, now.wall, machine.ad, gang)
        self.ledger.note(job, now.steady)
