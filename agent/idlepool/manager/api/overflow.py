"""Routes that show and set overflow to an HTCondor pool."""

import re

from idlepool import clock
from idlepool.classad import ClassAd, ClassAdSyntaxError, parse
from idlepool.classad.analysis import FUNCTION_NAMES, functions_called
from idlepool.errors import UserError
from idlepool.manager.api.routing import Call, Route
from idlepool.manager.overflow import words
from idlepool.manager.overflow.envoy_process import lack_of_bindings
from idlepool.manager.overflow.events import OverflowEvent, TurnedOff, TurnedOn
from idlepool.protocol.api import Role
from idlepool.protocol.overflow import Rule, Standing, TurnOff
from idlepool.text import count_of

_COLLECTOR = re.compile(r"(?:\w[\w.-]{0,252}|\[[0-9A-Fa-f:.]{2,45}\])(?::(?P<port>[0-9]{1,5}))?", re.ASCII)
_SCHEDD = re.compile(r"\w[\w.@-]{0,199}", re.ASCII)
_LONGEST_EXPRESSION = 2000


def check(rule: Rule) -> None:
    if not (collector := _COLLECTOR.fullmatch(rule.collector)) or not 0 < int(collector["port"] or 1) < 1 << 16:
        raise UserError(f"{rule.collector[:80]!r} is not a collector's address", fix="Write HOST or HOST:PORT.")
    if not _SCHEDD.fullmatch(rule.schedd):
        raise UserError(f"{rule.schedd[:80]!r} is not a schedd's name", fix="`condor_status -schedd` lists them.")
    if len(rule.when) > _LONGEST_EXPRESSION:
        raise UserError(f"the expression has {len(rule.when):,} characters, and the limit is {_LONGEST_EXPRESSION:,}")
    try:
        when = parse(rule.when)
    except ClassAdSyntaxError as fault:
        raise UserError(f"the expression cannot be read: {fault}") from None
    known = set(map(str.lower, FUNCTION_NAMES))
    if unknown := sorted(name for name in functions_called(when) if name.lower() not in known):
        raise UserError(f"the expression calls {unknown[0]}(), and there is no such function")
    if isinstance(when.evaluate(ClassAd()), str):
        raise UserError("the expression is text, which is never true", fix="Leave out the quotes around it.")


def _standing(call: Call, after: OverflowEvent | None = None) -> Standing:
    if after:
        call.pool.hub.handle(after)
        call.pool.hub.commit()
    return words.standing(call.pool.hub.core.overflow, clock.now())


async def _show(call: Call) -> Standing:
    await call.body(type(None))
    return _standing(call)


async def _set(call: Call) -> Standing:
    check(rule := await call.body(Rule))
    if lack := lack_of_bindings():
        raise UserError(lack)
    overflow = call.pool.hub.core.overflow
    if overflow.setting and overflow.setting.rule.schedd != rule.schedd and (there := len(overflow.queue.forwarded)):
        raise UserError(
            f"{overflow.setting.rule.schedd} still has {count_of(there, 'job')} of this pool's",
            fix="Run `idlepool overflow off` and wait for them, or add --abandon.",
        )
    standing = _standing(call, TurnedOn(rule))
    call.record("overflow", f"to {rule.schedd} of {rule.collector}, at most {rule.most} jobs, when {rule.when}")
    return standing


async def _turn_off(call: Call) -> Standing:
    order = await call.body(TurnOff)
    there = count_of(len(call.pool.hub.core.queue.forwarded), "job")
    standing = _standing(call, TurnedOff(order.abandon))
    call.record("overflow", f"off, abandoning {there}" if order.abandon else "off")
    return standing


ROUTES = (
    Route("/v1/overflow", (Role.ADMIN,), _show),
    Route("/v1/overflow/set", (Role.ADMIN,), _set),
    Route("/v1/overflow/off", (Role.ADMIN,), _turn_off),
)
