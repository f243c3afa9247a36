"""Ads for programs and for a close look: -json, -long and -af."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import click

from idlepool.classad import ClassAd, ClassAdSyntaxError, Expr, parse
from idlepool.cli.output import json_option, print_json, print_lines, table
from idlepool.errors import UserError
from idlepool.protocol.channel import AdJson
from idlepool.text import printable

_Command = TypeVar("_Command", bound=Callable[..., object])
_STYLES = "jhrVlt,ng"


def expression(text: str, what: str) -> Expr:
    try:
        return parse(text)
    except ClassAdSyntaxError as fault:
        raise UserError(f"{what} {text!r} is not a ClassAd expression: {fault}") from None


def all_of(constraints: Sequence[str]) -> str:
    """One expression that is true where each of them is. Empty for none."""
    return " && ".join(f"({expression(text, 'the constraint')})" for text in constraints)


constraint_option = click.option(
    "--constraint", "constraints", multiple=True, metavar="EXPR", help="Only where this ClassAd expression is true."
)


def form_options(command: _Command) -> _Command:
    """The command gets them as the keywords of `Form`."""
    autoformat = (
        "Print these attributes or expressions. After -af: put j for ids, h for headings, r for no evaluation,"
        " V for quoted text, l for labels, t for tabs, a comma for commas, n for a line each, g for a gap between ads."
    )
    for option in (
        json_option,
        click.option("--af-style", "style", hidden=True),
        click.option("--af", "--autoformat", "columns", multiple=True, metavar="ATTR...", help=autoformat),
        click.option("--long", is_flag=True, help="Print every attribute."),
    ):
        command = option(command)
    return command


@dataclass(frozen=True)
class Form:
    as_json: bool
    long: bool
    columns: Sequence[str]
    style: str | None

    def __post_init__(self) -> None:
        if self.long and self.style is not None:
            raise click.UsageError("Give -long or -af, not both.")
        if unknown := set(self.style or "") - set(_STYLES):
            raise click.UsageError(f"-af has no form {min(unknown)!r}. There are {' '.join(_STYLES)}")
        for column in self.columns:
            expression(column, "the column")

    @property
    def is_for_people(self) -> bool:
        return not self.as_json and not self.long and self.style is None

    def print(self, ads: list[AdJson], id_of: Callable[[AdJson], str]) -> None:
        if self.as_json:
            print_json(ads if self.style is None else [self._projected(ad, id_of(ad)) for ad in ads])
        else:
            print_lines(self.lines(ads, id_of))

    def lines(self, ads: list[AdJson], id_of: Callable[[AdJson], str]) -> list[str]:
        if self.long:
            return [line for ad in ads for line in (*_definitions(ClassAd.from_json(ad)), "")]
        style = self.style or ""
        headings = [*(["ID"] if "j" in style else []), *map(printable, self.columns)]
        rows = [[*([printable(id_of(ad))] if "j" in style else []), *self._cells(ad, style)] for ad in ads]
        if "l" in style:
            rows = [[f"{heading} = {cell}" for heading, cell in zip(headings, row, strict=True)] for row in rows]
        if "h" in style and not set(style) & set("t,ng"):
            return table(headings, rows)
        separator = "," * ("," in style) + ("\n" if "n" in style else "\t" if "t" in style else " ")
        gap = "\n" * ("g" in style)
        return [gap + separator.join(row) for row in ([headings, *rows] if "h" in style else rows)]

    def _values(self, json: AdJson) -> list[Any]:
        ad = ClassAd.from_json(json)
        if "r" in (self.style or ""):
            return [ad.get(column, parse("undefined" if column.isidentifier() else column)) for column in self.columns]
        return [parse(column).evaluate(ad) for column in self.columns]

    def _cells(self, ad: AdJson, style: str) -> list[str]:
        quoted = "r" in style or "V" in style
        return [printable(v if isinstance(v, str) and not quoted else literal(v)) for v in self._values(ad)]

    def _projected(self, ad: AdJson, name: str) -> AdJson:
        values = ClassAd(dict(zip(self.columns, self._values(ad), strict=True))).to_json()
        return {"ID": name, **values} if "j" in (self.style or "") else values


def literal(value: object) -> str:
    return str(ClassAd({"v": value})).removeprefix("[v = ").removesuffix("]")


def _definitions(ad: ClassAd) -> list[str]:
    return [printable(f"{name} = {literal(ad[name])}") for name in sorted(ad, key=str.lower)]
