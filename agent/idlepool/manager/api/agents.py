"""The WebSocket on which each agent talks to the manager."""

import asyncio
import logging
from contextlib import suppress
from http import HTTPStatus

import msgspec
from aiohttp import WSCloseCode, WSMsgType, web

from idlepool.classad import ClassAd, ClassAdSyntaxError
from idlepool.errors import UserError
from idlepool.manager.api.connections import Connection
from idlepool.manager.api.enclosing import keep_small_outputs, with_small_inputs
from idlepool.manager.api.files import may_report
from idlepool.manager.api.routing import Call, Route
from idlepool.manager.events import AgentLeft, AgentSpoke
from idlepool.manager.hub import CannotSave, Outbox
from idlepool.protocol import channel, versions
from idlepool.protocol.ad_limits import LARGEST_AD, Bulk
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import VacateCode
from idlepool.protocol.names import checked_name

log = logging.getLogger(__name__)

_PING_SECONDS = 30
_BYTES_OF_A_REPORT = 250
_LARGEST_AD = LARGEST_AD._replace(size=256 << 10)
_decode = versions.MessageReader(channel.FromAgent | channel.Peeked)


async def _converse(call: Call) -> web.WebSocketResponse:
    hub, machine = call.pool.hub, call.caller
    await _turn_away_twin(call)
    socket = web.WebSocketResponse(
        heartbeat=_PING_SECONDS, autoping=False, max_msg_size=channel.MAX_MESSAGE_BYTES, compress=False
    )
    await socket.prepare(call.request)
    hub.take_connection(machine.id, outbox := Outbox())
    outbox.put_nowait(call.pool.groups.policy_for(machine.id))
    sender = asyncio.create_task(_send_all(call, outbox, socket))
    connection = call.pool.connections[machine.id] = Connection(socket, outbox, machine.name, call.request.remote)
    try:
        async for frame in socket:
            if frame.type == WSMsgType.PING:
                await socket.pong(frame.data)
                continue
            if frame.type == WSMsgType.PONG:
                connection.hear_pong(bytes(frame.data))
                continue
            if frame.type != WSMsgType.BINARY:
                break
            await hub.intake.make_way_for(len(frame.data))
            if hub.outboxes.get(machine.id) is not outbox:
                break
            if (message := _decode(frame.data)) is None:
                continue
            if isinstance(message, channel.Peeked):
                connection.hear_peeked(message)
                continue
            message = _vetted(call, message)
            if isinstance(message, channel.Hello):
                call.pool.enrolments.rename(machine, message.name)
                connection.name = message.name
                log.info("%s connected, from %s", message.name, call.request.remote)
            hub.handle(AgentSpoke(machine.id, machine.home, message))
        # Each of its jobs is about to log the loss, and a whole network may have gone at once.
        await hub.intake.make_way_for(_BYTES_OF_A_REPORT * len(hub.core.queue.placed.get(machine.id, ())))
    except (msgspec.DecodeError, ClassAdSyntaxError, UserError, CannotSave, ConnectionError) as failure:
        log.warning("Hanging up on %s: %s", connection.name, failure)
    finally:
        sender.cancel()
        connection.close()
        if call.pool.connections.get(machine.id) is connection:
            del call.pool.connections[machine.id]
        if hub.outboxes.get(machine.id) is outbox:
            del hub.outboxes[machine.id]
            hub.handle(AgentLeft(machine.id))
        log.info("%s disconnected", connection.name)
    return socket


async def _turn_away_twin(call: Call) -> None:
    """The machine that is connected keeps its place and its jobs."""
    machine = call.caller
    first = call.pool.connections.get(machine.id)
    if first and await first.still_answers():
        first.note_twin(call.request.remote or "an unknown address")
    elif not (channel.SECOND_HEADER in call.request.headers and call.pool.hub.core.queue.placed.get(machine.id)):
        return
    cause = f"this machine's token is in use by another, {machine.name}, as happens when a disk is cloned"
    fix = "Get a new invite, and run `idlepool join INVITE` here. Do not leave first: that would put both out."
    raise Refused(HTTPStatus.CONFLICT, Refusal(cause, fix))


async def _send_all(call: Call, outbox: Outbox, socket: web.WebSocketResponse) -> None:
    with suppress(ConnectionError):
        while message := await outbox.get():
            if isinstance(message, channel.Offer):
                message = with_small_inputs(call, message)
            await socket.send_bytes(msgspec.json.encode(message))
        await socket.close(code=WSCloseCode.GOING_AWAY)


def _within_limits(advert: channel.Advert) -> channel.Advert:
    """A machine whose ad is too large keeps its jobs and gets no more. Hanging up would tell nobody why."""
    try:
        Bulk().plus(advert.ad).check("its ad", _LARGEST_AD)
    except UserError as excess:
        ad = {**advert.total.attributes(), "Available": False, "Reason": excess.cause}
        return msgspec.structs.replace(advert, ad=ad, wants_demand=False)
    ClassAd.from_json(advert.ad)
    return advert


def _vetted(call: Call, message: channel.FromAgent) -> channel.FromAgent:
    """Refuse what the core could not take, and a result whose files are not in the store."""
    match message:
        case channel.Hello(name=name, advert=advert):
            checked_name(name)
            return msgspec.structs.replace(message, advert=_within_limits(advert))
        case channel.Advert():
            return _within_limits(message)
        case channel.Report(news=channel.Finished() | channel.Faulted() as outcome) if outcome.outputs:
            queue = call.pool.hub.core.queue
            job = queue.held_by(call.caller.id, message.attempt)
            owner = queue.cluster_of(job).record.owner if job else ""
            sent = list(outcome.outputs.stored())
            if isinstance(outcome, channel.Finished) and outcome.enclosed:
                if job:
                    keep_small_outputs(call, owner, outcome)
                sent = [entry for entry in sent if entry.sha256 not in outcome.enclosed]
                message = msgspec.structs.replace(message, news=msgspec.structs.replace(outcome, enclosed={}))
            if job and not (may_report(call, job, sent) and all(call.pool.files.has(owner, it.sha256) for it in sent)):
                lost = channel.Evicted("its outputs did not reach the manager", VacateCode.STARTER_ERROR, outcome.usage)
                return msgspec.structs.replace(message, news=lost)
        case channel.Report(news=channel.Checkpointed(generation, usage)):
            queue = call.pool.hub.core.queue
            job = queue.held_by(call.caller.id, message.attempt)
            owner = queue.cluster_of(job).record.owner if job else ""
            sent = list(generation.contents.stored())
            if job and not (call.pool.files.holds_reported(owner, job.id, sent) and may_report(call, job, sent)):
                log.warning("A checkpoint of job %s is not kept: its files are not all in the store", job.id)
                return msgspec.structs.replace(message, news=channel.Progressed(usage))
    return message


ROUTES = (Route(channel.CHANNEL_PATH, (Role.MACHINE,), _converse, "GET"),)
