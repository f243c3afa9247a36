"""How large an ad may be. An ad is measured before it is parsed, since parsing is what takes the time."""

from typing import Any, NamedTuple

import msgspec

from idlepool.errors import UserError

MAX_AD_BYTES = 4 << 20
MAX_ATTRIBUTES = 5_000
MAX_EXPRESSION_CHARACTERS = 100_000
EXPRESSION_START = "/Expr("


class Bulk(NamedTuple):
    size: int = 0
    attributes: int = 0
    expression_characters: int = 0

    def plus(self, ad: dict[str, Any]) -> "Bulk":
        size = len(msgspec.json.encode(ad))
        return Bulk(self.size + size, self.attributes + len(ad), self.expression_characters + characters_to_parse(ad))

    def check(self, what: str) -> "Bulk":
        limits = (MAX_AD_BYTES, MAX_ATTRIBUTES, MAX_EXPRESSION_CHARACTERS)
        for has, most, unit in zip(self, limits, ("bytes", "attributes", "characters of expressions"), strict=True):
            if has > most:
                raise UserError(f"{what} has {has:,} {unit}, and the limit is {most:,}", fix="Make it shorter.")
        return self


def is_expression(value: object) -> bool:
    """Of a value in an ad's JSON form. A list or a nested ad counts as one."""
    return value.startswith(EXPRESSION_START) if isinstance(value, str) else isinstance(value, list | dict)


def characters_to_parse(ad: dict[str, Any]) -> int:
    return sum(len(str(value)) for value in ad.values() if is_expression(value))
