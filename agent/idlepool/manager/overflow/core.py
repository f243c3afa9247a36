"""Overflow's decisions: which job goes, and what becomes of it.

Why a job never runs in two places:

1. It is placed there, on disk, before it is submitted. The copy bears the tags of this pool and of the attempt.
2. A copy cannot run until its inputs are sent, and they are sent only once its number there is on disk too. So an
   attempt with no number can go back to the queue at any time, whatever became of its submit.
3. An attempt with a number ends only when its copy is complete, or is missing from a list that the schedd gave.
4. A copy that is not that of a current attempt is removed.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from idlepool.classad import parse
from idlepool.classad.analysis import is_true
from idlepool.classad.limits import MAX_POLICY_STEPS
from idlepool.classad.metering import Meter
from idlepool.clock import Instant
from idlepool.formats import userlog
from idlepool.formats.userlog import RunUsage
from idlepool.manager.instructions import Keep
from idlepool.manager.overflow import events, runs
from idlepool.manager.overflow.errands import Failed, RemoteJob, Shipment, Submitted, Unfit, Unstarted
from idlepool.manager.overflow.fitness import Stays, shipment_of
from idlepool.manager.overflow.search import Search
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.reading import steps_to_parse
from idlepool.manager.schedd.records import Job, Placement, Remote
from idlepool.manager.schedd.transitions import fit_for_an_ad
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId, HoldCode, JobStatus
from idlepool.protocol.overflow import Rule

LONGEST_WAIT_THERE = 3600
LONGEST_WATCH = 10 * 86400
"""Of a pool that cannot be reached, once overflow is off and no job waits for it."""
REST_SECONDS = 600
RETRY_SECONDS = 60
SECONDS_TO_NOTICE_INPUTS = 20
"""A schedd lets a job go a moment after its inputs have arrived."""
_AWAITS_INPUTS = 16
_STEPS_TO_BUILD_AN_AD = 250
_STEPS_TO_PACK = 2000


class Setting(Struct, frozen=True):
    rule: Rule
    is_on: bool = True
    was_reached: bool = False
    """Until then nothing can have gone there, as when its name is mistyped."""


class Link(NamedTuple):
    is_up: bool | None = None
    since: float | None = None
    trouble: str = ""
    is_confined: bool = True


class Setback(NamedTuple):
    until: float
    reason: str


@dataclass(slots=True)
class Sighting:
    job: RemoteJob
    unchanged_since: float
    failed_fetch: Setback | None = None


class Overflow:
    def __init__(self, queue: JobQueue, setting: Setting | None, epoch: int) -> None:
        self.queue, self.setting, self._epoch = queue, setting, epoch
        self.link = Link()
        self.resting: dict[int, Setback] = {}
        """By kin: batches that are not forwarded for a while."""
        self.sightings: dict[AttemptId, Sighting] = {}
        self._strays: list[int] = []
        self._search = Search(queue.waiting)
        self._when = parse(setting.rule.when if setting else "false")

    def handle(self, event: events.OverflowEvent, now: Instant) -> None:
        if isinstance(event, events.News) and not (self.setting and self.setting.rule.schedd == event.schedd):
            return
        match event:
            case events.TurnedOn(rule):
                earlier = self.setting if self.setting and self.setting.rule.schedd == rule.schedd else Setting(rule)
                self._keep(replace(earlier, rule=rule, is_on=True))
                self._when, self.link, self.resting, self._strays = parse(rule.when), Link(), {}, []
            case events.TurnedOff() if self.setting:
                self._keep(replace(self.setting, is_on=False) if self.setting.was_reached else None)
                self._turn_off(event.abandon, now)
            case events.Listed():
                self._take_list(event, now)
            case events.Unreachable():
                self._lose_touch(event.reason, now)
            case events.ReadyToForward():
                self._forward(event.schedd, now)
            case events.SubmitEnded() if found := self.current(event.attempt):
                self._take_number(*found, event.answer, now)
            case events.SpoolFailed() if found := self.current(event.attempt):
                # It may have them all the same, so what becomes of it is left to the lists.
                self._rest(found[0], RETRY_SECONDS, f"a job's inputs could not be sent: {event.reason}", now)
            case events.FetchEnded() if (found := self.current(event.attempt)) and event.attempt in self.sightings:
                self._take_result(*found, event, now)

    def forwarded(self) -> Iterator[tuple[Job, Placement]]:
        for job_id, run in list(self.queue.forwarded.items()):
            yield self.queue.clusters[job_id.cluster].jobs[job_id.proc], run

    def current(self, attempt: AttemptId) -> tuple[Job, Placement] | None:
        run, job = self.queue.forwarded.get(attempt.job), self.queue.find(attempt.job)
        return (job, run) if job and run and run.attempt == attempt else None

    def to_submit(self) -> AttemptId | None:
        return next((run.attempt for run in self.queue.forwarded.values() if run.remote == Remote()), None)

    def may_run(self, attempt: AttemptId, cluster: int) -> bool:
        """Whether that copy is to be sent its inputs."""
        found = self.current(attempt)
        return bool(found and found[1].remote == Remote(cluster) and not found[1].is_leaving)

    def to_remove(self) -> list[int]:
        """One that has completed is not, if its result is still wanted."""
        doomed = (run for run in self.queue.forwarded.values() if runs.is_withdrawn(run) and not self._has_result(run))
        return sorted({*self._strays, *filter(None, (runs.remote_of(run).cluster for run in doomed))})

    def to_fetch(self, now: Instant) -> list[AttemptId]:
        ready = (run.attempt for run in self.queue.forwarded.values() if self._has_result(run))
        return [each for each in ready if not (last := self.sightings[each].failed_fetch) or last.until <= now.steady]

    def is_meant(self, job: Job, meter: Meter) -> bool:
        return is_true(meter.evaluate(self._when, self.queue.cluster_of(job).ad_of(job)))

    def shipment(self, job: Job, now: Instant) -> Shipment:
        """Raises Stays."""
        return shipment_of(self.queue.cluster_of(job), job, Meter(now.wall, MAX_POLICY_STEPS))

    def rest_of(self, job: Job, now: Instant) -> Setback | None:
        rest = self.resting.get(self.queue.cluster_of(job).kin.number)
        return rest if rest and rest.until > now.steady else None

    def _has_result(self, run: Placement) -> bool:
        seen = self.sightings.get(run.attempt)
        return seen is not None and seen.job.status == JobStatus.COMPLETED and not run.cancelled

    def _keep(self, setting: Setting | None) -> None:
        self.setting = setting
        self.queue.instruct(Keep("overflow", "setting", setting))

    def _rest(self, job: Job, seconds: float, reason: str, now: Instant) -> None:
        self.resting[self.queue.cluster_of(job).kin.number] = Setback(now.steady + seconds, fit_for_an_ad(reason))

    def _turn_off(self, abandon: bool, now: Instant) -> None:
        self._search = Search(self.queue.waiting)  # Its tours would keep their groups in memory.
        for job, run in self.forwarded():
            if abandon:
                ending = runs.evicted("the administrator gave up on the pool to which it was forwarded")
                runs.take_back(self.queue, job, run, ending, now.wall)
            elif run.started_at is None:
                runs.withdraw(self.queue, job, run, runs.evicted("overflow was turned off"))

    def _forward(self, schedd: str, now: Instant) -> None:
        assert self.setting is not None
        self._take_back_unsent(now)
        if not (self.setting.is_on and self.link.is_up) or len(self.queue.forwarded) >= self.setting.rule.most:
            return
        there = Counter(self.queue.clusters[job.cluster].record.owner for job in self.queue.forwarded)
        if job := self._search.next_job(there, partial(self._judge, now)):
            try:
                claim = self.shipment(job, now).claim
            except Stays:  # Its expressions may draw random numbers.
                return
            job.attempts += 1
            attempt = AttemptId(*job.id, self._epoch, job.attempts)
            run = Placement(attempt, "overflow", f"htcondor:{schedd}", claim, remote=Remote())
            run.offered_at = run.last_news_at = now.wall
            self.queue.place(job, run)
            self.queue.save(job)

    def _judge(self, now: Instant, job: Job) -> tuple[bool, int]:
        if job.room_on or self.rest_of(job, now):
            return False, _STEPS_TO_BUILD_AN_AD
        steps = _STEPS_TO_BUILD_AN_AD + steps_to_parse(job.differences)
        if not self.is_meant(job, meter := Meter(now.wall, MAX_POLICY_STEPS)):
            return False, steps + meter.steps
        try:
            shipment_of(self.queue.cluster_of(job), job, meter)
        except Stays:
            return False, steps + meter.steps + _STEPS_TO_PACK
        return True, steps

    def _take_back_unsent(self, now: Instant) -> None:
        for job, run in self.forwarded():
            if runs.remote_of(run).cluster is None:
                runs.take_back(self.queue, job, run, runs.evicted("it was not sent"), now.wall)

    def _take_number(self, job: Job, run: Placement, answer: Submitted | Failed | Unfit, now: Instant) -> None:
        match answer:
            case Submitted(cluster):
                runs.remote_of(run).cluster = cluster
                if not run.cancelled:
                    self.queue.log(job, userlog.Remark(f"Forwarded to {run.machine_name} as {cluster}.0"), now.wall)
                self.queue.save(job)
            case Failed(reason):
                self._rest(job, RETRY_SECONDS, f"a job was not accepted: {reason}", now)
                runs.take_back(self.queue, job, run, runs.evicted(reason), now.wall)
            case Unfit(reason, subcode):
                fault = channel.Faulted(reason, HoldCode.TRANSFER_INPUT_ERROR, subcode, RunUsage())
                runs.take_back(self.queue, job, run, fault, now.wall)

    def _lose_touch(self, reason: str, now: Instant) -> None:
        since = (self.link.is_up is False and self.link.since) or now.wall
        self.link = Link(False, since, fit_for_an_ad(reason), self.link.is_confined)
        self._take_back_unsent(now)
        if now.wall - since >= LONGEST_WATCH:
            self._close_if_done()

    def _close_if_done(self) -> None:
        if self.setting and not (self.setting.is_on or self.queue.forwarded):
            self._keep(None)

    def _take_list(self, event: events.Listed, now: Instant) -> None:
        if self.setting and not self.setting.was_reached:
            self._keep(replace(self.setting, was_reached=True))
        if self.link.is_up is False:
            self.resting.clear()  # The link was to blame.
        self.resting = {kin: rest for kin, rest in self.resting.items() if rest.until > now.steady}
        self.link = Link(True, self.link.since if self.link.is_up else now.wall, "", event.is_confined)
        self._take_back_unsent(now)
        listed = {(each.attempt, each.cluster): each for each in event.jobs}
        earlier, self.sightings = self.sightings, {}
        for job, run in self.forwarded():
            seen = listed.pop((str(run.attempt), runs.remote_of(run).cluster or 0), None)
            if seen is None:
                runs.take_back(self.queue, job, run, runs.ending_once_gone(run), now.wall)
                continue
            sighting = earlier.get(run.attempt)
            if sighting is None or sighting.job.status != seen.status:
                sighting = Sighting(seen, now.steady)
            sighting.job, self.sightings[run.attempt] = seen, sighting
            if seen.status in runs.STARTED:
                runs.let_run(run)
            if not runs.is_withdrawn(run):
                self._follow(job, run, sighting, now)
        self._strays = [each.cluster for each in listed.values()]
        if not self._strays:
            self._close_if_done()

    def _follow(self, job: Job, run: Placement, sighting: Sighting, now: Instant) -> None:
        seen, lasted = sighting.job, now.steady - sighting.unchanged_since
        ending: channel.Evicted | channel.Faulted | None = None
        if seen.status in runs.STARTED:
            runs.follow(self.queue, job, run, seen, now.wall)
        elif seen.status == JobStatus.HELD and seen.hold_code != _AWAITS_INPUTS:
            if seen.hold_code == HoldCode.JOB_OUT_OF_RESOURCES:  # It ran, if only between two looks.
                runs.note_start(self.queue, job, run, seen, now.wall)
            ending = runs.held_there(run, seen)
        elif seen.status == JobStatus.HELD and lasted >= SECONDS_TO_NOTICE_INPUTS:
            ending = runs.evicted("its inputs did not get there")
        elif seen.status == JobStatus.IDLE and run.started_at is not None:
            ending = runs.evicted(f"it was evicted from its machine at {run.machine_name}")
        elif seen.status == JobStatus.IDLE and now.wall - run.offered_at >= LONGEST_WAIT_THERE:
            ending = runs.evicted("it found no machine there in an hour")
            self._rest(job, REST_SECONDS, "a job found no machine there in an hour", now)
        if ending:
            runs.withdraw(self.queue, job, run, ending)

    def _take_result(self, job: Job, run: Placement, event: events.FetchEnded, now: Instant) -> None:
        sighting = self.sightings[run.attempt]
        if isinstance(event.answer, Failed):
            sighting.failed_fetch = Setback(now.steady + RETRY_SECONDS, fit_for_an_ad(event.answer.reason))
            return
        self._strays.append(sighting.job.cluster)
        if isinstance(event.answer, Unstarted):
            self._rest(job, REST_SECONDS, f"a job could not start there: {event.answer.reason}", now)
            runs.take_back(self.queue, job, run, runs.evicted(f"it could not start: {event.answer.reason}"), now.wall)
        else:
            runs.finish(self.queue, job, run, sighting.job, event.answer, now.wall)
