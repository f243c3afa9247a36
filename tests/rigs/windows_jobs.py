"""Starts real jobs in the Windows sandbox, from inside Windows."""

import itertools
import time
from dataclasses import replace

from idlepool.workstation.sandbox.interface import Launch, Level
from idlepool.workstation.windows.sandbox import wipe
from idlepool.workstation.windows.sandbox.starting import start_job


class Jobs:
    """They run at normal priority unless asked, because the machine may be busy with other tests."""

    def __init__(self, root, level=Level.NONE):
        self.root, self.level = root, level
        self._numbers = itertools.count()
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for job, folder in self._started:
            job.kill()
            job.ended.result(30)
            wipe(folder)

    def launch(self, name, text, *arguments, **changes):
        self.folder = self.root / f"attempt {next(self._numbers)}"
        self.scratch, self.output = self.folder / "work", self.folder / "output"
        self.scratch.mkdir(parents=True)
        (self.scratch / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        launch = Launch(self.scratch, [f"./{name}", *arguments], {}, None, self.output, self.output, 1, 500)
        return replace(launch, **changes)

    def start(self, *what, idle=False, **changes):
        job = start_job(self.launch(*what, **changes), self.level, idle=idle)
        self._started.append((job, self.folder))
        return job

    def run(self, *what, **changes):
        return self.start(*what, **changes).ended.result(60)

    @property
    def printed(self):
        return self.output.read_text("utf-8", errors="replace")

    def until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, self.printed
            time.sleep(0.02)
