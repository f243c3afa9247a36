"""What became of the idle time that a simulated pool's owners offered, in core-seconds."""

from collections import Counter


class Goodput:
    def __init__(self, pool):
        self._pool = pool
        self._seconds = Counter()
        pool.world.at(0.5, self._sample)

    def keep(self, story, seconds):
        self._seconds["kept"] += seconds * story.ad["RequestCpus"]

    def totals(self):
        run = sum(starter.seconds_run * starter.offer.claim.cpus for starter in self._pool.runs.values())
        return self._seconds + Counter(run=run)

    def _sample(self):
        pool = self._pool
        cores = sum(workstation.total.cpus for workstation in pool.workstations if workstation.is_on_offer)
        stories = pool.promises.unfinished.values()
        wanted = sum(
            each.ad["RequestCpus"] for each in stories if each.stage not in ("held", "over") and not each.is_dag
        )
        self._seconds.update(offered=cores, wanted=min(cores, wanted))
        pool.world.at(pool.world.now + 1, self._sample)


def in_words(seconds):
    kept, offered, wanted, run = (seconds[name] for name in ("kept", "offered", "wanted", "run"))
    return (
        f"goodput {kept / (offered or 1):.1%} of {offered:,.0f} core-seconds offered, "
        f"{kept / (wanted or 1):.1%} of those that a job wanted, {kept / (run or 1):.1%} of those that jobs ran"
    )
