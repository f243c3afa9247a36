"""Shares, reasons and draining."""

from idlepool.manager.api.routing import Route

ROUTES: tuple[Route, ...] = ()
