"""The rules for how a job saves its work, and for how long it expects to run."""

import re

from idlepool.errors import UserError
from idlepool.formats.submit import values
from idlepool.formats.submit.file_lists import is_url, split_file_list, with_slashes
from idlepool.formats.submit.file_rules import Attributes
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.universes import AT_HOME, PARALLEL, STANDARD, universe_of
from idlepool.text import excerpt, parse_duration

_DEFAULT_INTERVAL_SECONDS = 1800
_OF_THE_LIBRARY = {"SuccessCheckpointExitCode": 85, "CheckpointSig": "SIGUSR2"}
_OWN_SAVING = ("checkpoint_exit_code", "checkpoint_signal", "transfer_checkpoint_files")
_UNCATCHABLE = ("SIGKILL", "SIGSTOP")
_ADD_THE_CODE = "Add `checkpoint_exit_code = 85`, and have the program exit with 85 once it has saved its state."


def checkpoints(job: Job) -> Attributes:
    universe = universe_of(job)
    interval = job.read("checkpoint_interval", seconds)
    if universe == STANDARD:
        _refuse_any(job, _OWN_SAVING, "the standard universe, which saves the whole program")
        made: Attributes = dict(_OF_THE_LIBRARY)
    elif universe == PARALLEL:
        _refuse_any(job, (*_OWN_SAVING, "checkpoint_interval"), "a parallel job, whose nodes all start afresh together")
        return {}
    else:
        if universe in AT_HOME:
            _refuse_any(job, _OWN_SAVING, "a job that runs on this machine, which no owner evicts")
        made = _own_saving(job)
    if made["CheckpointSig"]:
        return made | {"CheckpointInterval": _DEFAULT_INTERVAL_SECONDS if interval is None else interval or None}
    if interval:
        fix = "Add `checkpoint_signal = SIGUSR1`, or remove this line and let the program choose its moments."
        job.findings.refuse(job.place("checkpoint_interval"), "checkpoint_interval has no signal to send", fix)
    return made | {"CheckpointInterval": None}


def seconds(text: str) -> int:
    if re.search(r"[A-Za-z]", text := values.unquoted(text)):
        return values.natural(str(-int(-parse_duration(text) // 1)))
    try:
        return values.natural(text)
    except UserError as mistake:
        raise UserError(mistake.cause, fix="Write seconds, or a time such as 30m or 2h.") from None


def _refuse_any(job: Job, commands: tuple[str, ...], kind: str) -> None:
    for command in filter(job.text, commands):
        job.findings.refuse(job.place(command), f"`{command}` is not for {kind}", "Remove this line.")


def _own_saving(job: Job) -> Attributes:
    code = job.read("checkpoint_exit_code", values.natural)
    wants_signal = job.read("want_checkpoint_signal", values.boolean)
    signal = job.read("checkpoint_signal", _catchable)
    if wants_signal is False:
        signal = None
    files = job.read("transfer_checkpoint_files", _names)
    if wants_signal and not signal:
        fix = "Add `checkpoint_signal = SIGUSR1`, or whichever the program catches."
        job.findings.refuse(job.place("want_checkpoint_signal"), "nothing says which signal asks for a checkpoint", fix)
    if code == (job.read("success_exit_code", values.integer) or 0):
        cause = f"checkpoint_exit_code is {code}, which also means success, so the job would never end"
        job.findings.refuse(job.place("checkpoint_exit_code"), cause, "Use a code of its own, such as 85.")
    if code is None and signal:
        cause = "a job that exits on its checkpoint signal would count as finished"
        job.findings.refuse(job.place("checkpoint_signal"), cause, _ADD_THE_CODE)
    if code is None and files and "EVICT" not in job.text("when_to_transfer_output").upper():
        cause = "`transfer_checkpoint_files` has no effect, since nothing says when the job has saved them"
        job.findings.warn(job.place("transfer_checkpoint_files"), cause, _ADD_THE_CODE)
    return {"SuccessCheckpointExitCode": code, "CheckpointSig": signal, "TransferCheckpoint": files or None}


def _catchable(text: str) -> str:
    if (name := values.signal_name(text)) in _UNCATCHABLE:
        raise UserError(f"no program can catch {name}", fix="Use a signal such as SIGUSR1.")
    return name


def _names(text: str) -> str:
    names = split_file_list(with_slashes(values.unquoted(text)))
    for name in names:
        if is_url(name) or re.match(r"/|[A-Za-z]:/", name) or ".." in name.split("/"):
            raise UserError(f"{excerpt(name)} is outside the job's folder", fix="Name it as the job writes it.")
        if "*" in name:
            raise UserError(f"the * in {excerpt(name)} is not expanded", fix="List a folder that holds the files.")
    return ",".join(names)
