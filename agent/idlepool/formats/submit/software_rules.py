"""The rules for the software that a job brings: an environment, or a container image. Nothing is resolved here."""

import os
import re
from pathlib import Path

from idlepool.errors import UserError
from idlepool.formats.programs import header_of, interpreter_of, needs_of
from idlepool.formats.submit import values
from idlepool.formats.submit.file_lists import with_slashes
from idlepool.formats.submit.file_rules import Attributes, initial_folder
from idlepool.formats.submit.job import Job
from idlepool.formats.submit.local_files import absolute
from idlepool.formats.submit.universes import AT_HOME, STANDARD, image_command, universe_of
from idlepool.text import excerpt

_SCRATCH_IN_AN_IMAGE = "/scratch"
_OWN_INTERPRETER = re.compile(rb"#!\s*/\S*/(python[\d.]*|Rscript)(?!\S)")
_NETWORKS = {"none": False, "host": True, "bridge": True, "nat": True}
_OF_IMAGES = (
    "docker_network_type", "docker_override_entrypoint", "docker_pull_policy", "container_target_dir",
    "container_service_names", "transfer_container",
)  # fmt: skip


def environment(job: Job) -> Attributes:
    nothing: Attributes = {"SoftwareFile": None, "SoftwarePackages": None}
    for name, macro in job.plain_macros.items():
        cause = f"`{name}` is used as $({name}), so it is a plain macro and brings no software"
        job.findings.warn(macro.place, cause, "If it should, use it nowhere else.")
    name, packages = with_slashes(values.unquoted(job.text("software"))), job.text("packages")
    if packages.count('"') == 2:
        packages = values.unquoted(packages)
    is_declined = name.lower() == "none"
    name = "" if is_declined else name
    command = "software" if name else "packages" if packages else ""
    obstacle = _obstacle(job)
    if command and obstacle:
        job.findings.refuse(job.place(command), f"`{command}` cannot be met: {obstacle}", "Remove this line.")
        return nothing
    program = absolute(job.files.submit_folder, job.text("executable"))
    file = _found(job, name) if name else ""
    if not name and not is_declined and not image_command(job) and job.files.has_inline_metadata(program):
        if obstacle:
            cause = f"the packages that the script lists are not installed: {obstacle}"
            job.findings.warn(job.place("executable"), cause)
            return nothing
        file = program
    if file or packages:
        _read(job, file, packages, program)
    return {"SoftwareFile": file or None, "SoftwarePackages": packages or None}


def _obstacle(job: Job) -> str:
    if image := image_command(job):
        return f"a job with a {image} has only what is in the image"
    if universe_of(job) in AT_HOME:
        return "the job runs on this machine, with the software that you have here"
    return "a standard job is one relinked program" if universe_of(job) == STANDARD else ""


def _found(job: Job, name: str) -> str:
    """From where `submit` was run, like the executable; or else from the job's own folder, like an input."""
    folders = (job.files.submit_folder, initial_folder(job))
    folder = next((each for each in folders if os.path.exists(absolute(each, name))), folders[0])
    try:
        job.files.file(folder, name)
    except UserError as mistake:
        mistake.fix = mistake.fix or "It names an environment.yml or a requirements.txt; `packages` takes a list."
        raise job.blame("software", name, mistake) from None
    return absolute(folder, name)


def _read(job: Job, file: str, packages: str, program: str) -> None:
    """For its mistakes, which a dry run should show too."""
    if (file, packages, program) in job.files.software_read:
        return
    job.files.software_read.add((file, packages, program))
    from idlepool.formats.software_wishes import read_packages, read_software_file

    header = header_of(Path(program))
    if (line := _OWN_INTERPRETER.match(header)) and (needs := needs_of(program, header)) and not needs.interpreter:
        cause = f"{excerpt(os.fsdecode(line[0]))} in the script names an interpreter that lacks its packages"
        fix = f"Write `#!/usr/bin/env {'Rscript' if line[1] == b'Rscript' else 'python3'}` there."
        job.findings.refuse(job.place("executable"), cause, fix)
    command = "software" if "software" in job.macros else "executable"
    try:
        if file:
            read_software_file(Path(file), job.findings.note)
        command = "packages"
        read_packages(packages, interpreter_of(Path(program)), Path(job.files.submit_folder), job.findings.note)
    except UserError as mistake:
        raise (mistake if mistake.file else job.blame(command, job.text(command), mistake)) from None


def image(job: Job) -> Attributes:
    command = image_command(job)
    reference = values.unquoted(job.text(command))
    if command:
        _refuse_unmet(job)
    else:
        for name in filter(job.text, _OF_IMAGES):
            job.findings.warn(job.place(name), f"`{name}` has no effect in a job with no image")
    is_docker, is_container = command == "docker_image", command == "container_image"
    asks_network = job.read("want_job_networking", values.boolean)
    return {
        "WantDocker": is_docker or None,
        "DockerImage": reference if is_docker else None,
        "WantContainer": is_container or None,
        "ContainerImage": reference if is_container else None,
        "DockerOverrideEntrypoint": job.read("docker_override_entrypoint", values.boolean) if command else None,
        "WantJobNetworking": job.read("docker_network_type", _network)
        if command and asks_network is None
        else asks_network,
    }


def _network(text: str) -> bool | None:
    return _NETWORKS.get(values.unquoted(text).lower())


def _refuse_unmet(job: Job) -> None:
    def refuse(name: str, fix: str) -> None:
        job.findings.refuse(job.place(name), f"{name} = {excerpt(job.text(name))} is not supported", fix)

    if job.text("docker_network_type") and job.read("docker_network_type", _network) is None:
        refuse("docker_network_type", "Write `none`, or `host` for the workstation's network.")
    if values.unquoted(job.text("docker_pull_policy")).lower() not in ("", "always"):
        refuse("docker_pull_policy", "Remove it: every submit looks for the image's newest version.")
    if values.unquoted(job.text("container_target_dir")).rstrip("/") not in ("", _SCRATCH_IN_AN_IMAGE):
        refuse("container_target_dir", f"The job starts in {_SCRATCH_IN_AN_IMAGE}: name its files from there.")
    if job.text("container_service_names"):
        refuse("container_service_names", "Nothing can connect to a job.")
    if job.read("transfer_container", values.boolean) is False:
        refuse("transfer_container", "Remove it: an image travels once to each workstation, and stays in its cache.")
