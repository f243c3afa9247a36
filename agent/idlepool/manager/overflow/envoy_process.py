"""The manager's end of its envoy. Whatever the envoy does, an errand ends in an answer."""

import asyncio
import shutil
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec

from idlepool.durable import private_folder
from idlepool.manager.overflow.errands import BINDINGS, Answer, Errand, Failed
from idlepool.protocol.channel import MAX_MESSAGE_BYTES
from idlepool.relaunch import is_bundled, module_command

_SECONDS_TO_START = 30
_decode = msgspec.json.Decoder(Answer).decode


def lack_of_bindings() -> str:
    if sys.platform != "linux":
        return "overflow needs a manager on Linux"
    if find_spec(BINDINGS):
        return ""
    where = "the installers leave them out, so run the manager from" if is_bundled() else "at the manager, run"
    return f"overflow needs the HTCondor bindings: {where} `pip install 'idlepool[htcondor]'`"


class EnvoyProcess:
    def __init__(self, parent: Path, command: list[str] | None = None) -> None:
        self._parent = parent
        self._command = command or module_command("idlepool.manager.overflow.envoy")
        self._process: asyncio.subprocess.Process | None = None
        self.folder = parent

    async def ask(self, errand: Errand) -> Answer:
        if lack := lack_of_bindings():
            return Failed(lack)
        started = asyncio.get_running_loop().time()
        try:
            async with asyncio.timeout(errand.seconds + _SECONDS_TO_START):
                process = self._process if self._process and self._process.returncode is None else await self._start()
                assert process.stdin and process.stdout
                process.stdin.write(msgspec.json.encode(errand) + b"\n")
                await process.stdin.drain()
                answer: Answer = _decode(await process.stdout.readuntil())
                return answer
        except (OSError, EOFError, asyncio.LimitOverrunError, msgspec.DecodeError) as failure:
            await self.close()
            if asyncio.get_running_loop().time() - started >= errand.seconds:
                return Failed(f"there was no answer in {errand.seconds} s")
            detail = "" if isinstance(failure, EOFError) else f" ({failure})"
            return Failed(f"the process that holds the HTCondor bindings broke off{detail}; see the manager's log")

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                process.kill()
            await process.communicate()
            await asyncio.to_thread(shutil.rmtree, self._parent, ignore_errors=True)

    async def _start(self) -> asyncio.subprocess.Process:
        # In a new folder, since the envoy of a manager that was killed may still be at its last errand.
        await asyncio.to_thread(shutil.rmtree, self._parent, ignore_errors=True)
        self.folder = Path(tempfile.mkdtemp(dir=private_folder(self._parent)))
        pipe = asyncio.subprocess.PIPE
        self._process = await asyncio.create_subprocess_exec(
            *self._command, stdin=pipe, stdout=pipe, cwd=self.folder, limit=MAX_MESSAGE_BYTES, start_new_session=True
        )
        return self._process
