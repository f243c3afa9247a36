"""Ads for scripts: -af, -long and -json as `idlepool` has them, and -format and -attributes besides."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import click

from idlepool.classad import ERROR, UNDEFINED, ClassAd
from idlepool.cli.ad_text import Form, expression, form_options, literal
from idlepool.protocol.channel import AdJson
from idlepool.text import printable

_Command = TypeVar("_Command", bound=Callable[..., object])
_FORMAT = re.compile(
    r"((?:[^%]|%%)*)(?:(%[-+ #0]{0,5}\d{0,3}(?:\.\d{0,3})?)(?:ll|l|h)?([diouxXeEfgGsvV]))?((?:[^%]|%%)*)"
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}


def script_form_options(command: _Command) -> _Command:
    """The command gets them as the keywords of `ScriptForm`."""
    for option in (
        click.option("--attributes", default="", metavar="A,B", help="With -long or -json, only these."),
        click.option("--format", "formats", nargs=2, multiple=True, metavar="FORMAT ATTR", help="As printf does."),
    ):
        command = option(command)
    return form_options(command)


@dataclass(frozen=True)
class ScriptForm(Form):
    formats: Sequence[tuple[str, str]]
    attributes: str

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.formats and not super().is_for_people:
            raise click.UsageError("-format does not go with -af, -long or -json.")
        if self.attributes and (self.style is not None or not (self.long or self.as_json)):
            raise click.UsageError("-attributes goes with -long or -json.")
        for form, column in self.formats:
            expression(column, "the column")
            if not _FORMAT.fullmatch(form):
                raise click.UsageError(f"{form!r} is not a format with at most one %d, %f, %s, %v or the like.")

    @property
    def is_for_people(self) -> bool:
        return super().is_for_people and not self.formats

    def reads(self) -> list[str]:
        """Empty if it may read any attribute."""
        names = self._named()
        names += ["Arguments"] * self._names_args()
        return names if all(map(str.isidentifier, names)) else []

    def print(self, ads: list[AdJson], id_of: Callable[[AdJson], str]) -> None:
        if self._names_args():
            ads = [{"Args": ad["Arguments"], **ad} if "Arguments" in ad else ad for ad in ads]
        if self.formats:
            columns = [(form, expression(column, "the column")) for form, column in self.formats]
            cells = (
                _formatted(form, each.evaluate(ad)) for ad in map(ClassAd.from_json, ads) for form, each in columns
            )
            click.echo("".join(cells), nl=False)
        elif not ads and self.as_json:
            return  # Not even an empty list, as in HTCondor.
        elif not ads and "h" in (self.style or ""):
            click.echo(" ".join(["ID"] * ("j" in (self.style or "")) + list(map(printable, self.columns))))
        elif chosen := set(map(str.lower, self._chosen())):
            super().print([{name: value for name, value in ad.items() if name.lower() in chosen} for ad in ads], id_of)
        else:
            super().print(ads, id_of)

    def _named(self) -> list[str]:
        return [*self.columns, *(column for _, column in self.formats), *self._chosen()]

    def _names_args(self) -> bool:
        """HTCondor keeps arguments there if they are written without quotes, as most are."""
        return "args" in map(str.lower, self._named())

    def _chosen(self) -> list[str]:
        return re.findall(r"[^\s,]+", self.attributes)


def _formatted(form: str, value: object) -> str:
    """Nothing at all for a value that the conversion cannot show, as in HTCondor."""
    parts = _FORMAT.fullmatch(re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[0]), form))
    assert parts
    before, flags, letter, after = parts.groups("")
    if letter not in ("", "v", "V") and (value is UNDEFINED or value is ERROR):
        return ""
    if letter in ("s", "v", "V"):
        cell = f"{flags}s" % printable(value if isinstance(value, str) and letter != "V" else literal(value))
    elif not letter:
        cell = ""
    elif isinstance(value, int | float) and math.isfinite(value):
        cell = f"{flags}{letter}" % (value if letter in "eEfgG" else int(value))
    else:
        return ""
    return before.replace("%%", "%") + cell + after.replace("%%", "%")
