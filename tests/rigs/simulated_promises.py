"""What must hold in a simulated pool, judged by what its machines and users see, not by what the cores believe."""

from functools import reduce

from idlepool.formats import userlog
from idlepool.manager.instructions import QueueEvent
from idlepool.protocol.ids import JobStatus
from idlepool.protocol.resources import Resources
from rigs.simulated_workstation import QUIET_SECONDS, TICK_SECONDS

_SILENCE_NOTICED_SECONDS = 5 + TICK_SECONDS
_INTERRUPTIONS = {userlog.Held: "held", userlog.Aborted: "over"}
_ENDINGS = {userlog.Evicted: "idle", userlog.Requeued: "idle", userlog.Terminated: "over", **_INTERRUPTIONS}
_ASIDES = {
    userlog.Remark: ("idle", "running", "suspended", "held"),
    userlog.FileTransfer: ("idle", "running", "suspended"),
    userlog.AttributeChanged: ("idle", "running", "suspended", "held"),
}
_LEGAL_STORY = {
    "new": {userlog.Submitted: "idle"},
    "idle": {userlog.Executing: "running", **_INTERRUPTIONS},
    "running": {userlog.Suspended: "suspended", **_ENDINGS},
    "suspended": {userlog.Unsuspended: "running", **_ENDINGS},
    "held": {userlog.Released: "idle", userlog.Aborted: "over"},
    "over": {},
}


class Promises:
    def __init__(self, pool):
        self._pool = pool
        self._stories = {}
        self._stages = {}

    def check_commit(self, writes):
        for write in writes:
            if isinstance(write, QueueEvent):
                self._check_event(write)
        self._check_store_holds_the_queue()
        self._check_gangs_are_whole(writes)

    def check_step(self):
        places, rounds = {}, {}
        for workstation in self._pool.workstations:
            live = [starter for starter in workstation.folders.values() if starter.processes]
            for starter in live:
                job = starter.offer.attempt.job
                assert job not in places, f"{job} runs in two places: {places[job]} and {workstation.name}"
                places[job] = workstation.name
                if gang := starter.offer.gang:
                    assert rounds.setdefault(job.cluster, gang.secret) == gang.secret, f"{job}: two rounds at once"
            if live:
                claimed = reduce(Resources.plus, (starter.offer.claim for starter in live))
                assert not workstation.total.lacks(claimed), f"{workstation.name} is oversubscribed"
                self._check_owner_is_undisturbed(workstation, {starter.processes for starter in live})
        if core := self._pool.manager.core:
            for user in self._pool.users:
                for job in user.acknowledged:
                    assert core.queue.find(job) or self._is_home(user, job), f"{job} is lost"

    def check_end(self):
        acknowledged = sorted(job for user in self._pool.users for job in user.acknowledged)
        assert acknowledged == sorted(self._stories), "the jobs queued are not the jobs submitted"
        for user in self._pool.users:
            for job in user.acknowledged:
                assert self._is_home(user, job), f"{job} is lost"
                assert isinstance(user.logs[job][-1], userlog.Terminated) or job in user.removed

    def _is_home(self, user, job):
        return self._stages.get(job) == "over" and user.logs.get(job) == self._stories[job]

    def _check_event(self, write):
        self._pool.world.trace("manager", f"{write.job} {write.event}")
        story, stage = self._stories.setdefault(write.job, []), self._stages.get(write.job, "new")
        story.append(write.event)
        assert write.number == len(story), f"the events of {write.job} are misnumbered"
        if isinstance(write.event, userlog.Aside):
            assert stage in _ASIDES.get(type(write.event), ("running", "suspended")), f"{write.job}: {story}"
            return
        assert type(write.event) in _LEGAL_STORY[stage], f"{write.job} has an impossible story: {story}"
        self._stages[write.job] = _LEGAL_STORY[stage][type(write.event)]
        if isinstance(write.event, userlog.Terminated) and write.outputs.stdout is None:
            self._pool.world.count("node stopped", write.job)
            assert write.job.proc > 0, f"{write.job} ended with no result"
        elif isinstance(write.event, userlog.Terminated):
            attempt = write.outputs.stdout.name
            host = next(event.host for event in reversed(story) if isinstance(event, userlog.Executing))
            workstation = next(each for each in self._pool.workstations if each.name == host)
            is_genuine = attempt.startswith(f"{write.job}.") and attempt in workstation.ran_to_the_end
            assert is_genuine, f"the result of {write.job} is not that of its last run, run to the end"

    def _check_gangs_are_whole(self, writes):
        for number, cluster in self._pool.manager.core.queue.clusters.items():
            if not cluster.is_gang:
                continue
            nodes = cluster.jobs.values()
            placed = {bool(node.provisional or (node.placement and not node.placement.cancelled)) for node in nodes}
            assert len(placed) == 1, f"gang {number} is partly placed"
            assert len({(node.is_over, node.status == JobStatus.HELD) for node in nodes}) == 1, (
                f"gang {number} is split"
            )
            results = [
                write.outputs.stdout.name
                for write in writes
                if isinstance(write, QueueEvent)
                and write.job.cluster == number
                and write.outputs
                and write.outputs.stdout
            ]
            if results:
                self._pool.world.count("gang completed", number)
                rounds = (
                    {str(each.offer.attempt) for each in one.values()} for one in self._pool.world.rounds.values()
                )
                assert any(map(set(results).issubset, rounds)), f"the results of gang {number} are of several rounds"

    def _check_store_holds_the_queue(self):
        manager = self._pool.manager
        assert _contents(manager.store.load()) == _contents(manager.core.queue), "the store differs from the core"
        for workstation in self._pool.workstations:
            claimed = manager.core.queue.claimed.get(workstation.name, Resources())
            assert not workstation.total.lacks(claimed), f"the manager oversubscribed {workstation.name}"

    def _check_owner_is_undisturbed(self, workstation, doings):
        assert not workstation.pause or doings == {"dying"}, f"a job lives on while {workstation.name} is paused"
        if "running" in doings and not workstation.is_dedicated:
            silence = self._pool.world.now - workstation.last_reading_at
            is_away = workstation.last_reading.keyboard_idle >= QUIET_SECONDS and silence <= _SILENCE_NOTICED_SECONDS
            assert is_away, f"a job runs while the owner of {workstation.name} may be there"


def _contents(queue):
    jobs = {job.id: job for cluster in queue.clusters.values() for job in cluster.jobs.values()}
    return (
        {number: cluster.record for number, cluster in queue.clusters.items()},
        jobs,
        {job for job in jobs if queue.waiting.group_of(job)},
        (queue.placed, queue.claimed, queue.provisional, +queue.cores_in_use),
    )
