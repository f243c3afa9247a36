"""A running job's output, relayed from its workstation."""

from idlepool.manager.api.routing import Route

ROUTES: tuple[Route, ...] = ()
