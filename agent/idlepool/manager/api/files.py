"""Routes to the file store. A workstation reaches only the files of attempts that it holds."""

import time

from aiohttp import web

from idlepool.manager.api.routing import SUBMITTERS, Call, Route
from idlepool.manager.schedd.records import ClusterRecord, Job
from idlepool.protocol.api import Hashes, Refusal, Role
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import AttemptId

_FILE = "/v1/files/{sha256:[0-9a-f]{64}}"


def _held_job(call: Call) -> tuple[ClusterRecord, Job]:
    queue = call.pool.hub.core.queue
    attempt = AttemptId.parse(call.request.query.get("attempt", ""))
    job = attempt and queue.held_by(call.caller.id, attempt)
    if not job:
        raise Refused(403, Refusal("this workstation does not hold that job"))
    return queue.cluster_of(job).record, job


async def _missing(call: Call) -> list[str]:
    return call.pool.files.pin(call.caller.name, (await call.body(Hashes)).sha256s, time.time())


async def _upload(call: Call) -> None:
    user = _held_job(call)[0].owner if call.caller.role is Role.MACHINE else call.caller.name
    await call.pool.files.receive(user, call.request.match_info["sha256"], call.request.content.iter_any(), time.time())


async def _download(call: Call) -> web.FileResponse:
    sha256 = call.request.match_info["sha256"]
    user, named = call.caller.name, True
    if call.caller.role is Role.MACHINE:
        cluster, job = _held_job(call)
        user, named = cluster.owner, any(each.sha256 == sha256 for each in cluster.input_sets[job.input_set].stored())
    if not (named and call.pool.files.has(user, sha256)):
        raise Refused(404, Refusal("the manager's store has no such file"))
    return web.FileResponse(call.pool.files.path(sha256))


ROUTES = (
    Route("/v1/files/missing", SUBMITTERS, _missing),
    Route(_FILE, tuple(Role), _upload, "PUT"),
    Route(_FILE, tuple(Role), _download, "GET"),
)
