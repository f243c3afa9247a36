"""Someone who submits jobs and DAGs, asks after them, and changes their mind."""

import sqlite3
from contextlib import suppress
from functools import partial

from idlepool.errors import UserError
from idlepool.protocol.api import Action, ClusterSubmission, ProcSubmission, Selection
from idlepool.protocol.ids import JobId, JobPattern, JobStatus
from idlepool.protocol.inputs import Inputs
from idlepool.submitter import parcels
from idlepool.submitter.dag import launching
from idlepool.submitter.destination import Destination
from idlepool.submitter.summon import summon_shadow
from rigs.simulated_world import LEASE_SECONDS

_LOOK_SECONDS = 5


def parcel_of(host, key, ad, procs):
    """What `submit` makes of a submit file."""
    cluster = host.client.reserve_cluster(key)
    ad = {"JobUniverse": 5, "RequestCpus": 1, "RequestMemory": 100, "RequestDisk": 10, **ad}
    places = [
        Destination(str(host.folder), str(output_of(host, JobId(cluster, proc))), log=str(host.log))
        for proc in range(len(procs))
    ]
    submission = ClusterSubmission(cluster, ad, [Inputs()], [ProcSubmission(each, 0) for each in procs])
    return parcels.Parcel([submission], {cluster: places}, [])


def output_of(host, job):
    return host.folder / f"{job}.out"


class SimulatedUser:
    def __init__(self, world, host, promises, dags):
        self._world, self.host, self._promises, self._dags = world, host, promises, dags
        self._orders = 0
        self._acknowledged = set()
        world.at(world.span(2), self._submit_first)
        world.now_and_then(20, self._submit)
        world.now_and_then(15, lambda: self._command(self._ask_why))
        world.now_and_then(6, self._change_mind, "users meddle")
        world.at(world.plan.storm_seconds, self._tidy_up)

    def _command(self, program, *arguments, after=0):
        """It may fail with a message, and the user takes no notice."""

        def run():
            with suppress(UserError, sqlite3.OperationalError):
                program(*arguments)

        self.host.start_process(run, after=after)

    def _submit(self):
        self._orders += 1
        kind = self._world.random.choice(self._world.plan.work)
        self._command(self._submit_dag if kind == "DAGs" else partial(self._submit_jobs, kind), self._orders)

    def _submit_first(self):
        """Again and again, or a storm that begins badly would be spent on an empty pool."""
        if self._world.is_stormy and not any(story.host is self.host for story in self._promises.stories.values()):
            if self.host.is_at_rest:
                self._submit()
            self._world.at(self._world.now + 2, self._submit_first)

    def _submit_jobs(self, kind, order):
        host, key = self.host, f"{self.host.name} {order:016}"
        ad, procs = self._gang() if kind == "gangs" else self._jobs(checkpoints=kind == "checkpointing jobs")
        parcel = parcel_of(host, key, {**ad, "Order": key}, procs)
        parcels.send(host.home, parcel, partial(parcels.post_for_a_while, host.client))
        self._acknowledge(parcel.clusters[0].id, len(procs))

    def _submit_dag(self, order):
        host = self.host
        dag, _ = launching.plan(self._dags.write(host, f"dag{order}"), host.folder, ignores_rescues=False)
        self._acknowledge(launching.submit(host.home, host.client, dag, batch_name="", max_jobs=None, force=False), 1)

    def _acknowledge(self, cluster, size):
        self._acknowledged.add(cluster)
        self._promises.note_acknowledged([JobId(cluster, proc) for proc in range(size)])
        summon_shadow(self.host.home)

    def _jobs(self, *, checkpoints):
        choose = self._world.random.choice
        # Some jobs outlast a lease, or none would be left running on the far side of a partition.
        lengths = (6, 10, 20) if checkpoints else (1, 1, 3, 3, 10, LEASE_SECONDS + 10)
        procs = [
            {"Seconds": choose(lengths), "RequestMemory": choose((100, 100, 600))} for _ in range(choose((1, 1, 2, 3)))
        ]
        return {"RequestCpus": choose((1, 1, 2)), "Checkpoints": checkpoints}, procs

    def _gang(self):
        choose = self._world.random.choice
        # Any machine takes a short node, and the first takes two long ones. A large node has a machine to itself.
        machines = self._world.plan.machines
        nodes, lengths, memory = choose(((machines, (1, 3, 10), 600), (machines + 1, (1, 5), 100), (2, (3, 20), 100)))
        ad = {"JobUniverse": 11, "RequestMemory": memory, "WantJobNetworking": True}
        ad["ParallelShutdownPolicy"] = choose(("WAIT_FOR_NODE0", "WAIT_FOR_NODE0", "WAIT_FOR_ALL"))
        return ad, [{"Seconds": choose(lengths)} for _ in range(nodes)]

    def _ask_why(self):
        for job in self.host.client.jobs(Selection(attributes=["JobStatus", "IdleReason"])):
            if job["JobStatus"] == JobStatus.IDLE:
                self._world.count("asked why a job waits")
                assert job.get("IdleReason"), f"{job['ClusterId']}.{job['ProcId']} waits for no reason"

    def _change_mind(self):
        if open_jobs := [job for job, story in self._stories() if story.stage != "over"]:
            job = self._world.random.choice(open_jobs)
            verb = self._world.random.choice(("hold", "hold", "vacate", "remove"))
            self._command(self._act, verb, job)
            if verb == "hold":
                self._command(self._act, "release", job, after=self._world.span(0.2, 10))

    def _act(self, verb, job):
        if verb == "remove":
            self._promises.note_unwanted(job)
        if self.host.client.act(Action(verb, Selection([JobPattern(*job)]))):
            self._world.count(verb, job)

    def _stories(self):
        return [(job, story) for job, story in self._promises.unfinished.items() if story.host is self.host]

    def _tidy_up(self):
        """Releases what is held, and looks for jobs whose submit gave no answer. Any command summons a shadow."""
        for job, story in self._stories():
            if story.stage == "held":
                self._command(self._act, "release", job)
            if job.cluster not in self._acknowledged and story.dag is None:
                self._acknowledged.add(job.cluster)
                self.host.summon()
        self.host.later(_LOOK_SECONDS, self._tidy_up)
