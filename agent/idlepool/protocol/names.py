"""Names of users and machines. They appear in tables, logs and policies, so they are kept plain."""

import re

from idlepool.errors import UserError

_NOT_PLAIN = r"[^\w.@-]"
_LONGEST = 64


def checked_name(name: str) -> str:
    if not 0 < len(name) <= _LONGEST or re.search(_NOT_PLAIN, name):
        raise UserError(f"{name[:80]!r} cannot be a name", fix=f"Use up to {_LONGEST} letters, digits and . _ - @")
    return name


def plain_name(found: str) -> str:
    """For a name that the system gave, which its user cannot be asked to change."""
    return re.sub(_NOT_PLAIN, "-", found)[:_LONGEST] or "unnamed"
