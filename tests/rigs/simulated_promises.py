"""What must hold in a simulated pool, judged by what its machines and users see, not by what the cores believe."""

from collections import Counter
from functools import reduce
from itertools import starmap

from idlepool.formats import userlog
from idlepool.manager.batches import state_of
from idlepool.manager.instructions import ArchiveJob, QueueEvent, SaveCluster, SaveJob, SaveSweep
from idlepool.protocol.ids import JobId, JobStatus
from idlepool.protocol.resources import Resources
from rigs.simulated_starter import counting
from rigs.simulated_stories import LogReader, Story
from rigs.simulated_workstation import LONGEST_FOR_THE_PICKY, QUIET_SECONDS, TICK_SECONDS, VACATE_SECONDS

_SILENCE_NOTICED_SECONDS = 5 + TICK_SECONDS


def _spelt_out(write):
    if not isinstance(write, SaveSweep):
        return [write]
    jobs = [write.sweep.job(proc, is_told=False) for proc in range(write.size)]
    return [*(QueueEvent(write.home, job.id, 1, write.at, write.event, None) for job in jobs), *map(SaveJob, jobs)]


class Promises:
    def __init__(self, pool):
        self._pool, self._world = pool, pool.world
        self.stories = {}
        self.unfinished = {}
        """The stories of the jobs that the manager must still have."""
        self._orders = set()
        self._logs = []

    def watch(self, host):
        self._logs.append(LogReader(host, self.stories))

    def note_acknowledged(self, jobs):
        for job in jobs:
            assert job in self.stories, f"{job} is lost: it was acknowledged before it was saved"

    def note_unwanted(self, job):
        for story in self.stories.values():
            story.is_unwanted |= story.job == job or (
                story.job.cluster == job.cluster and story.ad["JobUniverse"] == 11
            )

    def check_commit(self, writes):
        queue = self._pool.manager.hub.core.queue
        self._check_store_holds(queue)
        writes = [each for write in writes for each in _spelt_out(write)]
        for write in writes:
            match write:
                case SaveCluster(record):
                    self._check_queued(record, writes)
                case QueueEvent():
                    self._check_event(write)
                case SaveJob(job):
                    self.stories[job.id].is_removed = job.status == JobStatus.REMOVED
                    for kept in job.kept:
                        is_whole = kept.hashes <= self._pool.manager.files.contents.keys()
                        assert is_whole, f"a checkpoint of {job.id} is kept, but not whole"
                case ArchiveJob(job):
                    self.stories[job.id].is_removed = job.status == JobStatus.REMOVED
                    self._check_is_home(self.unfinished.pop(job.id))
        self._check_gangs_are_whole(queue, writes)

    def check_offer(self, offer):
        story = self.stories[offer.attempt.job]
        story.last_offer = offer
        assert offer.resume or not story.has_checkpoint, f"{story.job} starts afresh, though it has a checkpoint"

    def check_step(self):
        for log in self._logs:
            log.catch_up()
        places, rounds = {}, {}
        for workstation in self._pool.workstations:
            if live := [starter for starter in workstation.folders.values() if starter.processes]:
                self._check_machine(workstation, live)
            for starter in live:
                # A job that wakes with its machine can be stopped no sooner than its agent gets a turn.
                if not (starter.has_slept and (workstation.has_just_woken or starter.processes == "dying")):
                    job, gang = starter.offer.attempt.job, starter.offer.gang
                    assert job not in places, f"{job} runs in two places: {places[job]} and {workstation.name}"
                    places[job] = workstation.name
                    assert not gang or rounds.setdefault(job.cluster, gang.secret) == gang.secret, f"{job}: two rounds"
        if hub := self._pool.manager.hub:
            find = hub.core.queue.find
            for job, story in self.unfinished.items():
                if not find(job):
                    self._check_is_home(story)

    def check_end(self):
        if not any(story.may_lack_events for story in self.stories.values()):
            assert not any(log.is_torn for log in self._logs), "the log ends in half an event"

    def _check_is_home(self, story):
        is_home = story.stage == "over" and (not story.unlogged or story.may_lack_events)
        assert is_home, f"{story.job} is lost: it has left the queue, and its log lacks the end of its story"

    def _check_queued(self, record, writes):
        host, dag = self._pool.submitters[record.owner], self.stories.get(JobId(record.dag, 0))
        jobs = {
            each.job.id: each.job for each in writes if isinstance(each, SaveJob) and each.job.id.cluster == record.id
        }
        stories = {job: Story(job, record.ad | details.differences, host, dag) for job, details in jobs.items()}
        if dag:
            self._pool.dags.check_queued(dag, record.ad, list(stories.values()))
        else:
            order = record.ad.get("Order") or record.ad["DAG_File"]
            assert order not in self._orders, f"one submit is queued twice, the second time as {record.id}"
            self._orders.add(order)
        self.stories.update(stories)
        self.unfinished.update(stories)

    def _check_event(self, write):
        story, event = self.stories[write.job], write.event
        self._world.happened[f"logged {type(event).__name__}"] += 1
        self._world.trace("manager", f"{write.job} {event}")
        story.add(write)
        if isinstance(event, userlog.Evicted) and "its lease" in event.reason:
            self._world.count("lease ran out", story.job)
        elif isinstance(event, userlog.Aborted):
            story.is_removed = True
            assert story.is_unwanted or story.dag, f"{story.job} is lost: nobody asked for its removal"
        elif isinstance(event, userlog.Terminated):
            story.exit_code = event.exit_code
            if story.is_dag:
                self._pool.dags.check_ended(story, event.exit_code)
            else:
                self._check_result(story, write.outputs.stdout)

    def _check_result(self, story, stdout):
        run = self._pool.runs.get(story.last_offer.attempt)
        if stdout is None:
            self._world.count("node stopped", story.job)
            assert story.job.proc > 0 and story.last_offer.gang, f"{story.job} ended with no result"
            self._pool.goodput.keep(story, run.seconds_run if run else 0)
            return
        story.output = self._pool.manager.files.contents.get(stdout.sha256)
        assert story.output, f"the result of {story.job} is accepted without its output"
        printed, _, attempt = story.output.rpartition(b"\n")
        is_genuine = attempt.decode() == str(story.last_offer.attempt) and run.has_run_to_the_end
        assert is_genuine, f"the result of {story.job} is not that of its last run, run to the end"
        assert printed + b"\n" == counting(1, story.ad["Seconds"]), f"{story.job} has miscounted"
        self._pool.goodput.keep(story, story.ad["Seconds"])

    def _check_gangs_are_whole(self, queue, writes):
        for number, cluster in queue.clusters.items():
            if not cluster.is_gang:
                continue
            nodes = cluster.jobs.values()
            placed = {bool(node.provisional or (node.placement and not node.placement.cancelled)) for node in nodes}
            assert len(placed) == 1, f"gang {number} is partly placed"
            states = {(node.is_over, node.status == JobStatus.HELD) for node in nodes}
            assert len(states) == 1, f"gang {number} is split"
        ended = (each for each in writes if isinstance(each, QueueEvent) and isinstance(each.event, userlog.Terminated))
        rounds = {}
        for write in ended:
            if (offer := self.stories[write.job].last_offer) and offer.gang:
                self._world.happened["gang completed"] += write.job.proc == 0
                secret = rounds.setdefault(write.job.cluster, offer.gang.secret)
                assert secret == offer.gang.secret, f"the results of gang {write.job.cluster} are of several rounds"

    def _check_store_holds(self, queue):
        """And the core's indexes are what a restart would make of it."""
        jobs = {job.id: job for cluster in queue.clusters.values() for job in cluster.jobs.values()}
        saved = {job.id: job for each in self._pool.manager.store.queued_clusters() for job in each.jobs.values()}
        for key, job in jobs.items():
            if job.placement and key in saved and saved[key].placement and not queue.cluster_of(job).is_gang:
                saved[key].placement.found_at = job.placement.found_at  # A restarted manager finds it anew.
        assert saved == jobs, "the store differs from the core"
        batches = self._pool.manager.hub.core.batches
        work = [(job, record) for job in jobs.values() if not (record := queue.cluster_of(job).record).is_dag]
        assert Counter(starmap(state_of, work)) == +batches.totals, "the batches' counts have drifted"
        assert {each for batch in batches.open.values() for each in batch.parts} == queue.clusters.keys()
        placed, claimed, cores = {}, {}, Counter()
        for key, job in jobs.items():
            is_waiting = job.status == JobStatus.IDLE and job.placement is None
            assert bool(queue.waiting.group_of(key)) == is_waiting, f"{key} is wrongly listed as waiting, or not"
            assert (key in queue.provisional) == bool(job.provisional), f"{key} is wrongly listed as ended, or not"
            if (run := job.placement) and not run.is_local:
                placed.setdefault(run.machine, {})[key] = run
                claimed[run.machine] = claimed.get(run.machine, Resources()).plus(run.claim)
                cores[queue.cluster_of(job).record.owner] += run.claim.cpus
        assert (placed, claimed, cores) == (queue.placed, queue.claimed, queue.cores_in_use), "the claims have drifted"
        for workstation in self._pool.workstations:
            is_over = workstation.name in claimed and workstation.total.lacks(claimed[workstation.name])
            assert not is_over, f"the manager has oversubscribed {workstation.name}"

    def _check_machine(self, workstation, live):
        name, awake = workstation.name, workstation.host.awake()
        if len(live) > 1:
            claimed = reduce(Resources.plus, (starter.offer.claim for starter in live))
            assert not workstation.total.lacks(claimed), f"{name} is oversubscribed"
        for starter in live:
            doing, is_long = starter.processes, starter.offer.ad["Seconds"] > LONGEST_FOR_THE_PICKY
            assert not workstation.pause or doing == "dying", f"a job lives on while {name} is paused"
            assert not (workstation.is_picky and is_long), f"a job runs that the policy of {name} refuses"
            if doing == "vacating":
                assert awake - starter.since <= VACATE_SECONDS + TICK_SECONDS, (
                    f"a job outstays its time to leave {name}"
                )
            elif doing == "running" and not workstation.is_dedicated:
                is_fresh = awake - workstation.last_reading_at <= _SILENCE_NOTICED_SECONDS
                is_away = is_fresh and workstation.last_reading.keyboard_idle >= QUIET_SECONDS
                assert is_away, f"a job runs while the owner of {name} may be there"
