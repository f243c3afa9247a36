"""The command line. Each command's module is imported only when that command runs."""

import io
import os
import sys
from importlib import import_module

import click

from idlepool.errors import UserError
from idlepool.garbage import loading_for_good, skip_last_collection
from idlepool.relaunch import RUN_MODULE, is_bundled
from idlepool.text import printable

_MODULES = {
    "pool": ("demo", "up", "manager", "invite", "join", "revoke", "forget", "recover"),
    "groups": ("group",),
    "backup": ("backup", "restore"),
    "access": ("members", "access", "audit"),
    "machine": ("agent", "tray", "here", "pause", "resume"),
    "window": ("window", "leave"),
    "install": ("install", "uninstall"),
    "doctor": ("doctor",),
    "policy": ("policy",),
    "submit": ("submit",),
    "dag": ("dag",),
    "compile": ("compile",),
    "queries": ("q", "history"),
    "status": ("status",),
    "jobs": ("rm", "hold", "release", "vacate", "prio", "qedit"),
    "wait": ("wait",),
    "fairness": ("why", "userprio", "drain"),
    "quota": ("quota",),
    "overflow": ("overflow",),
    "usage": ("usage", "scraper"),
    "tail": ("tail",),
    "dashboard": ("dashboard",),
    "run": ("run",),
    "shims": ("shims",),
    "snakemake": ("snakemake",),
    "completion": ("completion",),
}
_MODULE_OF = {command: module for module, commands in _MODULES.items() for command in commands}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        with loading_for_good():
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
    skip_last_collection()
    if sys.platform == "win32":
        mend_streams()
    if is_bundled() and sys.argv[1:] and sys.argv[1].startswith("-"):
        _stand_in_for_python()
    try:
        # On Windows click would expand the *, ~ and %NAME% in a ClassAd expression.
        _idlepool(prog_name="idlepool", windows_expand_args=False)
    except UserError as mistake:
        _give_up(mistake)
    except OSError as failure:
        _give_up(UserError(failure.strerror or str(failure), file=failure.filename))


def _give_up(mistake: UserError) -> None:
    if sys.__stderr__ is None:
        import logging

        logging.getLogger("idlepool").error("Stopping: %s", mistake)
    sys.exit("\n".join(map(printable, f"idlepool: {mistake}".split("\n"))))


def mend_streams() -> None:
    """Windows gives a pipe a code page that lacks most letters, and a windowless program no streams at all."""
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:
            setattr(sys, name, open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _stand_in_for_python() -> None:
    import multiprocessing
    import runpy

    multiprocessing.freeze_support()
    match sys.argv[1:]:
        case [flag, module, *arguments] if flag == RUN_MODULE and module.startswith("idlepool."):
            sys.argv[1:] = arguments
            runpy.run_module(module, run_name="__main__", alter_sys=True)
            sys.exit()
