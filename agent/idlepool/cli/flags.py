"""HTCondor's way of spelling options: one dash, and any clear abbreviation."""

import re
from collections import deque
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_SETTLED_BY_HABIT = {"h": "help", "l": "long", "a": "all", "r": "run", "s": "server", "cl": "claimed"}
_MEANS_ANOTHER_IN_HTCONDOR = ("n",)  # -name
_ANSWERED_BY_WHY = ("analyze", "analyse", "better", "better-analyze", "better-analyse")
_AUTOFORMAT = "af"


def _is_flag(word: str) -> bool:
    return bool(re.match(r"--?[^\W\d]", word))


class CondorCommand(click.Command):
    """Its options are declared with two dashes, and read as `--nobatch`, `-nobatch` or `-nob`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            args = self._respelled(ctx, args)
        except click.UsageError:
            if not ctx.resilient_parsing:
                raise
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        if not incomplete.startswith("-") or incomplete.startswith("--"):
            return super().shell_complete(ctx, incomplete)
        offers = super().shell_complete(ctx, f"-{incomplete}")
        for offer in offers:
            offer.value = offer.value[1:]
        return offers

    def _respelled(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The options in full, then everything else, so that a negative number is never taken for an option."""
        rest, options, others = deque(args), [], []
        while rest and (word := rest.popleft()) != "--":
            if not _is_flag(word):
                others.append(word)
                continue
            spelled, equals, value = word.partition("=")
            flag, colon, style = spelled.partition(":")
            option = self.option_for(ctx, flag)
            name = next(name for name in option.opts if name.startswith("--"))
            if name == f"--{_AUTOFORMAT}":
                columns = [value] if equals else []
                while rest and not _is_flag(rest[0]):
                    columns.append(rest.popleft())
                if not columns and "j" not in style:
                    ctx.fail(f"{flag} needs the attributes to print, as in `{flag} Name` or `{flag} Owner`.")
                options += [f"{name}-style={style}", *(f"{name}={column}" for column in columns)]
            elif colon:
                ctx.fail(f"{flag} takes nothing after a colon.")
            elif equals or option.is_flag:
                options.append(f"{name}{equals}{value}")
            elif len(rest) >= option.nargs:
                options += [f"{name}={rest.popleft()}", *(rest.popleft() for _ in range(option.nargs - 1))]
            else:
                ctx.fail(f"{flag} needs {'a value' if option.nargs == 1 else option.metavar}.")
        return [*options, "--", *others, *rest]

    def option_for(self, ctx: click.Context, flag: str) -> click.Option:
        options = {
            name[2:]: option
            for option in self.get_params(ctx)
            if isinstance(option, click.Option) and not option.hidden
            for name in option.opts
            if name.startswith("--")
        }
        typed = flag.lstrip("-").lower()
        if option := options.get(typed) or options.get(_SETTLED_BY_HABIT.get(typed, "")):
            return option
        begun = [name for name in options if name.startswith(typed) and typed not in _MEANS_ANOTHER_IN_HTCONDOR]
        if len({options[name] for name in begun}) == 1:
            return options[begun[0]]
        if begun:
            ctx.fail(f"{flag} could be {' or '.join(f'-{name}' for name in begun)}.")
        raise click.UsageError(f"No such option {flag!r}. {_advice(typed, list(options))}", ctx)


def _advice(typed: str, names: list[str]) -> str:
    from difflib import get_close_matches

    if typed in _ANSWERED_BY_WHY:
        return "`idlepool why JOB` gives the analysis."
    near = get_close_matches(typed, names, 1)
    return f"Did you mean -{near[0]}?" if near else f"There are {', '.join(f'-{name}' for name in names)}."
