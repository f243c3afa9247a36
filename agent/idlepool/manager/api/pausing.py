"""Long work on the event loop, which lets others be served meanwhile."""

import asyncio
import time

from idlepool import clock
from idlepool.manager.effort import Look
from idlepool.manager.hub import Hub
from idlepool.manager.schedd.records import Job
from idlepool.manager.survey import Survey

_SHORTEST_STRETCH_SECONDS, _LONGEST_STRETCH_SECONDS = 0.02, 0.25


class Pause:
    """A stretch lasts twice as long as the others last took, so that a busy manager still gets the work done."""

    def __init__(self) -> None:
        self._until = time.monotonic() + _SHORTEST_STRETCH_SECONDS

    async def if_due(self) -> None:
        if (paused := time.monotonic()) > self._until:
            await asyncio.sleep(0)
            now = time.monotonic()
            self._until = now + min(max(2 * (now - paused), _SHORTEST_STRETCH_SECONDS), _LONGEST_STRETCH_SECONDS)


async def surveyed(hub: Hub, job: Job, look: Look, *, in_full: bool) -> Survey | None:
    """None unless the job waits for a machine, both before and after. Anything else may have changed."""
    if not hub.core.queue.waiting.group_of(job.id):
        return None
    survey, pause = Survey(hub.core, job, clock.now(), look), Pause()
    for _ in survey.beforehand(in_full=in_full):
        await pause.if_due()
    hub.commit()
    return survey if hub.core.queue.find(job.id) is job and hub.core.queue.waiting.group_of(job.id) else None
