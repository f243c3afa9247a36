"""Attributes that are short to write and costly to evaluate. Each defines `Costly`."""


def doubling(times, first="1", step="{0} + {0}"):
    """As it stands, about 5 * 2 ** times steps."""
    chain = "; ".join(f"a{n} = {step.format(f'a{n - 1}')}" for n in range(1, times + 1))
    return f"a0 = {first}; {chain}; Costly = size(string(a{times}))"


KINDS = {
    "sums": doubling(40),
    "strings": doubling(40, '"xx"', "strcat({0}, {0})"),
    "lists": doubling(40, "1", "sum({{{0}, {0}}})"),
    "backtracking": f'Costly = regexp("^(a|aa)+$", "{"a" * 60}b") ? 1 : 0',
}
