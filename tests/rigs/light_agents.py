"""Thousands of agents in one process. They enrol and speak the real protocol with a real manager, but start nothing.

A job runs for its ad's `LightSeconds`, or for ever, and exits with its `LightExitCode`, or 0.
"""

import asyncio
import multiprocessing
import random
import secrets
import time
from collections import Counter, deque
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import aiohttp
import msgspec
import uvloop

from idlepool.app.open_files import raise_limit_on_open_files
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel, versions
from idlepool.protocol.api import Enrolled, EnrolRequest, InviteRequest, Role
from idlepool.protocol.backoff import retry_delays
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import VacateCode
from idlepool.protocol.invite import Invite
from idlepool.protocol.pool_client import PoolClient
from idlepool.protocol.tls import MANAGER_NAME, client_context
from rigs.manager_bench import advert
from rigs.waiting import wait_until

_CONNECTING_AT_ONCE = 20
_EMPTY_AT_ONCE = 200
_HEARTBEAT_SECONDS = 60
_PLATFORM = 'OpSys = "LINUX"; Arch = "X86_64"; Sandbox = "full"; HasFileTransfer = true'
_OWNER_BACK = 'Available = false; Start = false; State = "Owner"; Reason = "its owner is using it"'
_read = versions.MessageReader(channel.FromManager | channel.Peek)


class Way(NamedTuple):
    session: aiohttp.ClientSession
    address: str
    tls: dict
    turn: asyncio.Semaphore


class Turnover:
    """Ends jobs on machines picked at random, as fast as the manager fills their slots again."""

    def __init__(self, agents):
        self._agents, self._due = agents, deque()

    def begin(self, jobs):
        self._due.extend(random.Random(jobs).choices(self._agents, k=jobs))
        for _ in range(_EMPTY_AT_ONCE):
            self.end_one()

    def end_one(self):
        while self._due and not self._due.popleft().finish_oldest():
            self._due.append(random.choice(self._agents))


class LightAgent:
    def __init__(self, name, slots, counts, on_start):
        self._name, self._slots, self._counts, self._on_start = name, slots, counts, on_start
        self._is_owner_back = False
        self._runs = {}
        """The number of each attempt's last report."""
        self._unacknowledged = {}
        self._outbox = asyncio.Queue()

    async def run(self, way, secret):
        request = msgspec.json.encode(EnrolRequest(secret, secrets.token_urlsafe(24), self._name))
        async with way.turn, way.session.post(f"https://{way.address}/v1/enrol", data=request, **way.tls) as answer:
            token = msgspec.json.decode(await answer.read(), type=Enrolled).token
        delays = retry_delays()
        while True:
            with suppress(aiohttp.ClientError, OSError):
                await self._converse(way, token)
                delays = retry_delays()
            await asyncio.sleep(next(delays))

    def finish_oldest(self):
        if attempt := next(iter(self._runs), None):
            self._end(attempt, channel.Finished(0, None, RunUsage(), Outputs()))
        return attempt is not None

    def vacate_if_owner_back(self):
        for attempt in list(self._runs) if self._is_owner_back else ():
            self._end(attempt, channel.Evicted("its owner came back", VacateCode.STARTD_PREEMPT_EXPRESSION, RunUsage()))

    def set_owner_back(self, is_back):
        if is_back != self._is_owner_back:
            self._is_owner_back = is_back
            self._outbox.put_nowait(self._advert())
            for attempt in self._runs:
                self._report(attempt, channel.Suspended(1) if is_back else channel.Resumed())

    async def _converse(self, way, token):
        url, headers = f"wss://{way.address}{channel.CHANNEL_PATH}", {"Authorization": f"Bearer {token}"}
        async with way.turn:
            socket = await way.session.ws_connect(url, headers=headers, **way.tls)
        self._outbox = asyncio.Queue()
        attempts = tuple({*self._runs, *(attempt for attempt, _ in self._unacknowledged)})
        self._outbox.put_nowait(channel.Hello(self._name, self._advert(), attempts, time.monotonic()))
        for report in self._unacknowledged.values():
            self._outbox.put_nowait(report)
        sender = asyncio.create_task(self._send_all(socket))
        self._counts["connected"] += 1
        self._counts["connections"] += 1
        try:
            async for frame in socket:
                if frame.type == aiohttp.WSMsgType.BINARY:
                    self._hear(_read(frame.data))
        finally:
            self._counts["connected"] -= 1
            sender.cancel()
            await socket.close()

    async def _send_all(self, socket):
        def beat():
            nonlocal timer
            self._outbox.put_nowait(channel.Heartbeat(time.monotonic()))
            timer = loop.call_later(_HEARTBEAT_SECONDS, beat)

        loop = asyncio.get_running_loop()
        timer = loop.call_later(_HEARTBEAT_SECONDS, beat)
        try:
            with suppress(ConnectionError):
                while True:
                    await socket.send_bytes(msgspec.json.encode(await self._outbox.get()))
        finally:
            timer.cancel()

    def _advert(self):
        state = _OWNER_BACK if self._is_owner_back else 'State = "Unclaimed"; Reason = ""'
        return advert(f"{_PLATFORM}; {state}", cpus=self._slots, memory=2048 * self._slots)

    def _hear(self, message):
        match message:
            case channel.Offer(attempt) if self._is_owner_back:
                self._report(attempt, channel.Declined("its owner is using it"))
            case channel.Offer(attempt, ad):
                self._runs[attempt] = 0
                self._counts["started"] += 1
                self._report(attempt, channel.Started())
                self._on_start()
                if "LightSeconds" in ad:
                    finished = channel.Finished(ad.get("LightExitCode", 0), None, RunUsage(), Outputs())
                    asyncio.get_running_loop().call_later(ad["LightSeconds"], self._end, attempt, finished)
            case channel.Vacate(attempt, reason, code):
                self._end(attempt, channel.Evicted(reason, code, RunUsage()))
            case channel.Cancel(attempt):
                self._end(attempt, channel.Evicted("it was cancelled", VacateCode.JOB_REMOVED, RunUsage()))
            case channel.Acknowledged(attempt, number):
                self._unacknowledged.pop((attempt, number), None)
            case channel.Peek(question):
                self._outbox.put_nowait(channel.Peeked(question))

    def _end(self, attempt, outcome):
        if self._runs.pop(attempt, None) is not None:
            self._counts["ended"] += 1
            self._report(attempt, outcome)

    def _report(self, attempt, news):
        number = channel.OUTCOME_NUMBER
        if not isinstance(news, channel.Outcome):
            number = self._runs[attempt] = self._runs[attempt] + 1
        report = self._unacknowledged[attempt, number] = channel.Report(attempt, number, time.time(), news)
        self._outbox.put_nowait(report)


