"""The owner's policy as a value: its expressions, and what they say about a machine and a job."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from idlepool.classad import UNDEFINED, ClassAd, Expr, parse
from idlepool.formats.policy_amounts import is_quantity
from idlepool.workstation.sandbox.interface import Level
from idlepool.workstation.slots.policy_names import VANILLA_SUFFIX, VANILLA_UNIVERSE
from idlepool.workstation.slots.settings import Settings

_TRUE_WHEN_BROKEN = frozenset({"SUSPEND", "VACATE", "PREEMPT", "KILL", "IS_OWNER", "CPUBUSY"})
_FOR_VANILLA_JOB = f"TARGET.JobUniverse =?= {VANILLA_UNIVERSE}"


@dataclass(frozen=True)
class Policy:
    attributes: ClassAd
    """Every knob and advertised attribute. The machine ad has this as its parent, so that knobs can name each other."""
    expressions: Mapping[str, Expr]
    """The same by their usual spelling, and as expressions even where they are constants."""
    advertised: tuple[str, ...] = ()
    """The names in STARTD_ATTRS."""
    dedicated: bool = False
    """START, SUSPEND and VACATE read no presence attribute, so the machine needs no sensor."""
    minimum_sandbox: Level = Level.FULL
    """The least sandbox in which other people's jobs may run."""
    tripwire: bool = True
    watch_terminals: bool = True
    settings: Settings = field(default_factory=Settings)
    numbers: Mapping[str, float] = field(default_factory=dict)
    """Those of the plain numbers, such as StartIdleTime, that the expressions are built from."""
    options: Mapping[str, str] = field(default_factory=dict)
    """The other plain settings, as the owner wrote them."""
    sources: tuple[Path, ...] = ()
    """The owner's file and its includes, also those of `include ifexist` that are absent."""
    warnings: tuple[str, ...] = ()
    group_condition: Expr | None = None
    """What the machine's group asks before a job starts. Like the two that follow, it is hidden from the knobs."""
    start_in_group: Expr | None = None
    """The owner's START, and that."""
    group_hours: Expr | None = None

    def start_expression(self) -> Expr:
        """START for any job, as one expression."""
        if self.start_in_group is not None:
            return self.start_in_group
        start, vanilla = self.expressions["START"], self.expressions.get("START" + VANILLA_SUFFIX)
        return start if vanilla is None else parse(f"{_FOR_VANILLA_JOB} ? ({vanilla}) : ({start})")

    def in_groups_hours(self, machine: ClassAd, now: float) -> bool:
        return self.group_hours is not None and self.group_hours.evaluate(machine, now=now) is True

    def refuser(self, machine: ClassAd, job: ClassAd, now: float) -> str:
        """Of a job that may not start."""
        by_group = self.group_condition is not None and self.group_condition.evaluate(machine, job, now=now) is not True
        return "group" if by_group else "owner"

    def value(self, knob: str, machine: ClassAd, job: ClassAd | None, now: float) -> object:
        """The knob's ClassAd value; for a vanilla job, that of its _VANILLA variant if there is one."""
        if knob.upper() == "IS_OWNER":
            job = None  # It is a question about the machine, whichever job is in view.
        variant = knob + VANILLA_SUFFIX
        if variant in self.attributes and parse(_FOR_VANILLA_JOB).evaluate(machine, job, now=now) is True:
            knob = variant
        definition = self.attributes[knob]
        return definition.evaluate(machine, job, now=now) if isinstance(definition, Expr) else definition

    def holds(self, knob: str, machine: ClassAd, job: ClassAd | None, now: float) -> bool:
        """Undefined is false. An error, or a value such as a string, gives the answer that favours the owner."""
        value = self.value(knob, machine, job, now)
        if value is UNDEFINED:
            return False
        if isinstance(value, int | float) and not math.isnan(value):
            return bool(value)
        if knob.upper() == "WANT_SUSPEND":
            # True would hide VACATE from a running job, and false would hide SUSPEND. This hides neither.
            return self.holds("SUSPEND", machine, job, now)
        return knob.upper() in _TRUE_WHEN_BROKEN

    def seconds(self, knob: str, machine: ClassAd, job: ClassAd | None, now: float) -> float:
        """Time that the owner grants a job, so anything but a positive number grants none."""
        value = self.value(knob, machine, job, now)
        return float(value) if is_quantity(value) else 0.0
