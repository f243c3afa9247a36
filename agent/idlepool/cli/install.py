"""Commands that make idlepool start by itself, and undo that."""

import click

from idlepool.app.install import installing
from idlepool.app.install.plan import Plan

_manager_option = click.option("--manager", is_flag=True, help="The pool's manager, in place of the agent.")
_system_option = click.option("--system", is_flag=True, help="For the whole machine. Needs an administrator.")


@click.command()
@_manager_option
@_system_option
@click.option("--invite", envvar="IDLEPOOL_INVITE", show_envvar=True, help="Join the pool that this is to.")
@click.option("--preset", help="The owner's policy: desktop, laptop, nights-and-weekends, lab, dedicated or htcondor.")
@click.option("--at-first-boot", is_flag=True, help="For an image: start nothing now, and let each clone join itself.")
def install(manager: bool, system: bool, invite: str | None, preset: str | None, at_first_boot: bool) -> None:
    """Start the agent now and at each login or boot. Asks nothing, and is safe to repeat."""
    from idlepool.protocol.invite import Invite
    from idlepool.relaunch import own_command
    from idlepool.workstation.slots.policy_shipped import preset_file

    if manager and (invite or preset):
        raise click.UsageError("A manager takes no invite and no preset. Install the agent apart from it.")
    plan = Plan(
        role="manager" if manager else "agent",
        scope="system" if system else "user",
        invite=str(Invite.parse(invite)) if invite else None,
        preset=preset_file(preset).stem if preset else None,
        start_now=not at_first_boot,
        program=own_command(),
    )
    click.echo("\n".join((f"Installed the {plan.role}.", *installing.install(plan))))


@click.command()
@_manager_option
@_system_option
@click.option("--purge", is_flag=True, help="Also leave the pool, and remove this machine's identity and policy.")
@click.option("--delete-queue", is_flag=True, help="With --manager --purge: delete the pool, its jobs and results.")
def uninstall(manager: bool, system: bool, purge: bool, delete_queue: bool) -> None:
    """Send running jobs elsewhere, stop the agent, and keep it from starting again."""
    if delete_queue and not (manager and purge):
        raise click.UsageError("--delete-queue goes with --manager --purge.")
    role = "manager" if manager else "agent"
    notes = installing.uninstall(role, "system" if system else "user", delete_queue if manager else purge)
    if notes and manager and purge and not delete_queue:
        notes.append("To delete them too, add --delete-queue.")
    click.echo("\n".join((f"The {role} is not installed for {'the system' if system else 'you'} any more.", *notes)))
