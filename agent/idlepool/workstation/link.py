"""The agent's connection to the manager. It only dials out, and never gives up."""

import asyncio
import ssl
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import cast

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidProxyStatus, InvalidStatus, WebSocketException
from websockets.protocol import State

from idlepool import clock
from idlepool.errors import UserError
from idlepool.home import Home
from idlepool.protocol import channel, versions
from idlepool.protocol.api import Refusal, Role
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.credentials import Credentials, find_credentials, home_id
from idlepool.protocol.decoding import decode
from idlepool.protocol.https import ManagerConnection, Refused, plain_cause
from idlepool.protocol.proxies import proxy_refusal
from idlepool.protocol.tls import MANAGER_NAME, client_context, is_loopback
from idlepool.release import VERSION
from idlepool.workstation.group_file import GroupFile
from idlepool.workstation.outbox import Outbox
from idlepool.workstation.parallel.addresses import own_address
from idlepool.workstation.startd import events
from idlepool.workstation.starter.transfers import in_background
from idlepool.workstation.waiting_invite import InviteIsDead, has_invite, redeem_invite

_STEADY_SECONDS = 10
"""A connection that lasted this long was no failed attempt, so the next is tried soon."""
_UNJOINED_SECONDS = 60
"""Joining tells the agent. This is for credentials that arrive some other way."""
_HOW_TO_JOIN = "This machine is in no pool. Paste an invite in the idlepool window, or run `idlepool join INVITE`."
_decode = versions.MessageReader(channel.FromManager | channel.Peek)


class _Connection(ClientConnection):
    def connection_lost(self, exc: Exception | None) -> None:
        # If TLS fails within a proxy's tunnel, websockets is told of losing what it never had, and trips over that.
        if hasattr(self, "transport"):
            super().connection_lost(exc)

    def send_together(self, messages: list[bytes]) -> None:
        """In one write, so that the manager wakes and commits once for them all. Never waits."""
        if self.state is State.OPEN and not self.transport.is_closing():
            for message in messages:
                self.protocol.send_binary(message)
            self.transport.write(b"".join(self.protocol.data_to_send()))


