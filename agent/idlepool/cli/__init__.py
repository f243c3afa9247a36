"""The command line. Each command's module is imported only when that command runs."""

import sys
from importlib import import_module

import click

from idlepool.errors import UserError

_MODULES = {
    "pool": ("demo", "up", "manager", "invite", "join", "revoke"),
    "machine": ("agent", "tray", "here", "pause", "resume"),
    "window": ("window", "leave"),
    "doctor": ("doctor",),
    "policy": ("policy",),
    "submit": ("submit",),
    "queries": ("q", "history", "status"),
    "jobs": ("rm", "hold", "release", "wait"),
}
_MODULE_OF = {command: module for module, commands in _MODULES.items() for command in commands}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        command: click.Command = getattr(import_module(f"idlepool.cli.{_MODULE_OF[cmd_name]}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _MODULE_OF and not ctx.resilient_parsing:
            from difflib import get_close_matches

            for meant in get_close_matches(args[0], _MODULE_OF, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {meant!r}?")
        return super().resolve_command(ctx, args)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="idlepool", prog_name="idlepool")
def _idlepool() -> None:
    """Run batch jobs on idle workstations."""


def main() -> None:
    try:
        _idlepool(prog_name="idlepool")
    except UserError as mistake:
        sys.exit(f"idlepool: {mistake}")
    except OSError as failure:
        sys.exit(f"idlepool: {UserError(failure.strerror or str(failure), file=failure.filename)}")
