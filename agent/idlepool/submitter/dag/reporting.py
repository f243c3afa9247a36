"""What the manager is told of a DAG's own job: that it has started, how far it is, and how it ended."""

import logging
import math
import time
from collections.abc import Callable

from idlepool import clock
from idlepool.errors import UserError
from idlepool.formats.dag import DagStatus
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel, local_jobs
from idlepool.protocol.api import Action, LocalJob, Selection
from idlepool.protocol.channel import AdJson
from idlepool.protocol.files import Outputs
from idlepool.protocol.ids import AttemptId, JobPattern, VacateCode
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.dag import summary
from idlepool.submitter.dag.core import DagCore
from idlepool.submitter.dag.shell import apart, patiently

log = logging.getLogger(__name__)

_UPDATE_SECONDS = 1.0
_STOPPED = channel.Evicted("it was told to stop", VacateCode.STARTD_VACATE_COMMAND, RunUsage())


class Reporter:
    """It has one call under way at most, so the manager hears things in order, and a burst costs one call."""

    def __init__(self, core: DagCore, client: Callable[[], PoolClient], wake: Callable[[], None]) -> None:
        self._core, self._client, self._wake = core, client, wake
        self.is_calling = False
        self._told: dict[str, int | str] = {}
        self._told_at = clock.steady()
        self._reported: set[tuple[AttemptId, int]] = set()

    def repeat(self) -> None:
        self._told, self._reported = {}, set()

    def update(self, listed: LocalJob | None) -> float:
        """Returns in how many seconds to update again, if nothing happens."""
        if self.is_calling:
            return math.inf
        reports = [each for each in self._reports(listed) if (each.attempt, each.number) not in self._reported]
        changes = {
            name: value for name, value in summary.attributes(self._core).items() if self._told.get(name) != value
        }
        is_last = any(each.number == channel.OUTCOME_NUMBER for each in reports)
        pause = 0 if is_last else self._told_at + _UPDATE_SECONDS - clock.steady()
        if (due := changes if pause <= 0 else {}) or reports:
            self._reported |= {(each.attempt, each.number) for each in reports}
            if due:
                self._told, self._told_at = self._told | due, clock.steady()
            self.is_calling = True
            apart(self._call, due, reports)
        return pause if changes and not due else math.inf

    def _reports(self, listed: LocalJob | None) -> list[channel.Report]:
        if listed is None:
            return []
        core, now = self._core, time.time()
        if not listed.should_run:
            is_clearing_up = core.status == DagStatus.REMOVED and core.conclusion is None
            return [] if is_clearing_up else [channel.Report(listed.attempt, channel.OUTCOME_NUMBER, now, _STOPPED)]
        reports = [] if listed.started else [channel.Report(listed.attempt, 1, now, channel.Started())]
        if core.conclusion:
            finished = channel.Finished(core.exit_code, None, RunUsage(), Outputs())
            reports.append(channel.Report(listed.attempt, channel.OUTCOME_NUMBER, now, finished))
        return reports

    def _call(self, changes: AdJson, reports: list[channel.Report]) -> None:
        edit = Action("edit", Selection([JobPattern(self._core.id, 0)]), changes=changes)
        calls: list[Callable[[], object]] = [lambda: self._client().act(edit)] if changes else []
        calls += [lambda: local_jobs.report(self._client(), reports)] if reports else []
        for call in calls:
            try:
                patiently(call)
            except UserError as refusal:
                log.warning("The manager takes no news of DAG %d: %s", self._core.id, refusal)
        self.is_calling = False
        self._wake()
