"""A job's generations: the newest to resume from and the one before it to fall back on, within its user's quota."""

from idlepool.formats import userlog
from idlepool.manager.schedd import accounting
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Kept, Placement
from idlepool.protocol import channel
from idlepool.protocol.checkpoints import Generation


def newest(job: Job) -> Generation | None:
    return job.kept[-1].generation if job.kept else None


def commit(queue: JobQueue, job: Job, run: Placement, news: channel.Checkpointed, at: float) -> None:
    """The generation's files are known to be in the store."""
    run.usage = news.usage
    accounting.note_usage(job, news.usage)
    seconds_kept = max(int(min(news.generation.seconds_run, accounting.seconds_executing(run, at))), run.seconds_kept)
    gained = seconds_kept - run.seconds_kept
    new = Kept(news.generation, job.seconds_kept + gained)
    others = _others_of_its_user(queue, job)
    room = queue.checkpoint_quota - new.size - sum(other.kept[-1].size for other in others)
    if room < 0:
        queue.let_go.update((queue.cluster_of(job).record.owner, sha256) for sha256 in new.hashes)
        _refuse(queue, job, new, at)
        return
    run.seconds_kept, run.has_checkpointed = seconds_kept, True
    queue.keep(job, [*job.kept[-1:], new])
    # A generation to fall back on is worth less than any job's newest.
    for each in (*others, job):
        if len(each.kept) > 1 and each.kept[0].size > room:
            queue.keep(each, each.kept[1:])
            queue.save(each)
        elif len(each.kept) > 1:
            room -= each.kept[0].size
    job.count("NumCkpts")
    job.count("CommittedTime", gained)
    job.facts["LastCkptTime"] = int(at)
    job.runs_lost = 0
    for stale in ("CheckpointProblem", "LostWorkAdvice"):
        job.facts.pop(stale, None)
    queue.log(job, userlog.Checkpointed(news.usage, new.size), at)


def fall_back(queue: JobQueue, job: Job, run: Placement, failed: int, at: float) -> None:
    if run.has_checkpointed or not job.kept or job.kept[-1].generation.number != failed:
        return
    before = job.seconds_kept
    queue.keep(job, job.kept[:-1])
    job.count("CommittedTime", job.seconds_kept - before)
    job.count("LostTime", before - job.seconds_kept)
    job.count("NumRestoreFailures")
    if earlier := newest(job):
        sequel = f"The job goes back to checkpoint {earlier.number}"
    else:
        sequel = "No earlier one is left, so the job starts afresh"
    job.facts["CheckpointProblem"] = f"Checkpoint {failed} could not be restored. {sequel}."
    queue.log(job, userlog.Remark(job.facts["CheckpointProblem"]), at)


def _others_of_its_user(queue: JobQueue, job: Job) -> list[Job]:
    """In a fixed order, so that a restart of the manager changes no decision."""
    saving = queue.with_checkpoints.get(queue.cluster_of(job).record.owner, {})
    return [saving[other] for other in sorted(saving) if other != job.id]


def _refuse(queue: JobQueue, job: Job, new: Kept, at: float) -> None:
    problem = (
        f"A checkpoint of {_mebibytes(new.size)} was not kept: it would take you past your quota of "
        f"{_mebibytes(queue.checkpoint_quota)} for checkpoints. Save less, remove jobs that you no longer need, "
        "or ask the administrator for a larger quota."
    )
    if "your quota" not in job.facts.get("CheckpointProblem", ""):
        queue.log(job, userlog.Remark(problem), at)
    job.facts["CheckpointProblem"] = problem


def _mebibytes(size: int) -> str:
    return f"{-(-size >> 20):,} MiB"
