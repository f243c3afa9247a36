"""How much each process grows while a 5 GB file goes from the submitter to a job and back."""

import filecmp
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from figures import Figure
from rigs.pool import ALWAYS, IDLEPOOL, Account, Pool

_BYTES = 5 * 10**9
_PIECE_BYTES = 10**6
_COPIES = 6
"""The input and the output, each at the submitter and in the store; scratch; and the cache."""
_COMMANDS = "transfer_input_files = data\nrequest_disk = 6 GB"


def measure(folder: Path) -> Iterator[Figure]:
    needed = (_COPIES + 2) * _BYTES
    if shutil.disk_usage(folder).free < needed:
        raise SystemExit(f"large_file needs {needed / 1e9:.0f} GB free in {folder.parent}")
    with Pool(folder) as pool:
        pool.manager.start()
        desk, researcher = pool.workstation("desk", ALWAYS + "MinimumSandbox = full\n"), pool.researcher()
        data = researcher.write("data", "small")
        researcher.write("job.sh", "#!/bin/sh\nmv data result && printf . >> result\n")
        researcher.write("job.sub", f"executable = job.sh\n{_COMMANDS}\nqueue\n")

        def round_trip(cluster: int) -> dict[str, int]:
            peaks: dict[str, int] = {}
            for command in (["submit", "job.sub"], ["wait", str(cluster), "--timeout", "1800"]):
                running = _start(researcher, command)
                while running.poll() is None:
                    watched = {command[0]: running, "manager": pool.manager.process, "agent": desk.process}
                    for name, process in (watched | {"shadow": researcher.shadow()}).items():
                        peaks[name] = max(peaks.get(name, 0), _peak_bytes(process.pid) if process else 0)
                    time.sleep(0.02)
                assert running.returncode == 0, command
            return peaks

        before = round_trip(1)
        with data.open("wb") as file:
            for _ in range(_BYTES // _PIECE_BYTES):
                file.write(os.urandom(_PIECE_BYTES))
        began = time.monotonic()
        after = round_trip(2)
        seconds = time.monotonic() - began
        with data.open("ab") as file:
            file.write(b".")
        assert filecmp.cmp(data, researcher.folder / "result", shallow=False)
    for name in ("submit", "manager", "agent", "shadow"):
        yield Figure(f"Growth while 5 GB goes to a job and back: {name}", (after[name] - before[name]) / 1e6, "MB", 100)
    yield Figure("From submit until the 5 GB are back", seconds, "s")


def _start(account: Account, command: list[str]) -> psutil.Popen:
    return psutil.Popen([IDLEPOOL, *command], cwd=account.folder, env=account.env, stdout=subprocess.DEVNULL)


def _peak_bytes(pid: int) -> int:
    with suppress(OSError, IndexError):  # It has just ended.
        return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) << 10
    return 0
