"""Text to syntax tree, by precedence climbing."""

import math

from idlepool.classad import tree
from idlepool.classad.limits import MAX_NESTING
from idlepool.classad.tokens import tokenize
from idlepool.classad.tree import PRECEDENCE, Node
from idlepool.classad.values import ERROR, MAX_INT, MIN_INT, UNDEFINED, ClassAdSyntaxError, excerpt

_CONSTANTS = {"true": True, "false": False, "undefined": UNDEFINED, "error": ERROR}
_NON_FINITE = {"INF": math.inf, "-INF": -math.inf, "NaN": math.nan}
_OPENERS = {")": "(", "]": "[", "}": "{"}
_WORDS_FOR_SYMBOLS = {"and": "&&", "or": "||", "not": "!"}
_OPERAND_STARTS = {"name", "number", "string", *_CONSTANTS}


def parse_tree(text: str) -> Node:
    parser = _Parser(text)
    if parser.kind == "end":
        raise ClassAdSyntaxError("The expression is empty.")
    node = parser.expression(1)
    parser.expect("end")
    return node


class _Parser:
    """Each method's `depth` is the level of the tree that its node will have, at least."""

    def __init__(self, text: str) -> None:
        self.tokens = tokenize(text)
        self.position = 0
        self.kind = self.tokens[0].kind

    def take(self) -> str:
        value = self.tokens[self.position].value
        self.position += 1
        self.kind = self.tokens[self.position].kind
        return value

    def accept(self, kind: str) -> bool:
        if self.kind != kind:
            return False
        self.take()
        return True

    def expect(self, kind: str) -> None:
        if self.kind != kind:
            raise ClassAdSyntaxError(self.explain_missing(kind))
        if kind != "end":
            self.take()

    def name(self) -> str:
        if self.kind != "name":
            raise ClassAdSyntaxError(self.explain_absent("An attribute name"))
        return self.take()

    def expression(self, depth: int, loosest: int = tree.CONDITIONAL) -> Node:
        node = self.operand(depth)
        while (level := PRECEDENCE.get(self.kind, -1)) >= loosest:
            operators, operands = [], [node]
            while PRECEDENCE.get(self.kind) == level:
                operators.append(self.kind)
                self.take()
                operands.append(self.expression(depth + 1, level + 1))
            node = tree.Chain(operators, operands)
        if loosest == tree.CONDITIONAL and self.accept("?"):
            then = self.expression(depth + 1)
            self.expect(":")
            return tree.Conditional(node, then, self.expression(depth + 1))
        return node

    def operand(self, depth: int, *, with_fallbacks: bool = True) -> Node:
        if depth > MAX_NESTING:
            raise ClassAdSyntaxError(tree.TOO_DEEP)
        if self.kind in ("-", "+", "!", "~"):
            operator = self.take()
            if operator != "-" or self.kind != "number":
                return tree.Unary(operator, self.operand(depth + 1))
            node: Node = _number("-" + self.take())
        else:
            node = self.primary(depth)
        while self.kind in (".", "["):
            if self.take() == "[":
                node = tree.Subscript(node, self.expression(depth + 1))
                self.expect("]")
            elif isinstance(node, tree.Reference) and not node.side and node.key in tree.SIDES:
                node = tree.Reference(self.name(), prefix=node.name)
            else:
                node = tree.Select(node, self.name())
        choices = [node]
        while with_fallbacks and self.accept("?:"):
            choices.append(self.operand(depth + 1, with_fallbacks=False))
        return tree.Fallback(*choices) if len(choices) > 1 else node

    def primary(self, depth: int) -> Node:
        if self.kind == "name":
            name = self.take()
            return _call(name, self.sequence(depth, ")")) if self.accept("(") else tree.Reference(name)
        if self.kind == "number":
            return _number(self.take())
        if self.kind == "string":
            parts = []
            while self.kind == "string":
                parts.append(self.take())
            return tree.Literal("".join(parts))
        if self.kind in _CONSTANTS:
            return tree.Literal(_CONSTANTS[self.take().lower()])
        if self.accept("("):
            inner = self.expression(depth + 1)
            self.expect(")")
            return tree.Parentheses(inner)
        if self.accept("{"):
            return tree.ListLiteral(*self.sequence(depth, "}"))
        if self.accept("["):
            return self.ad(depth)
        if self.accept("."):
            return tree.RootReference(self.name())
        raise ClassAdSyntaxError(self.explain_absent("A value"))

    def sequence(self, depth: int, closer: str) -> list[Node]:
        if self.accept(closer):
            return []
        members = [self.expression(depth + 1)]
        while self.accept(",") or (closer == ")" and self.accept(";")):
            members.append(self.expression(depth + 1))
        self.expect(closer)
        return members

    def ad(self, depth: int) -> Node:
        names: dict[str, str] = {}
        definitions: dict[str, Node] = {}
        while self.kind not in ("]", "end"):
            name = self.name()
            if not self.accept("="):
                raise ClassAdSyntaxError(self.explain_absent("`=`"))
            names.setdefault(name.lower(), name)
            definitions[name.lower()] = self.expression(depth + 1)
            if self.kind != ";":
                break
            while self.kind == ";":
                self.take()
        self.expect("]")
        return tree.AdLiteral(list(names.values()), list(definitions.values()))

    def explain_absent(self, what: str) -> str:
        found = excerpt(self.tokens[self.position].written)
        if self.position == 0:
            return f"An expression cannot start with {found}."
        previous = excerpt(self.tokens[self.position - 1].written)
        if self.kind == "end":
            return f"{what} is missing after the final {previous}."
        return f"{what} should follow {previous}, but {found} does."

    def explain_missing(self, wanted: str) -> str:
        """Why a complete operand is followed by something other than an operator or `wanted`."""
        previous, found = self.tokens[self.position - 1].written, self.tokens[self.position].written
        if self.kind == "=":
            return "A single `=` does not compare; write `==`."
        for word in (found, previous):
            if word.lower() in _WORDS_FOR_SYMBOLS:
                return f"`{word}` is not an operator; write `{_WORDS_FOR_SYMBOLS[word.lower()]}`."
        if self.kind in _OPERAND_STARTS:
            return f"An operator is missing between {excerpt(previous)} and {excerpt(found)}."
        if wanted == ":":
            return "A `?` has no `:` to go with it."
        if self.kind == "end":
            return f"A `{_OPENERS[wanted]}` is never closed with `{wanted}`."
        if self.kind in _OPENERS and wanted == "end":
            return f"A `{found}` has no `{_OPENERS[found]}` before it."
        if self.kind in _OPENERS:
            return f"A `{_OPENERS[wanted]}` is closed with `{found}` instead of `{wanted}`."
        return f"{excerpt(found)} cannot follow {excerpt(previous)} here."


def _number(written: str) -> Node:
    digits = written.removeprefix("-")
    if not digits.isdigit():
        return tree.Literal(float(written))
    if digits[0] == "0" and digits != "0":
        raise ClassAdSyntaxError(f"The number {excerpt(written)} starts with a zero; leave the zero out.")
    # HTCondor reads an integer that does not fit in 64 bits as 0.
    fits = len(digits) < 20 and MIN_INT <= int(written) <= MAX_INT
    return tree.Literal(int(written) if fits else 0)


def _call(name: str, arguments: list[Node]) -> Node:
    match name, arguments:
        case "real", [tree.Literal(value=str(spelling))] if spelling in _NON_FINITE:
            return tree.Literal(_NON_FINITE[spelling])  # the only way to write these reals
    return tree.Call(name, arguments)
