"""Reading a command line as one of HTCondor's commands would."""

from collections.abc import Mapping
from typing import Any

import click

from idlepool.cli.flags import CondorCommand

_OF_ANOTHER_POOL = ("name", "pool", "addr", "remote", "schedd", "direct")
_LACKED_BY_ALL = ("debug", "name", "pool")


class Tool(CondorCommand):
    """`lacks` names HTCondor's options that it has not, so that no abbreviation of one is taken for another.

    `habits` gives the option that HTCondor takes an unclear abbreviation for.
    """

    def __init__(self, *args: Any, lacks: str = "", habits: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lacks = (*_LACKED_BY_ALL, *lacks.split())
        self._habits = {"h": "help", **(habits or {})}

    def option_for(self, ctx: click.Context, flag: str) -> click.Option:
        typed = flag.lstrip("-").lower()
        typed = self._habits.get(typed, typed)
        is_in_full = any(f"--{typed}" in option.opts for option in self.get_params(ctx))
        if not is_in_full and (lacking := next((name for name in self._lacks if name.startswith(typed)), "")):
            subject = flag if lacking == typed else f"{flag} may stand for -{lacking}, which"
            why = " There is one pool and one queue, which this home has joined." * (lacking in _OF_ANOTHER_POOL)
            ctx.fail(f"{subject} is not supported by idlepool.{why}")
        return super().option_for(ctx, f"-{typed}")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = (each for each in self.get_params(ctx) if isinstance(each, click.Option))
        records = filter(None, (option.get_help_record(ctx) for option in options))
        with formatter.section("Options"):
            formatter.write_dl([(names.replace("--", "-"), text) for names, text in records])
