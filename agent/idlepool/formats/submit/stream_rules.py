"""The files that a job's output, its errors and its log are written to."""

import os
from functools import partial

from idlepool.errors import UserError
from idlepool.formats.submit.columns import ColumnRule
from idlepool.formats.submit.file_lists import NO_FILE, is_no_file, is_url, with_slashes
from idlepool.formats.submit.file_rules import Attributes, Rule, check_use, initial_folder, is_local
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.local_files import absolute

_A_STREAM = "an output stream"


def _destination(job: Job, command: str) -> tuple[str, str] | None:
    """The full path of the file that the command writes, and its name as written."""
    name = with_slashes(job.text(command))
    if not name or is_no_file(name):
        return None
    folder = initial_folder(job)
    path = absolute(folder, name)
    if is_local(job, command, name):
        try:
            job.files.check_destination(folder, name)
        except UserError as mistake:
            raise job.blame(command, name, mistake) from None
        check_use(job, command, path, "the log" if command == "log" else _A_STREAM)
    return path, name


def stream(command: str, attribute: str) -> Rule:
    def rule(job: Job) -> Attributes:
        destination = _destination(job, command)
        if destination:
            jobs = 1 if job.varied else job.count
            job.findings.count_writers(job.place(command), command, *destination, jobs, are_nodes=job.is_node)
        return {attribute: destination[1] if destination else NO_FILE}

    return ColumnRule(rule, partial(_later_streams, command), claims_files=True)


def _later_streams(command: str, job: Job) -> list[str] | None:
    """If each job has a file of its own beside the first job's, whose folder has therefore passed."""
    first, names = with_slashes(job.text(command)), job.later_texts(command)
    if names is None or not first or is_no_file(first) or is_url(first) or job.varies("initialdir"):
        return None
    names = names if os.sep == "/" else list(map(with_slashes, names))
    folder, head = initial_folder(job), first[: first.rfind("/") + 1]
    tails = [name[len(head) :] if name.startswith(head) else "/" for name in names] if head else names
    together = "\n".join([first[len(head) :], *tails])
    if any(mark in together for mark in ("/", "..", "$$(", "NUL")) or "$$(" in head:
        return None
    within = os.path.dirname(absolute(folder, first))
    if not job.files.are_destinations(folder, head, tails) or not job.files.note_new_uses(within, tails, _A_STREAM):
        return None
    return names if job.findings.count_sole_writers(command, within, tails) else None


def user_log(job: Job) -> Attributes:
    destination = _destination(job, "log")
    return {"UserLog": destination[0] if destination else None}
