"""The calling end of the control socket."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from idlepool.errors import UserError
from idlepool.workstation.control.messages import Answer, MachineStatus, Report, Request, Watch
from idlepool.workstation.control.transport import Connection, dial

_ANSWER_SECONDS = 10


class AgentNotRunning(UserError):
    def __init__(self) -> None:
        super().__init__("no agent is running here", fix="Start one with `idlepool agent`.")


class ControlClient:
    def __init__(self, socket_path: Path) -> None:
        self._socket_path = socket_path

    def ask(self, request: Request) -> MachineStatus:
        """Carry out a request, and return the status that follows from it."""
        with closing(self.connect(request, _ANSWER_SECONDS)) as connection:
            for status in _statuses(connection):
                return status
        raise AgentNotRunning

    def watch(self) -> Iterator[MachineStatus]:
        """The status now and at each change. Ends when the agent does."""
        with closing(self.connect(Watch(), None)) as connection:
            yield from _statuses(connection)

    def connect(self, request: Request | Report, timeout: float | None) -> Connection:
        try:
            connection = dial(self._socket_path, timeout)
        except OSError:
            raise AgentNotRunning from None
        try:
            connection.sendall(msgspec.json.encode(request) + b"\n")
        except OSError:
            connection.close()
            raise AgentNotRunning from None
        return connection


def _statuses(connection: Connection) -> Iterator[MachineStatus]:
    with connection.makefile("rb") as lines:
        try:
            for line in lines:
                answer = msgspec.json.decode(line, type=Answer)
                if answer.status is None:
                    raise UserError(answer.refusal, fix=answer.fix)
                yield answer.status
        except TimeoutError:
            raise UserError("the agent does not answer", fix="Restart it.") from None
        except ConnectionError:
            return
