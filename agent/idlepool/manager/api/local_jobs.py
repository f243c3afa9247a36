"""What a shadow reports of the jobs that it runs itself."""

from idlepool.manager.api.routing import Route

ROUTES: tuple[Route, ...] = ()
