"""A policy's list of users, as a condition on a job."""

from idlepool.classad.analysis import quote
from idlepool.formats.policy_amounts import items
from idlepool.protocol.names import checked_name


def among_users(text: str) -> str:
    """Empty if it lists nobody. A name holds no space or semicolon, so those part names too."""
    users = [checked_name(name) for item in items(text) for name in item.replace(";", " ").split()]
    return f"member(TARGET.Owner, {{{', '.join(map(quote, users))}}})" if users else ""
