"""The agent's connection to the manager. It only dials out, and never gives up."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from idlepool import clock
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol import channel
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.credentials import Credentials, load_credentials
from idlepool.protocol.https import ManagerConnection, plain_cause
from idlepool.protocol.tls import MANAGER_NAME, client_context, is_loopback
from idlepool.workstation.startd import events
from idlepool.workstation.starter.transfers import in_background

_STEADY_SECONDS = 10
"""A connection that lasted this long was no failed attempt, so the next is tried soon."""
_decode = msgspec.json.Decoder(channel.FromManager).decode


class ManagerLink:
    def __init__(self, home: Home, tell: Callable[[events.Event], None]) -> None:
        self._home, self._tell = home, tell
        self._outbox: asyncio.Queue[channel.FromAgent] = asyncio.Queue()
        self._adopt(load_credentials(home))

    def pool_changed(self) -> None:
        self._adopt(load_credentials(self._home))

    def file_store(self) -> ManagerConnection:
        return self._https

    def send(self, message: channel.FromAgent) -> None:
        self._outbox.put_nowait(message)

    async def run(self) -> None:
        delays = retry_delays()
        while True:
            try:
                socket = await self._dial()
            except UserError as failure:
                sentence = str(failure)
                self._tell(events.Disconnected(sentence[0].upper() + sentence[1:]))
            else:
                opened = clock.steady()
                async with socket:
                    await self._converse(socket)
                if clock.steady() - opened > _STEADY_SECONDS:
                    delays = retry_delays()
            await asyncio.sleep(next(delays))

    def _adopt(self, credentials: Credentials) -> None:
        self._token = credentials.token(Role.MACHINE)
        self._credentials = credentials
        self._tls = client_context(credentials.authority)
        self._https = ManagerConnection(credentials.addresses, self._tls, self._token)

    async def _dial(self) -> ClientConnection:
        # Read each time, so that joining again needs no restart.
        with suppress(OSError):
            if (credentials := await in_background(lambda: load_credentials(self._home))) != self._credentials:
                self._adopt(credentials)
        causes = []
        for address in self._https.addresses:
            try:
                socket = await connect(
                    f"wss://{address}{channel.CHANNEL_PATH}",
                    ssl=self._tls,
                    server_hostname=MANAGER_NAME,
                    additional_headers={"Authorization": f"Bearer {self._token}"},
                    proxy=None if is_loopback(address) else True,
                    compression=None,
                    max_size=channel.MAX_MESSAGE_BYTES,
                    open_timeout=10,
                    ping_interval=45,
                    ping_timeout=45,
                    close_timeout=1,
                )
            except InvalidStatus as refused:
                raise _explained(refused) from None
            except (OSError, WebSocketException) as failure:
                causes.append(f"{address} ({plain_cause(failure)})")
            else:
                self._https.prefer(address)
                return socket
        raise UserError(f"cannot reach the manager at {', '.join(causes)}", fix="The agent keeps trying.")

    async def _converse(self, socket: ClientConnection) -> None:
        self._outbox = asyncio.Queue()
        sender = asyncio.create_task(self._send_all(socket))
        self._tell(events.Connected())
        try:
            with suppress(ConnectionClosed, msgspec.DecodeError):
                async for frame in socket:
                    self._tell(_decode(frame))
        finally:
            sender.cancel()
            self._tell(events.Disconnected(""))

    async def _send_all(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            while True:
                await socket.send(msgspec.json.encode(await self._outbox.get()))


def _explained(refused: InvalidStatus) -> UserError:
    try:
        refusal = msgspec.json.decode(refused.response.body, type=Refusal)
    except msgspec.DecodeError:
        refusal = Refusal(f"the manager answered {refused.response.status_code}")
    return UserError(refusal.cause, fix=refusal.fix)
