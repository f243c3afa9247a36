"""The startd has the last word: it takes or declines offers, and holds every slot to the owner's policy."""

from dataclasses import replace
from functools import reduce

from idlepool.classad import ClassAd, ClassAdSyntaxError
from idlepool.classad.analysis import is_true
from idlepool.clock import Instant
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel, checkpoints
from idlepool.protocol.grants import Grants
from idlepool.protocol.ids import AttemptId
from idlepool.protocol.resources import Resources
from idlepool.workstation.control.messages import MachineStatus, PolicyView
from idlepool.workstation.slots.availability import Availability, assess
from idlepool.workstation.slots.machine import Machine, Standing
from idlepool.workstation.slots.slot import Eviction, Slot
from idlepool.workstation.slots.states import Phase
from idlepool.workstation.startd import events, overrules, thrift, views
from idlepool.workstation.startd.instructions import Direct, Instruction, Record, Send, Stage, Wipe
from idlepool.workstation.startd.uplink import Uplink
from idlepool.workstation.startd.verdicts import Verdicts
from idlepool.workstation.startd.wishes import Wishes, wishes

_SECONDS_BEFORE_SLEEP = 2
"""The system waits five for us, and the kill and the word to the manager must fit in too."""
_LEAVING = (Phase.VACATING, Phase.KILLING, Phase.SAVING)


