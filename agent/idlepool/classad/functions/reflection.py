"""Functions that work on expressions rather than on their values."""

from typing import Any

from idlepool.classad import tree
from idlepool.classad.expr import parse
from idlepool.classad.functions.patterns import any_matches, compile_pattern
from idlepool.classad.functions.registry import WrongArgument, built_in
from idlepool.classad.functions.strings import as_text, source_text
from idlepool.classad.names import names_in
from idlepool.classad.scope import Members, Scope, code_of
from idlepool.classad.tree import Node
from idlepool.classad.values import ERROR, UNDEFINED, is_true

_STEPS_PER_PARSED_CHARACTER = 12

# The compiler makes a conditional of the call with three arguments, so only the others arrive here.
built_in("ifThenElse")(lambda scope, *arguments: ERROR)
built_in("debug")(lambda scope, value: value)


@built_in("eval")
def _eval(scope: Scope, value: Any) -> Any:
    text = as_text(scope, value)
    scope.run.spend(len(text) * _STEPS_PER_PARSED_CHARACTER)
    return scope.value(parse(text)._tree, ("eval", text))


def _definition_named(scope: Scope, reference: tree.Reference) -> Any:
    """The definition in the ad that the reference names, or None. A bare name does not fall through to TARGET."""
    ad = scope.facing() if reference.side == "target" else scope
    found = ad and ad.holder(reference.key)
    return found and found[1]


@built_in("unparse", takes_trees=True)
def _unparse(scope: Scope, reference: Node) -> Any:
    if not isinstance(reference, tree.Reference):
        return ERROR
    definition = _definition_named(scope, reference)
    return "" if definition is None else source_text(scope, definition)


@built_in("unresolved", takes_trees=True)
def _unresolved(scope: Scope, reference: Node, pattern: Node | None = None) -> Any:
    if not isinstance(reference, tree.Reference):
        return ERROR
    definition = _definition_named(scope, reference)
    if definition is None:
        return UNDEFINED
    missing: dict[str, str] = {}
    pending, followed = [definition], {reference.key}
    while pending:
        if not isinstance(node := pending.pop(), Node):
            continue
        scope.run.spend(4 * node.terms)
        for side, name in sorted(names_in(node)):
            found = None if side == "target" else scope.holder(name.lower())
            if found is None:
                missing.setdefault(name.lower(), name)
            elif name.lower() not in followed:
                followed.add(name.lower())
                pending.append(found[1])
    names = [missing[key] for key in sorted(missing)]
    if pattern is None:
        return ",".join(names)
    try:
        return any_matches(scope, compile_pattern(scope, code_of(pattern)(scope), "i"), names)
    except WrongArgument:
        return ERROR


def _in_each(scope: Scope, expression: Node, contexts: Members) -> list[Any]:
    """A name that the calling ad defines stands for its expression, as in `countMatches(RequireGPUs, ...)`."""
    definition = _definition_named(scope, expression) if isinstance(expression, tree.Reference) else None
    if definition is None:
        definition = expression
    values = []
    for context in contexts:
        if isinstance(context, Scope):
            values.append(context.value(definition, id(definition)))
        else:
            values.append(UNDEFINED if context is UNDEFINED else ERROR)
    return values


@built_in("evalInEachContext", takes_trees=True)
def _eval_in_each_context(scope: Scope, expression: Node, ads: Node) -> Any:
    contexts = code_of(ads)(scope)
    if type(contexts) is not Members:
        return UNDEFINED if contexts is UNDEFINED else ERROR
    return Members(_in_each(scope, expression, contexts), scope)


@built_in("countMatches", takes_trees=True)
def _count_matches(scope: Scope, expression: Node, ads: Node) -> Any:
    contexts = code_of(ads)(scope)
    if type(contexts) is not Members:
        return 0 if contexts is UNDEFINED else ERROR
    return sum(map(is_true, _in_each(scope, expression, contexts)))
