"""Jobs in HTCondor's tables, which programs cut at fixed places or at spaces."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from idlepool.classad import ClassAd
from idlepool.cli import batch_text, job_text
from idlepool.cli.ad_text import literal
from idlepool.protocol.api import Batch
from idlepool.protocol.channel import AdJson
from idlepool.protocol.ids import UNIVERSE_NAMES, JobStatus
from idlepool.submitter.following import STATES
from idlepool.text import printable

ATTRIBUTES = [*job_text.ATTRIBUTES, "JobUniverse", "RequestCpus", "RequestMemory", "NumJobStarts", "LastRemoteHost"]
"""All that this module reads."""


def _cell(heading: str, job: AdJson) -> str:
    return printable(str(job_text.CELLS[heading](job)))


def _command(job: AdJson, *, with_folder: bool = False) -> str:
    program = str(job.get("Cmd", ""))
    program = program if with_folder else program.replace("\\", "/").rpartition("/")[2]
    return printable(f"{program} {job.get('Arguments') or job.get('Args', '')}".strip())


def _start_of_row(job: AdJson, dag: bool = False) -> str:
    owner = f" |-{name}" if dag and (name := _cell("NODE", job)) else _cell("OWNER", job)
    return f"{job['ClusterId']:4}.{job['ProcId']:<3} {owner:14}"


def queue(jobs: Sequence[AdJson], dag: bool) -> list[str]:
    return [
        f" ID      {'OWNER/NODENAME' if dag else 'OWNER':14}   SUBMITTED     RUN_TIME ST PRI SIZE CMD",
        *(
            f"{_start_of_row(job, dag)} {_cell('SUBMITTED', job)} {_cell('RUN_TIME', job):>12} {_cell('ST', job):2} "
            f"{_cell('PRI', job):3} {_cell('SIZE', job):>4} {_command(job)}"
            for job in jobs
        ),
    ]


def held(jobs: Sequence[AdJson]) -> list[str]:
    rows = (f"{_start_of_row(job)} {_cell('HELD_SINCE', job)} {_cell('HOLD_REASON', job)}" for job in jobs)
    return [" ID      OWNER          HELD_SINCE  HOLD_REASON", *rows]


def running(jobs: Sequence[AdJson]) -> list[str]:
    return [
        " ID      OWNER            SUBMITTED     RUN_TIME HOST(S)",
        *(
            f"{_start_of_row(job)} {_cell('SUBMITTED', job)} {_cell('RUN_TIME', job):>12} {_cell('HOST(S)', job)}"
            for job in jobs
        ),
    ]


def idle(jobs: Sequence[AdJson]) -> list[str]:
    def row(job: AdJson) -> str:
        ad = ClassAd.from_json(job)
        cpus, memory = (literal(ad.evaluate(name)) for name in ("RequestCpus", "RequestMemory"))
        universe, starts = UNIVERSE_NAMES.get(job.get("JobUniverse", 0), "unknown"), job.get("NumJobStarts", 0)
        return f"{_start_of_row(job)} {universe:9} {cpus:>4} {memory:>6} {starts:6} {job.get('LastRemoteHost', '')}"

    return [" ID      OWNER          UNIVERSE  CPUS MEMORY STARTS LAST_HOST", *map(printable, map(row, jobs))]


def history(jobs: Sequence[AdJson]) -> list[str]:
    return [
        " ID     OWNER          SUBMITTED   RUN_TIME     ST COMPLETED   CMD",
        *(
            f"{job_text.job_id(job):7} {_cell('OWNER', job):14} {_cell('SUBMITTED', job)} {_cell('RUN_TIME', job):>12} "
            f"{_cell('ST', job):2} {_cell('COMPLETED', job) * (job['JobStatus'] == JobStatus.COMPLETED):11} "
            f"{_command(job, with_folder=True)}"
            for job in jobs
        ),
    ]


def batches(found: Sequence[Batch]) -> list[str]:
    counts = {"DONE": ("done",), "RUN": ("running", "suspended"), "IDLE": ("idle",), "HOLD": ("held",)}
    if found and not any(batch.held for batch in found):
        del counts["HOLD"]
    names = [printable(batch.name) or f"ID: {batch.first.cluster}" for batch in found]
    owner_width = max([len("OWNER"), *(len(batch.owner) for batch in found)])
    name_width = max([len("BATCH_NAME"), *map(len, names)])
    heading = "".join({"RUN": "   RUN ", "DONE": "   DONE"}.get(each, f"{each:>7}") for each in counts)
    lines = [f"{'OWNER':{owner_width}} {'BATCH_NAME':{name_width}}    SUBMITTED{heading}  TOTAL JOB_IDS"]
    for batch, name in zip(found, names, strict=True):
        numbers = [sum(batch_text.count_in(batch, field) for field in fields) for fields in counts.values()]
        numbers.append(batch_text.total_of(batch))
        cells = "".join(f" {number or '_':>6}" for number in numbers)
        start = f"{batch.owner:{owner_width}} {name:{name_width}}  {job_text.date(batch.queued_at)}"
        lines.append(f"{start}{cells} {batch_text.ids_of(batch)}")
    return lines


def states_in(found: Iterable[Batch]) -> Counter[str]:
    return sum((Counter({state: getattr(batch, state) for state in STATES}) for batch in found), Counter())


def totals(whose: str, counts: Mapping[str, int]) -> str:
    return f"Total for {whose}: {sum(counts.values())} jobs; " + ", ".join(f"{counts[each]} {each}" for each in STATES)
