"""What each clause of a running agent's policy comes to just now, and the values that make it so."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from idlepool.classad import ClassAd, Expr, parse, tree
from idlepool.classad.analysis import references
from idlepool.classad.table import tree_of
from idlepool.text import printable
from idlepool.workstation.control.messages import PolicyView
from idlepool.workstation.slots import policy_names as names

_JOINTS = {"&&": "all of", "||": "any of"}


class Clause(Struct):
    expression: str
    value: object
    """A boolean, a number, or any other value as ClassAd text, such as `undefined` or `"Busy"`."""
    reads: dict[str, object]
    joined_by: str | None = None
    parts: tuple["Clause", ...] = ()


class Explanation(Struct):
    job: str | None
    """None for the machine with no job in view."""
    knobs: dict[str, Clause]


def explain(view: PolicyView, now: float) -> Explanation:
    machine = ClassAd.from_json(view.machine)
    job = None if view.job is None else ClassAd.from_json(view.job)

    def attribute(scope: str, name: str) -> object:
        if scope == "target" or (not scope and name not in machine and job is not None and name in job):
            return (job or ClassAd()).evaluate(name, machine, now=now)
        return int(now) if name.lower() == "currenttime" else machine.evaluate(name, job, now=now)

    def clause(whole: tree.Node) -> Clause:
        node = tree.unwrapped(whole)
        expression = Expr(node)
        reads = {
            f"{scope.upper()}.{name}" if scope else name: _plain(attribute(scope, name))
            for scope, name in sorted(references(expression))
        }
        result = Clause(str(expression), _plain(expression.evaluate(machine, job, now=now)), reads)
        if isinstance(node, tree.Chain) and node.operators[0] in _JOINTS:
            result.joined_by = node.operators[0]
            for part in map(clause, node.children):
                result.parts += part.parts if part.joined_by == result.joined_by else (part,)
        return result

    # IS_OWNER is only ever asked with no job in view.
    knobs = (knob for knob in (*names.KNOBS, *names.VARIANTS) if knob in machine and not (job and knob == "IS_OWNER"))
    title = None if job is None else f"{job.get('ClusterId')}.{job.get('ProcId')} of {job.get('Owner')}"
    of_group = {"GROUP_START": clause(_node(parse(view.group_condition)))} if view.group_condition else {}
    return Explanation(title, {knob: clause(_node(machine[knob])) for knob in knobs} | of_group)


def in_words(explanation: Explanation) -> Iterator[str]:
    yield f"For job {printable(explanation.job)}:" if explanation.job else "With no job in view:"
    for knob, clause in explanation.knobs.items():
        joint = f", from {_JOINTS[clause.joined_by]}:" if clause.joined_by else ""
        yield printable(f"  {knob} is {_shown(clause.value)}{joint}")
        if clause.parts or clause.reads:
            yield from map(printable, _lines(clause.parts or [clause], "    "))


def _lines(clauses: Sequence[Clause], indent: str) -> Iterator[str]:
    for clause in clauses:
        lead = f"{indent}{_shown(clause.value):<5}  "
        if clause.joined_by:
            yield f"{lead}{_JOINTS[clause.joined_by]}:"
            yield from _lines(clause.parts, indent + "  ")
        else:
            reads = ", ".join(f"{name} = {_shown(value)}" for name, value in clause.reads.items())
            yield lead + clause.expression + (f"   [{reads}]" if reads else "")


def _node(value: object) -> tree.Node:
    return value._tree if isinstance(value, Expr) else tree_of(value)


def _plain(value: object) -> object:
    return value if isinstance(value, int | float) else str(Expr(_node(value)))


def _shown(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 else f"{value:.0f}"
    return str(value).lower() if isinstance(value, bool) else str(value)
