"""Each job's story as the manager commits it, and the user log and outputs that must come to tell the same."""

import re
from collections import deque
from datetime import datetime

from idlepool.formats import userlog
from idlepool.protocol.ids import JobId
from rigs.simulated_user import output_of

_END_OF_EVENT = b"\n...\n"
_JOB_OF_EVENT = re.compile(rb"\d{3} \((\d+)\.(\d+)\.000\) ")
_INTERRUPTIONS = {userlog.Held: "held", userlog.Aborted: "over"}
_ENDINGS = {userlog.Evicted: "idle", userlog.Requeued: "idle", userlog.Terminated: "over", **_INTERRUPTIONS}
_ASIDES = {
    userlog.Remark: ("idle", "running", "suspended", "held"),
    userlog.FileTransfer: ("idle", "running", "suspended"),
    userlog.AttributeChanged: ("idle", "running", "suspended", "held"),
}
_LEGAL_STORY = {
    "new": {userlog.Submitted: "idle"},
    "idle": {userlog.Executing: "running", **_INTERRUPTIONS},
    "running": {userlog.Suspended: "suspended", **_ENDINGS},
    "suspended": {userlog.Unsuspended: "running", **_ENDINGS},
    "held": {userlog.Released: "idle", userlog.Aborted: "over"},
    "over": {},
}


class Story:
    def __init__(self, job, ad, host, dag):
        self.job, self.ad, self.host, self.dag = job, ad, host, dag
        self.is_dag = "DAG_File" in ad
        self.events, self.stage = [], "new"
        self.unlogged = deque()
        """The text of each event that is not yet in the user log. A DAG's own job has no log."""
        self.last_offer = self.output = self.exit_code = None
        self.has_checkpoint = self.is_unwanted = self.is_removed = False

    @property
    def has_failed(self):
        return self.is_removed or bool(self.exit_code)

    @property
    def has_come_home_well(self):
        return self.exit_code == 0 and not self.unlogged

    @property
    def may_lack_events(self):
        """What cannot be written for a removed job is dropped, so that `rm` always gets rid of it."""
        return self.is_removed and "submitter's disk" in self.host.world.plan.faults

    def add(self, write):
        event = write.event
        self.events.append(event)
        assert write.number == len(self.events), f"the events of {self.job} are misnumbered"
        if isinstance(event, userlog.Aside):
            is_legal = self.stage in _ASIDES.get(type(event), ("running", "suspended")) or self.is_dag
        else:
            is_legal = type(event) in _LEGAL_STORY[self.stage]
            self.stage = _LEGAL_STORY[self.stage].get(type(event))
        assert is_legal, f"{self.job} has an impossible story: {[type(each).__name__ for each in self.events]}"
        if isinstance(event, userlog.Checkpointed | userlog.Remark):
            self.has_checkpoint = isinstance(event, userlog.Checkpointed)
        if not self.is_dag:
            self.unlogged.append(userlog.render(event, *self.job, datetime.fromtimestamp(write.at)).encode())

    def note_logged(self, text):
        while self.may_lack_events and text in self.unlogged and self.unlogged[0] != text:
            self.unlogged.popleft()
        assert self.unlogged and self.unlogged.popleft() == text, f"the log has an event out of turn: {text[:70]}"
        if self.output and not self.unlogged and not self.may_lack_events:
            path = output_of(self.host, self.job)
            assert path.exists() and path.read_bytes() == self.output, f"{self.job} is logged without its output"


class LogReader:
    def __init__(self, host, stories):
        self._host, self._stories = host, stories
        self._seen, self._read_to = b"", 0

    def catch_up(self):
        if (logged := self._host.disk.logged) is self._seen:
            return
        # Half an event that there is no room to finish is taken back.
        must_stay = self._seen[: self._read_to] if self._host.is_full else self._seen
        assert logged.startswith(must_stay), "the log has been rewritten"
        self._seen = logged
        while (end := logged.find(_END_OF_EVENT, self._read_to)) >= 0:
            text, self._read_to = logged[self._read_to : end + len(_END_OF_EVENT)], end + len(_END_OF_EVENT)
            found = _JOB_OF_EVENT.match(text)
            assert found, f"the log is garbled: {text[:70]}"
            self._stories[JobId(*map(int, found.groups()))].note_logged(text)

    @property
    def is_torn(self):
        return self._read_to < len(self._seen)
