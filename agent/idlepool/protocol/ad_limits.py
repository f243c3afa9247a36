"""How large an ad may be. An ad is measured before it is parsed, since parsing is what takes the time."""

from typing import Any, NamedTuple

import msgspec

from idlepool.errors import UserError

_EXPRESSION_START = "/Expr("


class Bulk(NamedTuple):
    size: int = 0
    attributes: int = 0
    expression_characters: int = 0

    def plus(self, ad: dict[str, Any]) -> "Bulk":
        size = len(msgspec.json.encode(ad))
        return Bulk(self.size + size, self.attributes + len(ad), self.expression_characters + characters_to_parse(ad))

    def check(self, what: str, largest: "Bulk | None" = None) -> "Bulk":
        limits = largest or LARGEST_AD
        for has, most, unit in zip(self, limits, ("bytes", "attributes", "characters of expressions"), strict=True):
            if has > most:
                raise UserError(f"{what} has {has:,} {unit}, and the limit is {most:,}", fix="Make it shorter.")
        return self


LARGEST_AD = Bulk(size=4 << 20, attributes=5_000, expression_characters=100_000)


def is_expression(value: object) -> bool:
    """Of a value in an ad's JSON form. A list or a nested ad counts as one."""
    return value.startswith(_EXPRESSION_START) if isinstance(value, str) else isinstance(value, list | dict)


def characters_to_parse(ad: dict[str, Any]) -> int:
    return sum(len(str(value)) for value in ad.values() if is_expression(value))
