"""HTCondor's ClassAd language: ads, expressions and their values. docs/classads.md is the reference."""

from idlepool.classad.ad import ClassAd
from idlepool.classad.expr import Expr, parse
from idlepool.classad.values import ERROR, UNDEFINED, ClassAdSyntaxError

__all__ = ["ERROR", "UNDEFINED", "ClassAd", "ClassAdSyntaxError", "Expr", "parse"]
