"""The work that a job's runs have lost, and what to tell a user whose job keeps losing it."""

from idlepool.classad import ClassAd
from idlepool.formats import userlog
from idlepool.manager.schedd import accounting
from idlepool.manager.schedd.queue import JobQueue
from idlepool.manager.schedd.records import Job, Placement
from idlepool.protocol.ids import PARALLEL_UNIVERSE
from idlepool.text import rough_duration

_RUNS_BEFORE_ADVICE = 3
_WORTH_COUNTING_SECONDS = 60


def note_cut_short(queue: JobQueue, job: Job, run: Placement, at: float, *, is_evicted: bool) -> None:
    lost = int(accounting.seconds_executing(run, at)) - run.seconds_kept
    if lost <= 0 or queue.cluster_of(job).is_dag:  # A DAG goes on from where it stopped.
        return
    job.count("LostTime", lost)
    if not is_evicted or run.is_local or run.has_checkpointed or lost < _WORTH_COUNTING_SECONDS:
        return
    job.runs_lost += 1
    if job.runs_lost >= _RUNS_BEFORE_ADVICE:
        so_far = f"It has lost its work {job.runs_lost} times in a row, {rough_duration(job.facts['LostTime'])} in all."
        job.facts["LostWorkAdvice"] = f"{so_far} {_remedy(queue.cluster_of(job).ad_of(job))}"
        if job.runs_lost % _RUNS_BEFORE_ADVICE == 0:
            queue.log(job, userlog.Remark(job.facts["LostWorkAdvice"]), at)


def _remedy(ad: ClassAd) -> str:
    if "your quota" in str(ad.get("CheckpointProblem", "")):
        return "Its checkpoints do not fit in your quota: save less, or ask the administrator for more."
    if ad.get("JobUniverse") == PARALLEL_UNIVERSE:
        return "Any one owner's return ends a parallel job's run: use fewer machines, or split it into shorter jobs."
    if "CheckpointSig" in ad:
        return "It left each machine before a checkpoint was made: shorten checkpoint_interval."
    if "SuccessCheckpointExitCode" in ad:
        return "Have it checkpoint more often, or on a checkpoint_signal, which is also sent when it must leave."
    steer = "" if "ExpectedRunTime" in ad else ", or set expected_run_time so that it goes where it can finish"
    return f"Have it save its state (checkpoint_exit_code), use universe = standard, split it into shorter jobs{steer}."
