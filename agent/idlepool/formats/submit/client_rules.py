"""What the jobs of well-known programs need but cannot ask for, since they take a network and shared disks for granted.

With these rules such a job waits, with a reason, where it would otherwise run and fail.
"""

import os
import re
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

from idlepool.formats import python_installs
from idlepool.formats.arguments import join_arguments, join_environment, split_arguments, split_environment
from idlepool.formats.macros.lines import MAX_FILE_BYTES
from idlepool.formats.submit import file_rules, policy_rules, software_rules, values
from idlepool.formats.submit.file_rules import Attributes, Rule
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.local_files import absolute
from idlepool.formats.submit.universes import AT_HOME, image_command, universe_of

_CLIENT = "SubmittingClient"
_NEXTFLOW_TASK = re.compile(r"/[0-9a-f]{2}/[0-9a-f]+/?$")
_PARSL_WORKER = "process_worker_pool.py"
_PARSL_MIB = 1024
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"
_PRIVATE_TO_PARSL = ("certificates", "log_config")
# Parsl wants its keys in a folder that only their owner can open. A job has another account, so they travel with it.
_IN_SCRATCH = 'chmod -f 700 certificates; script=$(<"$0"); folder=$1; shift; eval "${script//"$folder"/"$PWD"}"'


def rules(job: Job, environment: Rule) -> list[Rule]:
    """They come after the rules whose attributes they replace."""

    def written(command: str) -> str:
        return job.macros[command].text if command in job.macros else ""

    if any(name.startswith("my.daskworker") for name in job.macros):
        rule: Rule = partial(_dask, environment)
    elif "JOBNAME='parsl." in written("environment") and written("arguments").endswith(".script"):
        rule = partial(_parsl, environment)
    elif written("executable") == ".command.run":
        rule = _nextflow
    else:
        return []
    return [lambda job: {} if universe_of(job) in AT_HOME else rule(job)]


def _dask(environment: Rule, job: Job) -> Attributes:
    command = " ".join(split_arguments(job.read("arguments", values.arguments) or ""))
    variables = split_environment(environment(job)["Environment"])
    installs = _installs(job, python_installs.programs_in(command), "distributed", variables)
    made = {_CLIENT: "Dask", **_network(job), **_folders(job, installs), "Environment": join_environment(variables)}
    if job.text("executable") == "/bin/sh" and not job.text("transfer_executable"):
        made["TransferExecutable"] = False  # This machine's shell may need libraries that a workstation lacks.
    return made


def _parsl(environment: Rule, job: Job) -> Attributes:
    inputs, name = file_rules.inputs(job)["TransferInput"] or "", job.text("arguments")
    script_path = next((path for path in inputs.split(",") if os.path.basename(path) == name), name)
    script = _text_of(job, script_path)
    variables = split_environment(environment(job)["Environment"])
    programs = python_installs.programs_in(script)
    if not programs and not _brings_software(job) and (worker := _on_path(job, _PARSL_WORKER)):
        programs = [worker]
        variables.setdefault("PATH", f"{os.path.dirname(worker)}:{_USUAL_PATH}")
    if not job.text("request_cpus"):
        variables.setdefault("PARSL_CORES", "1")  # Or it starts a worker for each core of the machine.
    installs = _installs(job, programs, "parsl", variables)
    made = {_CLIENT: "Parsl", **_network(job), "Environment": join_environment(variables)}
    if policy_rules.memory(job)["RequestMemoryIsDefault"]:
        made["RequestMemory"] = _PARSL_MIB

    logs, keys = _option(script, "--logdir"), _option(script, "--cert_dir")
    run_folder = os.path.dirname(keys)
    if not keys and script_path.startswith(f"{os.path.dirname(logs)}/submit_scripts/"):
        run_folder = logs  # And not a place that the user chose for them.
    if run_folder:
        private = filter(os.path.isdir, (os.path.join(run_folder, each) for each in _PRIVATE_TO_PARSL))
        made["TransferInput"] = ",".join([inputs, *private])
        made["Arguments"] = join_arguments(["-c", _IN_SCRATCH, name, run_folder])
        logs = "" if logs == run_folder else logs
    return made | _folders(job, installs, [logs] if logs else [])


def _nextflow(job: Job) -> Attributes:
    """A task's folder is WORK/xx/yyyy. Its inputs are links to other tasks' folders, or to anywhere."""
    task = file_rules.initial_folder(job)
    if not _NEXTFLOW_TASK.search(task):
        return {}  # What lies two folders up is then no work folder, and may be everyone's homes.
    linked = re.findall(r"(?m)^\s*ln -s (/[^\s\\]+) ", _text_of(job, absolute(task, ".command.run")))
    folders = [path if os.path.isdir(path) else os.path.dirname(path) for path in linked]
    work = os.path.dirname(os.path.dirname(task))
    made = {_CLIENT: "Nextflow", "ShouldTransferFiles": "NO", "TransferExecutable": False}
    return made | _folders(job, folders, [work])


def _network(job: Job) -> Attributes:
    asked = software_rules.image(job)["WantJobNetworking"]
    return {"WantJobNetworking": True if asked is None else asked}


def _folders(job: Job, readable: list[str], writable: list[str] | None = None) -> Attributes:
    """Besides those that the file asks for."""
    asked = file_rules.manner(job)
    to_write = asked["WantWritableFolders"] or []
    to_write += python_installs.beyond_the_system(writable or [], to_write)
    to_read = asked["WantReadableFolders"] or []
    to_read += python_installs.beyond_the_system(readable, [*to_read, *to_write])
    return {"WantReadableFolders": to_read or None, "WantWritableFolders": to_write or None}


def _installs(job: Job, programs: list[str], package: str, variables: dict[str, str]) -> list[str]:
    """If the package came by `pip install --user`, `variables` gain what leads there from the job's other home."""
    folders = [] if image_command(job) else python_installs.folders_for(programs)
    own = job.environ.get("PYTHONUSERBASE") or os.path.join(job.environ.get("HOME", ""), ".local")
    is_used = folders in ([], [own]) and os.path.isabs(own) and not _brings_software(job)
    if is_used and any(Path(own).glob(f"lib/python3*/site-packages/{package}")):
        variables.setdefault("PYTHONUSERBASE", own)
        return [own]
    return folders


def _brings_software(job: Job) -> bool:
    software = values.unquoted(job.text("software")).lower()
    return bool(image_command(job) or job.text("packages") or software not in ("", "none"))


def _on_path(job: Job, program: str) -> str:
    found = shutil.which(program, path=job.environ.get("PATH", ""))
    return os.path.abspath(found) if found else ""


def _text_of(job: Job, name: str) -> str:
    with suppress(OSError), Path(absolute(file_rules.initial_folder(job), name)).open("rb") as file:
        return file.read(MAX_FILE_BYTES).decode(errors="replace")
    return ""


def _option(script: str, name: str) -> str:
    """Its value, if that is a full path."""
    found = re.search(rf"{name}[= ](/.*?) +--", script)
    return found[1] if found else ""
