"""Long work on the event loop, which lets others be served meanwhile."""

import asyncio
import time

from idlepool import clock
from idlepool.manager.effort import Look
from idlepool.manager.hub import Hub
from idlepool.manager.schedd.records import Job
from idlepool.manager.survey import Survey

_SECONDS_AT_A_STRETCH = 0.02


class Pause:
    def __init__(self) -> None:
        self._last = time.monotonic()

    async def if_due(self) -> None:
        if time.monotonic() - self._last > _SECONDS_AT_A_STRETCH:
            await asyncio.sleep(0)
            self._last = time.monotonic()


async def surveyed(hub: Hub, job: Job, look: Look, *, in_full: bool) -> Survey | None:
    """None unless the job waits for a machine, both before and after. Anything else may have changed."""
    if not hub.core.queue.waiting.group_of(job.id):
        return None
    survey, pause = Survey(hub.core, job, clock.now(), look), Pause()
    for _ in survey.beforehand(in_full=in_full):
        await pause.if_due()
    hub.commit()
    return survey if hub.core.queue.find(job.id) is job and hub.core.queue.waiting.group_of(job.id) else None
