"""Files of a job's submit folder, relayed from its shadow to its workstation."""

from idlepool.manager.api.routing import Route

ROUTES: tuple[Route, ...] = ()
