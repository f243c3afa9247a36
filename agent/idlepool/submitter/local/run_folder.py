"""One attempt's folder, which is all that the shadow and the attempt's keeper share. Either may die at any point."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from idlepool.durable import write_file
from idlepool.protocol import channel
from idlepool.protocol.ids import AttemptId

if TYPE_CHECKING:
    import psutil  # Every shadow imports this file, and most have no local job.


class RunFolder:
    def __init__(self, path: Path) -> None:
        attempt = AttemptId.parse(path.name)
        assert attempt is not None
        self.path, self.attempt = path, attempt
        self.mark = hashlib.sha256(os.fsencode(path)).hexdigest()[:24]
        self.program = path / "program.json"
        self.lock = path / "lock"
        """Held by the keeper while it lives."""
        self.begun = path / "begun"
        """Made before the job starts, so that no second keeper starts it again."""
        self.stop = path / "stop"
        self.started = path / "started.json"
        self.outcome = path / "outcome.json"
        self._first_process = path / "process"

    def note_start(self, pid: int) -> None:
        import psutil

        with suppress(psutil.Error):
            self._first_process.write_text(f"{pid} {psutil.Process(pid).create_time()}")
        self._write(self.started, 1, channel.Started())

    def conclude(self, outcome: channel.Outcome) -> None:
        self._write(self.outcome, channel.OUTCOME_NUMBER, outcome)

    def reports(self) -> list[channel.Report]:
        # The outcome is looked for first, so that it is never found without a start that came before it.
        files = [file for file in (self.outcome, self.started) if file.exists()]
        return [msgspec.json.decode(file.read_bytes(), type=channel.Report) for file in reversed(files)]

    def processes(self) -> "set[psutil.Process]":
        import psutil

        from idlepool.submitter.local.processes import marked

        found = []
        with suppress(OSError, ValueError, psutil.Error):
            pid, born = self._first_process.read_text().split()
            if (first := psutil.Process(int(pid))).create_time() == float(born):
                found.append(first)
        return marked(self.mark, found)

    def kill_processes(self) -> None:
        from idlepool.submitter.local.processes import kill_all

        kill_all(self.processes)

    def _write(self, file: Path, number: int, news: channel.News) -> None:
        write_file(file, msgspec.json.encode(channel.Report(self.attempt, number, time.time(), news)))
