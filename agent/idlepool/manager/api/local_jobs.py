"""What a shadow reports of the jobs that it runs itself."""

from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.events import LocalRunReported
from idlepool.protocol.channel import Report


async def _report(call: Call) -> None:
    for report in await call.body(list[Report]):
        call.pool.hub.handle(LocalRunReported(call.caller.home, report))
    call.pool.hub.commit()


ROUTES = (Route("/v1/local-jobs/report", SUBMITTERS, _report),)
