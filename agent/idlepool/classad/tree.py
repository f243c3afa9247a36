"""The syntax tree. Nodes never change what they mean, so ads and expressions share them freely."""

from collections.abc import Callable, Sequence
from typing import Any, Final

from idlepool.classad.limits import MAX_NESTING, MAX_TERMS
from idlepool.classad.values import ClassAdSyntaxError

_LOOSEST_FIRST = ("||", "&&", "|", "^", "&", "== != =?= =!= is isnt", "< <= > >=", "<< >> >>>", "+ -", "* / %")
PRECEDENCE: Final = {symbol: level for level, row in enumerate(_LOOSEST_FIRST, 1) for symbol in row.split()}
CONDITIONAL: Final = 0
UNARY: Final = 11
FALLBACK: Final = 12
POSTFIX: Final = 13

RESERVED_WORDS: Final = frozenset({"true", "false", "undefined", "error", "is", "isnt"})
SIDES: Final = {"my": "my", "self": "my", "target": "target", "other": "target"}
ROOT_NAMES: Final = frozenset({"root", "toplevel"})
SCOPE_NAMES: Final = frozenset({*SIDES, *ROOT_NAMES, "parent"})

TOO_DEEP: Final = f"The expression is nested more than {MAX_NESTING} levels deep."
TOO_MANY_TERMS: Final = f"The expression has more than {MAX_TERMS:,} terms."


class Node:
    """`code` and `text` are filled in when first needed. `cost` is the steps that one evaluation is charged."""

    __slots__ = ("children", "code", "cost", "height", "terms", "text")

    def __init__(self, *children: "Node") -> None:
        self.children = children
        self.code: Callable[[Any], Any] | None = None
        self.text: str | None = None
        height = terms = cost = 0
        for child in children:
            height = max(height, child.height)
            terms += child.terms
            cost += child.cost
        if height >= MAX_NESTING:
            raise ClassAdSyntaxError(TOO_DEEP)
        if terms >= MAX_TERMS:
            raise ClassAdSyntaxError(TOO_MANY_TERMS)
        self.height: int = height + 1
        self.terms: int = terms + 1
        self.cost: int = cost + 1


class Literal(Node):
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value
        if type(value) is str:
            self.cost += len(value) // 64


class Reference(Node):
    """`name`, `MY.name` or `TARGET.name`. `prefix` is as written; `side` is "", "my" or "target"."""

    __slots__ = ("key", "name", "prefix", "side")

    def __init__(self, name: str, prefix: str = "") -> None:
        super().__init__()
        self.name = name
        self.key = name.lower()
        self.prefix = prefix
        self.side = SIDES[prefix.lower()] if prefix else ""


class RootReference(Node):
    """`.name`"""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Select(Node):
    """`ad.name`"""

    __slots__ = ("name",)

    def __init__(self, ad: Node, name: str) -> None:
        super().__init__(ad)
        self.name = name


class Subscript(Node):
    """`container[index]`"""

    __slots__ = ()


class Parentheses(Node):
    """Kept so that an expression is shown the way its author grouped it."""

    __slots__ = ()


class Unary(Node):
    __slots__ = ("operator",)

    def __init__(self, operator: str, operand: Node) -> None:
        super().__init__(operand)
        self.operator = operator


class Chain(Node):
    """Operands joined by operators of one precedence. Flat, so that a thousand terms take no recursion."""

    __slots__ = ("operators",)

    def __init__(self, operators: Sequence[str], operands: Sequence[Node]) -> None:
        super().__init__(*operands)
        self.operators = tuple(operators)


class Conditional(Node):
    """`condition ? then : otherwise`"""

    __slots__ = ()


class Fallback(Node):
    """`a ?: b ?: c`, the first that is not undefined."""

    __slots__ = ()


class Call(Node):
    __slots__ = ("key", "name")

    def __init__(self, name: str, arguments: Sequence[Node]) -> None:
        super().__init__(*arguments)
        self.name = name
        self.key = name.lower()


class ListLiteral(Node):
    __slots__ = ()


class AdLiteral(Node):
    __slots__ = ("names",)

    def __init__(self, names: Sequence[str], definitions: Sequence[Node]) -> None:
        super().__init__(*definitions)
        self.names = tuple(names)


def unwrapped(node: Node) -> Node:
    while isinstance(node, Parentheses):
        node = node.children[0]
    return node
