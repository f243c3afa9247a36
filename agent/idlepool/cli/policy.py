"""`idlepool policy`: the owner's file."""

import json
from pathlib import Path

import click

from idlepool import clock
from idlepool.cli.group_text import group_lines
from idlepool.cli.output import json_option, print_json
from idlepool.errors import UserError
from idlepool.text import printable
from idlepool.workstation.control.client import ControlClient
from idlepool.workstation.control.finding import agents_home
from idlepool.workstation.control.messages import GetViews
from idlepool.workstation.slots import policy_editing, policy_explanation, policy_presets, policy_report
from idlepool.workstation.slots.policy import Policy
from idlepool.workstation.slots.policy_file import load_policy, owners_file

_PATH = click.Path(path_type=Path)


@click.group()
def policy() -> None:
    """Decide when jobs may use this machine."""


@policy.command()
@click.argument("file", type=_PATH, required=False)
@json_option
def check(file: Path | None, as_json: bool) -> None:
    """Look for mistakes in FILE, or in this machine's policy, and show what it comes to."""
    path = file or owners_file(agents_home())
    loaded = _load(path)
    if as_json:
        click.echo(json.dumps(policy_report.summary(loaded), indent=2))
        return
    click.echo("The policy is valid." if path else "There is no policy file, so the shipped desktop policy applies.")
    _print_table(policy_report.settings(loaded))


@policy.command()
@json_option
def explain(as_json: bool) -> None:
    """Show each clause of the running agent's policy with its present value."""
    status = ControlClient(agents_home().control_socket).ask(GetViews())
    now = clock.now().wall
    explanations = [policy_explanation.explain(view, now) for view in status.views]
    problems = [problem.sentence for problem in status.problems if problem.blocking or problem.code == "policy"]
    if as_json:
        print_json({"reason": status.reason, "problems": problems, "group": status.group, "views": explanations})
        return
    click.echo("\n".join(map(printable, (status.reason, *problems))))
    if lines := group_lines(status.group):
        click.echo("\n".join(map(printable, ("", f"This machine is in the group {lines[0]}", *lines[1:]))))
    for explanation in explanations:
        click.echo("\n".join(("", *policy_explanation.in_words(explanation))))


@policy.command("eval")
@click.argument("file", type=_PATH)
@click.option("--machine", type=_PATH, required=True, metavar="AD.json", help="The machine's attributes.")
@click.option("--job", type=_PATH, metavar="AD.json", help="The job's attributes.")
@click.option("--now", type=click.IntRange(0, 2**40), metavar="EPOCH", help="The time, in seconds since 1970.")
@json_option
def evaluate(file: Path, machine: Path, job: Path | None, now: int | None, as_json: bool) -> None:
    """Show what FILE would say about a machine and a job."""
    values = policy_report.what_if(_load(file), machine, job, clock.now().wall if now is None else now)
    if as_json:
        click.echo(json.dumps(values, indent=2))
    else:
        _print_table(values)


@policy.command()
def edit() -> None:
    """Open this machine's policy in your editor, then check it."""
    path = agents_home().policy_file
    policy_presets.create_if_absent(path)
    try:
        click.edit(filename=str(path))
    except click.ClickException as failure:
        fix = "Set EDITOR to your editor's command, or open the file yourself."
        raise UserError(failure.message, file=path, fix=fix) from None
    _load(path)
    click.echo(f"{path} is valid.")


@policy.command()
@click.argument("preset")
@click.option("--fresh", is_flag=True, help="Drop your own lines too. The old file is kept as a backup.")
def use(preset: str, fresh: bool) -> None:
    """Choose a PRESET: desktop, laptop, nights-and-weekends, lab, dedicated or htcondor. Keeps your own lines."""
    path, summary = agents_home().policy_file, policy_presets.preset_summary(preset)
    if fresh and (backup := policy_presets.set_aside(path)):
        click.echo(f"Your earlier file is kept as {backup}.")
    try:
        notes = policy_presets.use_preset(preset, path)
    except UserError as mistake:
        if mistake.line is not None:
            mistake.fix = f"{mistake.fix} To start again from the preset alone, add --fresh.".lstrip()
        raise
    click.echo("\n".join((f"{path} now uses the {preset} preset. {summary}", *notes)))


@policy.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("value", nargs=-1)
def set_setting(name: str, value: tuple[str, ...]) -> None:
    """Change one plain setting, as in `set MaxJobMemory 4GB`. A VALUE of "" lifts a cap."""
    name, equals, joined = name.partition("=")
    if not (value or equals):
        raise click.UsageError("Give a NAME and its VALUE.")
    value = (joined, *value) if joined else value[value[:1] == ("=",) :]
    path, name = agents_home().policy_file, policy_editing.setting_named(name)
    notes = policy_editing.change_settings(path, {name: " ".join(value)})
    click.echo("\n".join((f"{name} = {policy_editing.plain_settings(path)[name]}", *notes)))


def _load(path: Path | None) -> Policy:
    loaded = load_policy(path)
    for warning in loaded.warnings:
        click.echo(f"idlepool: warning: {warning}", err=True)
    return loaded


def _print_table(values: dict[str, object]) -> None:
    width = max(map(len, values))
    for name, value in values.items():
        click.echo(f"{name:{width}} = {value}".rstrip())
