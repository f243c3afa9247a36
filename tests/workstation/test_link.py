"""An agent's link to a manager that is not there."""

import asyncio
import socket
from contextlib import suppress

from idlepool.home import Home
from idlepool.manager.authority import Authority
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import Credentials, save_credentials
from idlepool.workstation.link import ManagerLink

TRIES = 16


def test_agents_try_ever_less_often_and_not_in_step(tmp_path, monkeypatch):
    async def waits_of_one_agent():
        waits, enough, real = [], asyncio.Event(), asyncio.sleep

        async def sleep(seconds):
            waits.append(seconds)
            if len(waits) == TRIES:
                enough.set()
            await real(0)

        with monkeypatch.context() as patch:
            patch.setattr(asyncio, "sleep", sleep)
            running = asyncio.create_task(ManagerLink(home, lambda event: None, lambda peek: None).run())
            await enough.wait()
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
        return waits[:TRIES]

    home = Home.at(tmp_path / "home")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        blank = Credentials.blank((f"127.0.0.1:{deaf.getsockname()[1]}",), Authority(tmp_path).certificate_pem)
        save_credentials(home, blank.with_token(Role.MACHINE, "token"))
        first, second = (asyncio.run(waits_of_one_agent()) for _ in range(2))
    for waits in (first, second):
        assert waits[0] <= 0.2 and all(15 <= wait <= 30 for wait in waits[-4:])
    assert not set(first) & set(second)
