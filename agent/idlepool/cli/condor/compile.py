"""condor_compile."""

from idlepool.cli.compile import compile as condor_compile

__all__ = ["condor_compile"]