class LightAgents:
    def __init__(self, pipe):
        self._pipe = pipe

    def counts(self):
        """Of the agents that are `connected`, the `connections` made, and the runs that have `started` and `ended`."""
        return self._order("count")

    def connect(self, machines):
        """Until that many are. They connect again whenever they are cut off."""
        self._order("connect", machines)
        wait_until(lambda: self.counts()["connected"] >= machines, "the light agents", timeout=1800, interval=0.2)

    def bring_back_owners(self, machines):
        """To that many, whose jobs are suspended. The owners of the rest go away."""
        self._order("owners", machines)

    def vacate(self):
        """The jobs of the machines whose owners are back."""
        self._order("vacate")

    def finish(self, jobs):
        """Begins to end that many of those that would run for ever."""
        self._order("finish", jobs)

    def _order(self, what, machines=0):
        self._pipe.send((what, machines))
        return self._pipe.recv()


@contextmanager
def light_agents(admin_home, machines, slots):
    """None is connected yet."""
    with closing(PoolClient(admin_home, Role.ADMIN)) as admin:
        secret = Invite.parse(admin.invite(InviteRequest(Role.MACHINE, "", machines, 86400))).secret
    spawning = multiprocessing.get_context("spawn")
    ours, theirs = spawning.Pipe()
    process = spawning.Process(target=_main, args=(admin_home, secret, machines, slots, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield LightAgents(ours)
    finally:
        process.kill()
        process.join()
        ours.close()


def _main(*details):
    raise_limit_on_open_files()
    uvloop.run(_serve(*details))


async def _serve(home, secret, machines, slots, pipe):
    credentials, counts = load_credentials(home), Counter()
    tls = {"ssl": client_context(credentials.authority), "server_hostname": MANAGER_NAME}
    agents = []
    turnover = Turnover(agents)
    agents += (LightAgent(f"light-{number:05}", slots, counts, turnover.end_one) for number in range(machines))
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    async with session, asyncio.TaskGroup() as tasks:
        way = Way(session, credentials.addresses[0], tls, asyncio.Semaphore(_CONNECTING_AT_ONCE))
        begun = 0
        while True:
            what, many = await asyncio.to_thread(pipe.recv)
            if what == "connect":
                for agent in agents[begun:many]:
                    tasks.create_task(agent.run(way, secret))
                begun = max(begun, many)
            elif what == "owners":
                for number, agent in enumerate(agents):
                    agent.set_owner_back(number < many)
            elif what == "vacate":
                for agent in agents:
                    agent.vacate_if_owner_back()
            elif what == "finish":
                turnover.begin(many)
            pipe.send(counts)
