"""Turns a syntax tree into nested closures, once. The shapes that Requirements are made of get shortcuts."""

from typing import Any

from idlepool.classad import tree
from idlepool.classad.limits import CHARACTERS_PER_STEP
from idlepool.classad.operators import BINARY, ORDERINGS, UNARY, select, subscript
from idlepool.classad.scope import Code, Members, Scope
from idlepool.classad.table import definition_of
from idlepool.classad.tree import Node
from idlepool.classad.values import ERROR, SCALARS, UNDEFINED, Special, fold_case, truth


def compile_tree(node: Node) -> Code:
    if node.code is None:
        node.code = _build(node)
    return node.code


def _build(node: Node) -> Code:
    match node:
        case tree.Literal(value=value):
            return lambda scope: value
        case tree.Reference():
            return {"": _bare_name, "my": _my_name, "target": _target_name}[node.side](node.key)
        case tree.RootReference():
            root_key = node.name.lower()
            return lambda scope: scope.root().select(root_key)
        case tree.ListLiteral():
            members = [child.value if isinstance(child, tree.Literal) else child for child in node.children]
            return lambda scope: Members(members, scope)
        case tree.AdLiteral():
            table = definition_of(node)
            return lambda scope: Scope(table, None, scope, scope.run)

    parts = [compile_tree(child) for child in node.children]
    first = parts[0] if parts else _error
    match node:
        case tree.Chain(operators=("&&" | "||" as operator, *_)):
            return _logical(parts, decisive=operator == "||")
        case tree.Chain(operators=(operator,)):
            return _binary(operator, first, node.children[1])
        case tree.Chain():
            return _chain(node.operators, parts)
        case tree.Unary():
            apply = UNARY[node.operator]
            return lambda scope: apply(first(scope))
        case tree.Conditional() | tree.Call(key="ifthenelse", children=(_, _, _)):
            return _conditional(*parts)
        case tree.Call():
            from idlepool.classad.functions import compile_call  # most expressions call nothing

            return compile_call(node, parts)
        case tree.Fallback():
            return _fallback(parts)
        case tree.Select():
            key = node.name.lower()
            return lambda scope: select(first(scope), key)
        case tree.Subscript():
            index = parts[1]
            return lambda scope: subscript(first(scope), index(scope))
    return first  # parentheses


def _error(scope: Scope) -> Any:
    return ERROR


def _my_name(key: str) -> Code:
    def my_name(scope: Scope) -> Any:
        found = scope.ad._own.get(key)
        if type(found) in SCALARS:
            return found
        found = scope.ad._find(key)
        return scope.select(key) if found is None else scope.value(found, key)

    return my_name


def _target_name(key: str) -> Code:
    def target_name(scope: Scope) -> Any:
        target = scope.target
        if target is not None:
            found = target._own.get(key)
            if type(found) in SCALARS or type(found := target._find(key)) in SCALARS:
                return found
        other = scope.facing()
        return UNDEFINED if other is None else other.select(key)

    return target_name


def _bare_name(key: str) -> Code:
    if key == "currenttime" or key in tree.SCOPE_NAMES:
        return _my_name(key)
    target_name = _target_name(key)

    def bare_name(scope: Scope) -> Any:
        ad = scope.ad
        found = ad._own.get(key)
        if type(found) in SCALARS:
            return found
        if found is not None or ad._parent is not None:
            found = ad._find(key)
            if found is not None:
                return found if type(found) in SCALARS else scope.value(found, key)
        # As in HTCondor, a name inside a nested ad does not fall through to TARGET.
        return target_name(scope) if scope.outer is None else scope.select(key)

    return bare_name


def _logical(operands: list[Code], *, decisive: bool) -> Code:
    neutral = not decisive

    def logical(scope: Scope) -> Any:
        result: bool | Special = neutral
        for operand in operands:
            value = operand(scope)
            if value is neutral:
                continue
            if value is decisive:
                return value
            value = truth(value)
            if value is UNDEFINED:
                result = value
            elif value is not neutral:
                return value
        return result

    return logical


def _binary(operator: str, left: Code, right_node: Node) -> Code:
    apply, right = BINARY[operator], compile_tree(right_node)
    compare = ORDERINGS.get(operator)
    constant = right_node.value if isinstance(right_node, tree.Literal) else None

    if operator in ("==", "!=") and type(constant) is str and constant.isascii():
        folded, length, equal = fold_case(constant), len(constant), operator == "=="

        def equals_text(scope: Scope) -> Any:
            a = left(scope)
            if type(a) is str:
                return (len(a) == length and a.isascii() and a.lower() == folded) is equal
            return apply(a, constant)

        return equals_text

    if compare and type(constant) in (int, float):
        kind = type(constant)

        def compare_to_number(scope: Scope) -> Any:
            a = left(scope)
            return compare(a, constant) if type(a) is kind else apply(a, constant)

        return compare_to_number

    on_integers = compare or apply

    def binary(scope: Scope) -> Any:
        a, b = left(scope), right(scope)
        if type(a) is int and type(b) is int:
            return on_integers(a, b)
        if type(a) is str and type(b) is str:
            scope.run.spend((len(a) + len(b)) // CHARACTERS_PER_STEP)
        return apply(a, b)

    return binary


def _chain(operators: tuple[str, ...], operands: list[Code]) -> Code:
    first = operands[0]
    rest = [(BINARY[operator], operand) for operator, operand in zip(operators, operands[1:], strict=True)]

    def chain(scope: Scope) -> Any:
        a = first(scope)
        for apply, operand in rest:
            b = operand(scope)
            if type(a) is str and type(b) is str:
                scope.run.spend((len(a) + len(b)) // CHARACTERS_PER_STEP)
            a = apply(a, b)
        return a

    return chain


def _conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def conditional(scope: Scope) -> Any:
        value = condition(scope)
        if type(value) is not bool:
            value = truth(value)
        return then(scope) if value is True else otherwise(scope) if value is False else value

    return conditional


def _fallback(choices: list[Code]) -> Code:
    def fallback(scope: Scope) -> Any:
        for choice in choices:
            value = choice(scope)
            if value is not UNDEFINED:
                break
        return value

    return fallback