class Startd:
    def __init__(self, machine: Machine, now: Instant) -> None:
        self.machine = machine
        self.slots: dict[AttemptId, Slot] = {}
        self.uplink = Uplink()
        self.stopping = False
        self._standing = Standing("Owner", "Idle", now.steady, now.steady)
        self._instructions: list[Instruction] = []
        self._verdicts = Verdicts(now.steady)
        self.has_reviewed_all = True
        """Whether the last event had everything judged afresh. One that did not must not put off the next tick."""
        self._shown: tuple[Availability, Instant]
        self._show(now)

    @property
    def status(self) -> MachineStatus:
        availability, now = self._shown
        return views.status(self.machine, availability, self.slots.values(), self.uplink, now)

    @property
    def wishes(self) -> Wishes:
        availability, now = self._shown
        return wishes(self.machine, availability, self.slots.values(), self.uplink, now)

    def handle(self, event: events.Event, now: Instant) -> list[Instruction]:
        self.has_reviewed_all = not self._verdicts.hold_for(event, now)
        if self.has_reviewed_all:
            self._verdicts = Verdicts(now.steady)
        match event:
            case events.Connected(home, address):
                self.machine.address = address
                self.machine.identity = replace(self.machine.identity, home=home or self.machine.identity.home)
                self.uplink.connect()
            case events.Disconnected(problem, joined):
                self.uplink.disconnect(problem, joined=joined)
                if not joined:
                    self._leave_pool(now)
            case events.Recovered(offer):
                self._carve(offer, ClassAd.from_json(offer.ad), now).phase = Phase.COLLECTING
            case _ if isinstance(event, events.MachineEvent):
                self._note(event, now)
            case _ if isinstance(event, channel.FromManager):
                self._hear(event, now)
            case _ if isinstance(event, events.StarterEvent) and event.attempt in self.slots:
                self._follow(self.slots[event.attempt], event, now)
        if self.has_reviewed_all:
            self._review_machine(now)
        if self.has_reviewed_all or not isinstance(event, channel.Acknowledged):  # Which changes no slot.
            self._enforce(now)
            self._show(now)
        instructions, self._instructions = self._instructions, []
        return instructions

    def policy_views(self, now: Instant) -> tuple[PolicyView, ...]:
        ad = self.machine.ad(self._standing, self._free(), now)
        return views.policy_views(self.machine, ad, self.slots.values(), now)

    def _note(self, event: events.MachineEvent, now: Instant) -> None:
        match event:
            case events.Sensed(reading):
                self.machine.sense(reading, self._standing, now)
            case events.Surveyed(conditions, held_mib):
                machine = self.machine
                machine.restraints.conditions = conditions
                for attempt in machine.restraints.must_free_memory(held_mib, machine.hardware, machine.settings):
                    if slot := self.slots.get(attempt):
                        self._move(slot, slot.evict_now(overrules.MEMORY_NEEDED), now)
            case events.Measured(hardware):
                self.machine.hardware = hardware
            case events.Stocked(holds):
                self.machine.holds = holds
            case events.Granted(grants, problem):
                self.machine.grants, self.machine.grants_problem = grants, problem
                for slot in [slot for slot in self.slots.values() if slot.moves_urls and not grants.network]:
                    self._drop(slot, overrules.GRANT_WITHDRAWN, now)
            case events.PolicyLoaded(policy):
                self.machine.take_policy(policy)
            case events.PolicyBroken(mistake):
                self.machine.policy_problem = mistake
            case events.PauseChanged(pause):
                self.machine.pause = pause
            case events.StopRequested():
                self.stopping = True

    def _hear(self, message: channel.FromManager, now: Instant) -> None:
        match message:
            case channel.LeaseGranted():
                self.uplink.take_lease(message)
            case channel.Offer(attempt) if not (attempt in self.slots or self.uplink.awaits_acknowledgement(attempt)):
                self._consider(message, now)
            case channel.Cancel(attempt) if slot := self.slots.get(attempt):
                self._drop(slot, overrules.CANCELLED, now)
            case channel.Vacate(attempt, reason, code) if slot := self.slots.get(attempt):
                slot.ask_to_leave(Eviction(reason, code), now.steady)
            case channel.Demand(waiting):
                self.uplink.work_is_waiting = waiting
            case channel.GroupPolicy():
                self.machine.take_group(message)
            case channel.TokenShared(address):
                self.uplink.note_twin(address)
            case channel.Acknowledged(attempt, number):
                self.uplink.acknowledge(message)
                if number == channel.OUTCOME_NUMBER:
                    self._instructions.append(Wipe(attempt))

    def _drop(self, slot: Slot, eviction: Eviction, now: Instant) -> None:
        """Nobody wants the job's result any more, even if it has one."""
        if slot.phase is Phase.COLLECTING:
            self._conclude(slot, channel.Evicted(*eviction, RunUsage()), now)
        else:
            if slot.phase is Phase.KILLING:
                slot.eviction = eviction
            self._move(slot, slot.evict_now(eviction), now)

    def _leave_pool(self, now: Instant) -> None:
        for slot in list(self.slots.values()):
            self._drop(slot, overrules.LEFT_POOL, now)
        self._instructions += [Wipe(attempt) for attempt in self.uplink.forget_pool() if attempt not in self.slots]

    def _consider(self, offer: channel.Offer, now: Instant) -> None:
        try:
            job = ClassAd.from_json(offer.ad)
            if fault := thrift.fault_of(job, self._assess(self._free(), now)[0], now):
                self.uplink.report(offer.attempt, fault, now)
                return
            objection = self._objection(job, offer.claim, now)
        except ClassAdSyntaxError as mistake:
            objection = f"it cannot read the job's ad: {mistake}"
        if offer.resume and offer.resume.format > checkpoints.FORMAT:
            objection = "a newer idlepool wrote the job's checkpoint: upgrade idlepool on this machine"
        if objection:
            self.uplink.report(offer.attempt, channel.Declined(objection), now)
        else:
            slot = self._carve(offer, job, now)
            slot.grants = self.machine.grants.narrowed_to(Grants.for_use_by(job))
            slot.moves_urls = job.evaluate("WantUrlTransfers", now=0) is True
            processes, memory_mib = self.machine.settings.max_job_processes, self.machine.total.memory_mib
            ports = self.machine.settings.parallel_ports.for_mpi
            self._instructions.append(Stage(offer, slot.grants, processes, slot.moves_urls, memory_mib, ports))

    def _objection(self, job: ClassAd, claim: Resources, now: Instant) -> str:
        free = self._free()
        ad, availability = self._assess(free, now)
        if availability.reason:
            return availability.reason
        if not self.uplink.holds_lease(now):
            return "its lease has run out"
        if lacking := free.lacks(claim):
            return f"not enough free {lacking}"
        if claim.memory_mib > self.machine.restraints.spare_memory_mib(self.machine.hardware, self.machine.settings):
            return "its owner's programs leave too little memory"
        if lacking := self.machine.grants.lacks(Grants.asked_by(job)):
            return f"its owner does not grant {lacking}"
        if not self.machine.accepts_others_jobs and job.get("SubmitHome") != self.machine.identity.home:
            return "it has no full sandbox"
        assert self.machine.policy is not None
        meter = thrift.meter_at(now)
        start = meter.evaluate(self.machine.policy.start_expression(), ad, job)
        if meter.is_spent:
            return thrift.TOO_COSTLY.reason
        return (
            "" if is_true(start) else f"its {self.machine.policy.refuser(ad, job, now.wall)}'s policy refuses the job"
        )

    def _carve(self, offer: channel.Offer, job: ClassAd, now: Instant) -> Slot:
        standing = Standing("Claimed", "Idle", now.steady, now.steady)
        self.slots[offer.attempt] = Slot(offer.attempt, job, offer.claim, standing)
        return self.slots[offer.attempt]

    def _follow(self, slot: Slot, event: events.StarterEvent, now: Instant) -> None:
        match event:
            case events.Installing():
                self._move(slot, Phase.INSTALLING, now)
            case events.Staged():
                self._move(slot, Phase.STAGING if slot.phase is Phase.INSTALLING else None, now)
                self._move(slot, self._called_for(slot, now) or Phase.STARTING, now)
            case events.Launched() if slot.phase is Phase.STARTING:
                self.uplink.report(slot.attempt, channel.Started(), now)
                self._move(slot, Phase.BUSY, now)
            case events.Frozen(processes=processes) if slot.is_staged:
                self.uplink.report(slot.attempt, channel.Suspended(processes), now)
            case events.Noted(news=news):
                self.uplink.report(slot.attempt, news, now)
            case events.Saving(usage=usage) if slot.eviction and slot.phase in (Phase.VACATING, Phase.KILLING):
                slot.usage = usage
                self._move(slot, Phase.SAVING, now)
                if slot.eviction in (overrules.CANCELLED, overrules.LEFT_POOL):
                    self._move(slot, Phase.DONE, now)
            case events.Exited(usage=usage) if slot.eviction and slot.phase in _LEAVING:
                self._conclude(slot, channel.Evicted(*slot.eviction, usage), now)
            case events.Exited():
                self._move(slot, Phase.COLLECTING, now)
            case events.Concluded(outcome=outcome):
                self._conclude(slot, outcome, now)

    def _review_machine(self, now: Instant) -> None:
        pause = self.machine.pause
        if pause and pause.until is not None and pause.until <= now.wall:
            self.machine.pause = None
        self.machine.restraints.review(self.machine.hardware, self.machine.settings, now.steady)
        self._verdicts.assessments.clear()

    def _enforce(self, now: Instant) -> None:
        halts = overrules.halts(self.slots.values(), self.machine)
        for slot in list(self.slots.values()):
            slot.halt = halts.get(slot.attempt)
            self._move(slot, self._called_for(slot, now), now)
        if self.slots and self.machine.has_had_jobs_since is None:
            self.machine.has_had_jobs_since = now.steady
        elif not self.slots and self.has_reviewed_all:  # Or the sensors would be set anew between any two short jobs.
            self.machine.has_had_jobs_since = None

    def _called_for(self, slot: Slot, now: Instant) -> Phase | None:
        if eviction := overrules.reason_to_kill(slot, self.machine):
            return slot.evict_now(eviction)
        if self.stopping:
            return slot.evict_now(overrules.STOPPING)
        if not self.uplink.holds_lease(now):
            return slot.evict_now(overrules.LEASE_OVER)
        if eviction := overrules.reason_to_hurry(self.machine):
            return slot.evict_within(_SECONDS_BEFORE_SLEEP, eviction, now.steady)
        if not slot.answers_to_policy:
            return None
        if slot.is_undisturbed and (slot.attempt, slot.phase) in self._verdicts.left_alone:
            return None
        meter = thrift.meter_at(now)
        meter.watching(slot.job)
        phase = slot.review(self.machine, now)
        if meter.is_spent:
            return slot.evict_now(thrift.TOO_COSTLY)
        if phase is None and slot.is_undisturbed:
            self._verdicts.left_alone.add((slot.attempt, slot.phase))
        return phase

    def _move(self, slot: Slot, phase: Phase | None, now: Instant) -> None:
        if phase is None:
            return
        if phase is Phase.DONE:
            assert slot.eviction is not None
            evicted = channel.Evicted(*slot.eviction, slot.usage)
            self._conclude(slot, evicted if slot.is_staged else channel.Declined(slot.eviction.reason), now)
            return
        if (slot.phase, phase) == (Phase.SUSPENDED, Phase.BUSY):
            self.uplink.report(slot.attempt, channel.Resumed(), now)
        if act := slot.enter(phase, now.steady):
            self._instructions.append(Direct(slot.attempt, act))

    def _conclude(self, slot: Slot, outcome: channel.Outcome, now: Instant) -> None:
        slot.enter(Phase.DONE, now.steady)
        del self.slots[slot.attempt]
        self.uplink.report(slot.attempt, outcome, now)
        if slot.started_at is not None:
            self._instructions.append(Record(views.visit(slot, outcome, now)))
        # A result stays until the manager has it. Anything else goes at once.
        if isinstance(outcome, channel.Declined | channel.Evicted):
            self._instructions.append(Wipe(slot.attempt))

    def _free(self) -> Resources:
        """Claims can exceed the total: free disk shrinks, and results recovered after a restart all come at once."""
        usable = self.machine.total._replace(cpus=self.machine.usable_cpus)
        left = reduce(Resources.minus, (slot.claim for slot in self.slots.values()), usable)
        return Resources(*(max(amount, 0) for amount in left))

    def _assess(self, free: Resources, now: Instant) -> tuple[ClassAd, Availability]:
        if known := self._verdicts.assessments.get((self._standing, free)):
            return known
        ad = self.machine.ad(self._standing, free, now)
        availability = assess(self.machine, ad, now)
        if self.stopping:
            availability = availability._replace(reason="its agent is shutting down", for_owner="Shutting down.")
        self._verdicts.assessments[self._standing, free] = ad, availability
        return ad, availability

    def _show(self, now: Instant) -> None:
        free, slots, adverts = self._free(), self.slots.values(), self._verdicts.adverts
        ad, availability = self._assess(free, now)
        basis = self._standing, free, views.state_and_activity(availability, slots), len(slots)
        if not (advert := adverts.get(basis)):
            advert = adverts[basis] = views.advert(self.machine, ad, availability, slots)
        self._standing = self._standing.moved_to("Owner" if availability.reason else "Unclaimed", "Idle", now.steady)
        self._instructions += map(Send, self.uplink.messages(self.machine.identity.name, advert, self.slots, now))
        self._shown = availability, now
