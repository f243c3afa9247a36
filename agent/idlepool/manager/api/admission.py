"""The limits on what a submit or an edit may put in the queue."""

from collections.abc import Collection
from itertools import chain

import msgspec

from idlepool.classad import ClassAd, ClassAdSyntaxError, Expr
from idlepool.errors import UserError
from idlepool.formats.submit.limits import MAX_GANG_NODES, MAX_JOBS
from idlepool.manager.api.pausing import Pause
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job
from idlepool.protocol.ad_limits import Bulk
from idlepool.protocol.api import MAX_BODY_BYTES, ClusterSubmission
from idlepool.protocol.channel import AdJson
from idlepool.protocol.files import MAX_NAMES_BYTES, size_of_names
from idlepool.protocol.ids import PARALLEL_UNIVERSE

MAX_JOBS_OF_A_USER = 1_000_000
_CHECKED_TOGETHER = 500


def check_counts(queue: JobQueue, user: str, clusters: Collection[ClusterSubmission]) -> None:
    if (jobs := sum(len(cluster.procs) for cluster in clusters)) > MAX_JOBS:
        cause = f"this makes {jobs:,} jobs, and one submit may make at most {MAX_JOBS:,}"
        raise UserError(cause, fix="Submit them in parts, or give each job more to do.")
    queued = sum(len(cluster.jobs) for cluster in queue.clusters.values() if cluster.record.owner == user)
    if jobs and queued + jobs > MAX_JOBS_OF_A_USER:
        cause = f"you have {queued:,} jobs in the queue, and a user may have at most {MAX_JOBS_OF_A_USER:,}"
        raise UserError(cause, fix="Submit these once some have finished.")


async def check_contents(cluster: ClusterSubmission) -> None:
    """Others are served meanwhile: a sweep's expressions can take a minute to parse."""
    if cluster.ad.get("JobUniverse") == PARALLEL_UNIVERSE and len(cluster.procs) > MAX_GANG_NODES:
        raise UserError(f"a parallel job may have at most {MAX_GANG_NODES:,} nodes")
    shared = Bulk().plus(cluster.ad).check("the job's ad")
    _check_ad(cluster.ad)
    pause = Pause()
    for start in range(0, len(cluster.procs), _CHECKED_TOGETHER):
        ads = [proc.differences for proc in cluster.procs[start : start + _CHECKED_TOGETHER]]
        for ad in () if _pass_together(shared, ads) else filter(None, ads):
            shared.plus(ad).check("a job's ad")
            _check_ad(ad)
            await pause.if_due()
        await pause.if_due()
    editions = (edition.parts for each in cluster.software_sets for edition in each)
    for entries in (*(inputs.files for inputs in cluster.input_sets), *editions):
        if size_of_names(entry.name for entry in entries) > MAX_NAMES_BYTES:
            cause = f"the names of a job's files come to over {MAX_NAMES_BYTES >> 20} MiB"
            raise UserError(cause, fix="Pack them into an archive.")
        await pause.if_due()


def check_edit(queue: JobQueue, jobs: list[Job], changes: AdJson) -> None:
    """Each job keeps its own copy of the changes, and its log gets both the old values and the new."""
    added, names = Bulk().plus(changes).check("the edit"), set(map(str.lower, changes))

    def apart(ad: AdJson) -> tuple[AdJson, AdJson]:
        edited = {name: value for name, value in ad.items() if name.lower() in names}
        return {name: value for name, value in ad.items() if name not in edited}, edited

    of_cluster: dict[int, tuple[Bulk, int]] = {}
    written = 0
    for job in jobs:
        if job.id.cluster not in of_cluster:
            kept, edited = apart(queue.cluster_of(job).record.ad)
            of_cluster[job.id.cluster] = added.plus(kept), Bulk().plus(edited).size
        bulk, replaced = of_cluster[job.id.cluster]
        bulk.plus(apart(job.differences)[0]).check(f"with this edit, the ad of job {job.id}")
        if (written := written + added.size + replaced) > MAX_BODY_BYTES:
            cause = f"the old and new values of {len(jobs):,} jobs come to over {MAX_BODY_BYTES >> 20} MiB"
            raise UserError(cause, fix="Edit fewer jobs at a time, or remove them and submit again.")


def _pass_together(shared: Bulk, ads: list[AdJson]) -> bool:
    """Ads of plain values pass if all their names, their texts joined and their extremes do. False proves nothing."""
    names = dict.fromkeys(chain.from_iterable(ads), 0)
    values = list(chain.from_iterable(map(dict.values, ads)))
    text = "".join([value for value in values if type(value) is str])
    numbers = [value for value in values if type(value) is int]
    if not {str, int, float, bool}.issuperset(map(type, values)) or "/Expr(" in text:
        return False
    try:
        shared._replace(size=shared.size + len(msgspec.json.encode(ads))).plus(names).check("all of them")
        _check_ad(names)
        _check_ad({"Text": text, "Least": min(numbers, default=0), "Most": max(numbers, default=0)})
    except (UserError, ClassAdSyntaxError):
        return False
    return True


def _check_ad(ad: AdJson) -> None:
    if isinstance(ClassAd.from_json(ad).get("JobPrio"), Expr):
        raise UserError("JobPrio must be a whole number, not an expression")
