"""Overflow to an HTCondor pool: the bodies of its routes, and the calls. They are all an administrator's."""

from typing import Annotated

from msgspec import Meta, Struct

from idlepool.protocol.https import ManagerConnection

MOST_FORWARDED = 5000


class Rule(Struct, frozen=True, rename="pascal"):
    collector: str
    """The remote pool's central manager, which knows where its schedds are: HOST or HOST:PORT."""
    schedd: str
    when: str
    """An expression that is true of a waiting job that is to be forwarded."""
    most: Annotated[int, Meta(ge=1, le=MOST_FORWARDED)]
    """Jobs that may be there at once."""


class TurnOff(Struct):
    abandon: bool = False
    """The jobs that are there go back to the queue, with no word that they have stopped."""


class Forwarded(Struct, rename="pascal"):
    user: str
    waiting: int = 0
    running: int = 0
    leaving: int = 0


class Standing(Struct, rename="pascal"):
    is_on: bool
    rule: Rule | None
    """Once overflow is off, it stays until nothing of this pool's is left there."""
    is_up: bool | None = None
    """None until the schedd has first been tried."""
    since: float | None = None
    """When the link came up, or went down."""
    trouble: str = ""
    """Why it is down."""
    warnings: list[str] = []
    jobs: list[Forwarded] = []


def standing(client: ManagerConnection) -> Standing:
    return client.call("overflow", None, Standing)


def turn_on(client: ManagerConnection, rule: Rule) -> Standing:
    return client.call("overflow/set", rule, Standing)


def turn_off(client: ManagerConnection, order: TurnOff) -> Standing:
    return client.call("overflow/off", order, Standing)
