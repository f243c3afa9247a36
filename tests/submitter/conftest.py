import re
from contextlib import closing

import pytest

from idlepool.formats.userlog import Held, Submitted
from idlepool.home import Home
from idlepool.protocol.api import Delivery, Refusal
from idlepool.protocol.files import Outputs
from idlepool.protocol.https import Refused
from idlepool.protocol.ids import JobId
from idlepool.submitter.courier import deliver
from idlepool.submitter.destination import Destination
from idlepool.submitter.ledger import Ledger
from idlepool.submitter.writing import enclosed_or
from rigs.api_callers import entry_for


class Submitter:
    """A real ledger and submit folder. Each delivery opens the ledger anew, as a restarted shadow does."""

    def __init__(self, root):
        self.home, self.folder, self.store = Home.at(root / "home"), root / "work", {}
        self.folder.mkdir(parents=True)
        self.log = self.folder / "job.log"

    def job(self, cluster=1, *, outputs=(), abandoned=False, **permitted):
        """Two events, of which the second brings stdout and `outputs`. Each file holds its own name."""
        usual = {"folder": str(self.folder), "log": str(self.log), "stdout": str(self.folder / f"out.{cluster}")}
        with closing(Ledger(self.home)) as ledger:
            ledger.record({cluster: [Destination(**usual | permitted)]}, 0)
        files = Outputs(self._stored("stdout"), files=tuple(map(self._stored, outputs)))
        return [
            Delivery(0, JobId(cluster, 0), 1, 1e9, Submitted("laptop"), None, abandoned),
            Delivery(0, JobId(cluster, 0), 2, 1e9, Held("why", 1, 0), files, abandoned),
        ]

    def deliver(self, deliveries, enclosed=None):
        with closing(Ledger(self.home)) as ledger:
            return deliver(deliveries, ledger, enclosed_or(self._fetch, enclosed or {}))

    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file() and path != self.log)
        return {str(path.relative_to(self.folder)): path.read_text() for path in found}

    def events(self):
        """Each event's code and cluster."""
        return [tuple(map(int, each)) for each in re.findall(r"(\d{3}) \((\d{3})\.", self.log.read_text())]

    def _stored(self, name):
        entry = entry_for(name, name.encode())
        self.store[entry.sha256] = name.encode()
        return entry

    def _fetch(self, entry, into):
        if entry.sha256 not in self.store:
            raise Refused(404, Refusal("the manager's store has no such file"))
        into.write(self.store[entry.sha256])


@pytest.fixture
def new_submitter(tmp_path):
    return lambda name: Submitter(tmp_path / str(name))


@pytest.fixture
def submitter(new_submitter):
    return new_submitter("submitter")
