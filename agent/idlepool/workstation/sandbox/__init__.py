"""Runs a job where it can neither harm the machine nor be noticed. docs/sandbox.md says what each level gives."""

from idlepool.workstation.sandbox.choice import find_sandbox, reduced_sandbox_is_possible
from idlepool.workstation.sandbox.leftovers import reclaim, wipe

__all__ = ["find_sandbox", "reclaim", "reduced_sandbox_is_possible", "wipe"]
