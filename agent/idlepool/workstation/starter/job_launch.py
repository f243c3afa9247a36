"""What the sandbox is asked to start for a job."""

from dataclasses import replace
from typing import TYPE_CHECKING

from idlepool.protocol.checkpoints import IMAGE_NAME
from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox.interface import Launch
from idlepool.workstation.startd.instructions import Stage
from idlepool.workstation.starter.command import command_for, environment_for
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.workspace import Workspace

if TYPE_CHECKING:
    from idlepool.workstation.software.provision import Provision

DISK_UNASKED_KIB = 128 << 10


def disk_kib_for(order: Stage, spec: JobSpec) -> int:
    claim = order.offer.claim
    for_image = claim.memory_mib << 10 if spec.checkpointing.is_standard else 0
    return (claim.disk_kib or DISK_UNASKED_KIB) + for_image


def launch_for(order: Stage, spec: JobSpec, workspace: Workspace, software: "Provision | None") -> Launch:
    """May wait for the disk. Raises ValueError for a job that could start nowhere."""
    if spec.shared_folder and order.grants.lacks(Grants(writable=(spec.shared_folder,))):
        raise ValueError(f"it is to run in {spec.shared_folder}, which is not among its writable_folders")
    offer = order.offer
    for_checkpoints = {"IDLEPOOL_IMAGE": IMAGE_NAME} if spec.checkpointing.is_standard else {}
    launch = Launch(
        scratch=workspace.scratch,
        argv=spec.argv,
        environment=environment_for(spec) | for_checkpoints,
        stdin=workspace.stdin if offer.inputs.stdin else None,
        stdout=workspace.stdout,
        stderr=workspace.stdout if spec.merges_streams else workspace.stderr,
        cpus=offer.claim.cpus,
        memory_mib=offer.claim.memory_mib,
        disk_kib=disk_kib_for(order, spec),
        processes=order.max_processes,
        grants=order.grants,
        folder=spec.shared_folder,
    )
    return software.apply_to(launch, spec) if software else replace(launch, argv=command_for(spec, workspace.scratch))
