"""Someone who submits jobs and changes their mind, and the shadow that writes their user log."""

from idlepool.formats import userlog
from idlepool.manager.events import JobsSubmitted, ShadowReported, UserActed
from idlepool.protocol.api import ClusterSubmission, ProcSubmission, Submission
from idlepool.protocol.ids import JobId
from idlepool.protocol.inputs import Inputs
from rigs.simulated_world import LEASE_SECONDS


class SimulatedUser:
    def __init__(self, world, manager, name):
        self._world, self._manager, self.name, self._home = world, manager, name, f"home-of-{name}"
        self.acknowledged = []
        self.removed = set()
        self._gangs = set()
        self.logs = {}
        self.unanswered = self._submissions = 0
        world.within(0, 5, self._submit)
        world.now_and_then(80, self._submit)
        world.now_and_then(90, self._submit_gang)
        world.now_and_then(25, self._change_mind)
        self._fetch_events()

    def _submit(self):
        choose = self._world.random
        # Some jobs outlast a lease, or none would be left running on the far side of a partition.
        lengths = [choose.choice((1, 3, 10, 20, 2 * LEASE_SECONDS)) for _ in range(choose.randint(1, 3))]
        procs = [
            ProcSubmission({"Seconds": each, "RequestMemory": choose.choice((100, 100, 600))}, 0) for each in lengths
        ]
        self._send_anew({"RequestCpus": choose.choice((1, 1, 2)), "JobUniverse": 5}, procs)

    def _submit_gang(self):
        choose = self._world.random
        # Any machine takes a short node, and the first takes two long ones. A large node has a machine to itself.
        nodes, lengths, memory = choose.choice(((3, (1, 3, 10), 600), (4, (1, 10), 100), (2, (3, 20, 60), 100)))
        ad = {"JobUniverse": 11, "RequestMemory": memory, "WantJobNetworking": True}
        ad["ParallelShutdownPolicy"] = choose.choice(("WAIT_FOR_NODE0", "WAIT_FOR_NODE0", "WAIT_FOR_ALL"))
        self._send_anew(ad, [ProcSubmission({"Seconds": choose.choice(lengths)}, 0) for _ in range(nodes)])

    def _send_anew(self, ad, procs):
        self._submissions += 1
        self.unanswered += 1
        self._send(f"key {self._submissions}", ad, procs)

    def _send(self, key, ad, procs):
        """Repeats under the same key until it is answered."""
        if self._manager.is_answering:
            store = self._manager.store
            cluster = store.reserve_cluster(self._home, key)
            fresh = [] if store.owner_of(cluster) else [ClusterSubmission(cluster, ad, [Inputs()], procs)]
            if self._manager.request(JobsSubmitted(self.name, self._home, Submission("laptop", fresh))):
                self.acknowledged += [JobId(cluster, proc) for proc in range(len(procs))]
                self._gangs |= {cluster} if ad["JobUniverse"] == 11 else set()
                self.unanswered -= 1
                return
        self._world.within(1, 5, self._send, key, ad, procs)

    def _change_mind(self):
        if open_jobs := [job for job in self.acknowledged if not self._last_event_is(job, userlog.Terminated)]:
            job = self._world.random.choice(open_jobs)
            verb = self._world.random.choice(("hold", "hold", "remove"))
            if verb == "remove":
                peers = [
                    each for each in self.acknowledged if each.cluster == job.cluster and job.cluster in self._gangs
                ]
                self.removed.update([job, *peers])
            self._act(verb, job)
            if verb == "hold":
                self._world.within(0, self._world.random.choice((0.2, 10)), self._act, "release", job)

    def _act(self, verb, job):
        if self._manager.request(UserActed(verb, [job], self.name)):
            self._world.count(verb, job)

    def _last_event_is(self, job, kind):
        return job in self.logs and isinstance(self.logs[job][-1], kind)

    def _fetch_events(self):
        self._world.within(0.5, 4, self._fetch_events)
        if not self._manager.request(ShadowReported([], [])):
            return
        delivered = {}
        for delivery in self._manager.store.deliveries(self._home, 0, self._manager.core.queue):
            log = self.logs.setdefault(delivery.job, [])
            assert delivery.number <= len(log) + 1, f"an event of {delivery.job} never reached its shadow"
            if delivery.number > len(log):
                log.append(delivery.event)
            delivered[delivery.job] = delivery.number
        if delivered and not self._world.mishap("shadow's acknowledgement lost", 0.1):
            self._manager.request(ShadowReported(list(delivered.items()), []))
        if not self._world.is_stormy:
            for job in self.logs:
                if self._last_event_is(job, userlog.Held):
                    self._act("release", job)