class ManagerLink:
    def __init__(self, home: Home, tell: Callable[[events.Event], None], peek: Callable[[channel.Peek], None]) -> None:
        self._home, self._tell, self._peek = home, tell, peek
        self._outbox: Outbox | None = None
        self._credentials: Credentials | None = None
        self._token = ""
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._https = ManagerConnection((), self._tls)
        self._session: asyncio.Task[None] | None = None
        self._why_unjoined = _HOW_TO_JOIN
        self._is_second = False
        """Whether the manager last said that another machine is using this token."""
        self._user_agent = f"idlepool/{VERSION}"
        self._adopt(self._read_credentials())
        self._group_file = GroupFile(home)
        self.group = self._group_file.load(self._token)

    @property
    def is_local(self) -> bool:
        """Whether the manager is reached over loopback."""
        return bool(self._token) and is_loopback(self._https.addresses[0])

    @property
    def home_id(self) -> str:
        """What the pool knows this home's own jobs by; empty while in no pool."""
        return home_id(self._credentials.home_key) if self._credentials else ""

    def pool_changed(self) -> None:
        if self._session and not self._token:
            self._session.cancel()  # An invite may have been left, or taken away.
        self._follow(self._read_credentials())

    def file_store(self) -> ManagerConnection:
        return self._https

    def send(self, message: channel.FromAgent | channel.Peeked) -> None:
        if self._outbox:
            self._outbox.put(message)

    async def run(self) -> None:
        """Each enrolment has a session, which is cancelled when the enrolment ends."""
        if not self._token:
            joining = has_invite(self._home)
            self._tell(events.Disconnected("Joining the pool." if joining else self._why_unjoined, joined=False))
        while True:
            self._session = asyncio.create_task(self._stay_connected() if self._token else self._wait_to_join())
            try:
                await asyncio.wait([self._session])
            finally:
                self._session.cancel()
                with suppress(asyncio.CancelledError):
                    await self._session

    async def _wait_to_join(self) -> None:
        delays = retry_delays()
        while not self._token:
            obstacle = await in_background(self._redeem)
            self._follow(await in_background(self._read_credentials))
            if self._token:
                return
            may_pass = obstacle is not None and not isinstance(obstacle, InviteIsDead)
            self._tell(events.Disconnected(_not_joined(obstacle) if obstacle else self._why_unjoined, joined=False))
            await asyncio.sleep(next(delays) if may_pass else _UNJOINED_SECONDS)

    def _redeem(self) -> UserError | None:
        """Uses the invite that an install left, if there is one. Returns what kept it from being used."""
        try:
            if has_invite(self._home):
                redeem_invite(self._home)
        except UserError as obstacle:
            return obstacle
        except OSError as failure:
            return InviteIsDead(str(failure))
        return None

    async def _stay_connected(self) -> None:
        delays, token = retry_delays(), self._token
        while token == self._token:
            try:
                socket = await self._dial()
            except UserError as failure:
                is_second = isinstance(failure, Refused) and failure.status == HTTPStatus.CONFLICT
                if is_second and not self._is_second:
                    # The other machine has said which jobs the token holds, so any here are already running elsewhere.
                    self._is_second = True
                    self._tell(events.Disconnected(_sentence(failure), joined=False))
                self._tell(events.Disconnected(_sentence(failure)))
                if is_second:
                    await in_background(self._redeem)
            else:
                self._is_second = False
                opened = clock.steady()
                async with socket:
                    await self._converse(socket)
                self._tell(events.Disconnected(""))
                if clock.steady() - opened > _STEADY_SECONDS:
                    delays = retry_delays()
            await asyncio.sleep(next(delays))
            self._follow(await in_background(self._read_credentials))

    def _read_credentials(self) -> Credentials | None:
        """A file that cannot be read is no decision to leave, so it changes nothing."""
        try:
            credentials = find_credentials(self._home)
        except (UserError, OSError) as damage:
            self._why_unjoined = str(damage)
            return self._credentials
        self._why_unjoined = _HOW_TO_JOIN
        return credentials

    def _follow(self, credentials: Credentials | None) -> None:
        former = self._token
        self._adopt(credentials)
        if self._token == former:
            return
        self._is_second = False
        if self._session:
            self._session.cancel()
        if former:
            self.group = channel.GroupPolicy()
            self._tell(self.group)
            self._group_file.save(former, self.group)
            self._tell(events.Disconnected(self._why_unjoined, joined=False))
        if self._token:
            self._tell(events.Disconnected(""))

    def _adopt(self, credentials: Credentials | None) -> None:
        if credentials == self._credentials:
            return
        self._credentials = credentials
        self._token = credentials.tokens.get(Role.MACHINE, "") if credentials else ""
        if credentials and self._token:
            self._tls = client_context(credentials.authority)
            self._https = ManagerConnection(credentials.addresses, self._tls, self._token, credentials.proxy)
        else:
            self._https = ManagerConnection((), self._tls)

    async def _dial(self) -> _Connection:
        causes = []
        headers = {"Authorization": f"Bearer {self._token}", versions.HEADER: str(versions.SPOKEN)}
        headers |= {channel.SECOND_HEADER: "1"} if self._is_second else {}
        for way in self._https.ways():
            try:
                socket = await connect(
                    f"wss://{way.address}{channel.CHANNEL_PATH}",
                    ssl=self._tls,
                    server_hostname=MANAGER_NAME,
                    additional_headers=headers,
                    user_agent_header=self._user_agent,
                    proxy=way.proxy_url() if way.proxy else None,
                    create_connection=_Connection,
                    compression=None,
                    max_size=channel.MAX_MESSAGE_BYTES,
                    open_timeout=10,
                    ping_interval=45,
                    ping_timeout=45,
                    close_timeout=1,
                )
            except InvalidStatus as refused:
                raise _explained(refused) from None
            except InvalidProxyStatus as refused:
                causes.append(way.failure(proxy_refusal(refused.response.status_code)))
            except (OSError, WebSocketException) as failure:
                causes.append(way.failure(plain_cause(failure)))
            else:
                self._https.prefer(way)
                return cast(_Connection, socket)
        raise UserError(
            f"cannot reach the manager at {', '.join(causes)}",
            fix="The agent keeps trying. `idlepool doctor` finds the cause.",
        )

    async def _converse(self, socket: _Connection) -> None:
        self._outbox = Outbox(socket.send_together)
        self._tell(events.Connected(self.home_id, own_address(socket.local_address[0])))
        try:
            with suppress(ConnectionClosed, msgspec.DecodeError):
                async for frame in socket:
                    if (message := _decode(frame)) is not None:
                        (self._peek if isinstance(message, channel.Peek) else self._tell)(message)
                    if isinstance(message, channel.GroupPolicy) and message != self.group:
                        self.group = message
                        await in_background(partial(self._group_file.save, self._token, message))
        finally:
            self._outbox = None


def _sentence(failure: UserError) -> str:
    text = str(failure)
    return text[0].upper() + text[1:]


def _not_joined(obstacle: UserError) -> str:
    fix = "Get a new one, and run `idlepool join INVITE`." if isinstance(obstacle, InviteIsDead) else "It keeps trying."
    return f"The agent cannot join with the invite that it was installed with: {obstacle.cause}. {fix}"


def _explained(refused: InvalidStatus) -> UserError:
    try:
        refusal = decode(bytes(refused.response.body), Refusal)
    except msgspec.DecodeError:
        refusal = Refusal(f"the manager answered {refused.response.status_code}")
    return Refused(refused.response.status_code, refusal)
