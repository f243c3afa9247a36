"""The route by which a home tells a restored manager what it has missed."""

import logging

from idlepool.errors import UserError
from idlepool.formats.submit import MAX_JOBS
from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.events import HomeCaughtUp
from idlepool.manager.schedd.catching_up import Restore
from idlepool.manager.schedd.store import QueueStore
from idlepool.protocol.catching_up import ROUTE, CatchUp

log = logging.getLogger(__name__)


def restored_at(store: QueueStore) -> float:
    """0 for a pool that has never been restored."""
    return max((each.at for each in store.kept("restore", Restore).values()), default=0)


async def _catch_up(call: Call) -> None:
    hub, caller = call.pool.hub, call.caller
    told = await call.body(CatchUp)
    if sum(cluster.size for cluster in told.awaited) > MAX_JOBS:
        raise UserError(f"a home may tell of at most {MAX_JOBS:,} awaited jobs at once")
    if not (restores := hub.store.kept("restore", Restore).values()):
        return

    def was_lost(cluster: int) -> bool:
        was_skipped = any(each.last_cluster < cluster < each.leapt_to for each in restores)
        return (was_skipped or hub.store.is_reserved(cluster, caller.home)) and hub.store.owner_of(cluster) is None

    lost = {cluster.id: cluster for cluster in told.awaited if was_lost(cluster.id)}
    ours = lost.keys() | hub.core.queue.open_clusters.get(caller.home, set())
    endings = {each.job: each for each in told.endings if each.job.cluster in ours}
    backup_at = max(restores, key=lambda each: each.at).taken_at
    hub.handle(HomeCaughtUp(caller.name, caller.home, list(endings.values()), list(lost.values()), backup_at))
    hub.commit()
    if endings or lost:
        log.info("Since the backup, %d of %s's jobs had ended. Lost: %s", len(endings), caller.name, sorted(lost))


ROUTES = (Route(f"/v1/{ROUTE}", SUBMITTERS, _catch_up),)
