"""condor_rm, condor_hold and condor_release."""

from typing import Literal, NamedTuple

import click
from msgspec.structs import replace

from idlepool.cli.ad_text import all_of, constraint_option
from idlepool.cli.choosing import jobs_argument, selection_of
from idlepool.cli.condor.tool import Tool
from idlepool.home import Home
from idlepool.protocol.api import Action, Selection
from idlepool.protocol.ids import HoldCode, JobId, JobPattern, JobStatus
from idlepool.protocol.pool_client import PoolClient
from idlepool.submitter.summon import summon_shadow
from idlepool.text import printable

_HELD_FROM_THE_START = f"JobStatus == {JobStatus.HELD:d} && HoldReasonCode == {HoldCode.SUBMITTED_ON_HOLD:d}"


class _Deed(NamedTuple):
    verb: Literal["remove", "expel", "hold", "release"]
    done: str
    leads_to: str
    """The state in which it has been done already."""
    otherwise: str

    @property
    def infinitive(self) -> str:
        return "remove" if self.verb == "expel" else self.verb


_REMOVE = _Deed("remove", "marked for removal", "removed", "cannot be removed")
_EXPEL = _Deed("expel", "removed locally (remote state unknown)", "", "not in `X' state to be forcibly removed")
_HOLD = _Deed("hold", "held", "held", "cannot be held, since it has ended")
_RELEASE = _Deed("release", "released", "", "not held to be released")


def _tool(name: str, deed: _Deed, summary: str) -> click.Command:
    @click.command(name, cls=Tool, help=summary, lacks="addr long totals subcode version", habits={"a": "all"})
    @jobs_argument
    @click.option("--all", "all_mine", is_flag=True, help="All of your jobs.")
    @constraint_option
    @click.option("--reason", default="", help="Why, for the job's log.")
    def command(
        words: tuple[str, ...], all_mine: bool, constraints: tuple[str, ...], reason: str, forcex: bool = False
    ) -> int:
        if (words and all_mine) or not (words or all_mine or constraints):
            raise click.UsageError("Name some jobs or users, or give -constraint, or -all.")
        selection = selection_of(words, constraints)
        if constraints and any(each.proc is not None for each in selection.patterns):
            # HTCondor would act on that job, and on every other that fits.
            raise click.UsageError("-constraint goes with clusters and users, but not with a single job's id.")
        client = PoolClient(Home.current())
        selection.everyone = client.is_admin and not (words or all_mine)
        written = constraints[0] if len(constraints) == 1 else " && ".join(f"({each})" for each in constraints)
        try:
            return int(not _Doing(client, _EXPEL if forcex else deed, printable(reason)).to(selection, written))
        finally:
            summon_shadow(Home.current())

    return command


class _Doing(NamedTuple):
    client: PoolClient
    deed: _Deed
    reason: str

    def to(self, selection: Selection, constraint: str) -> bool:
        """As in HTCondor, each cluster and user must reach a job, and so must one of the single jobs."""
        if constraint:
            return self._tell_of_group(f" matching constraint ({constraint})", self._reaches(selection))
        groups = [(f' of user "{user}"', Selection(users=[user])) for user in selection.users]
        if not groups and not selection.patterns:
            if self._reaches(selection):
                return self._tell_of_group("", True)
            return _tell(False, f"There are no jobs in the queue to {self.deed.infinitive}") or self.deed is not _EXPEL

        affected = self._act(Selection(selection.patterns)) if selection.patterns else []
        reached = {JobPattern(job.cluster, proc) for job in affected for proc in (job.proc, None)}
        of_jobs, of_groups = [], []
        for pattern in selection.patterns:
            is_done = pattern in reached or self._needs_nothing(Selection([pattern]))
            if pattern.proc is None:
                of_groups.append(self._tell_of_group(f" in cluster {pattern}", is_done))
            else:
                of_jobs.append(_tell(is_done, f"Job {pattern} {self.deed.done if is_done else self._why_not(pattern)}"))
        of_groups += [self._tell_of_group(words, self._reaches(group)) for words, group in groups]
        return all(of_groups) and (any(of_jobs) or not of_jobs)

    def _act(self, selection: Selection) -> list[JobId]:
        return self.client.act(Action(self.deed.verb, selection, self.reason))

    def _reaches(self, selection: Selection) -> bool:
        return bool(self._act(selection)) or self._needs_nothing(selection)

    def _needs_nothing(self, selection: Selection) -> bool:
        if self.deed is _EXPEL and selection.patterns and not selection.constraint:
            # Scripts run this straight after a removal, and here a removed job leaves the queue at once.
            gone = replace(selection, attributes=["JobStatus"])
            return not self.client.batches(selection) and bool(self.client.history(gone, 1))
        # HTCondor lets a user hold a job once, even if it was submitted on hold.
        held = replace(selection, constraint=all_of([selection.constraint or "true", _HELD_FROM_THE_START]))
        return self.deed is _HOLD and bool(self.client.batches(held))

    def _why_not(self, job: JobPattern) -> str:
        if not (left := self.client.batches(Selection([job]))):
            return "not found"
        return f"already {self.deed.done}" if getattr(left[0], self.deed.leads_to, 0) else self.deed.otherwise

    def _tell_of_group(self, words: str, is_done: bool) -> bool:
        if is_done:
            return _tell(True, f"All jobs{words} have been {self.deed.done}")
        return _tell(False, f"Couldn't find/{self.deed.infinitive} all jobs{words}")


def _tell(is_done: bool, line: str) -> bool:
    click.echo(printable(line), err=not is_done)
    return is_done


condor_rm = _tool("condor_rm", _REMOVE, "Remove jobs from the queue.")
condor_rm.params.append(click.Option(["--forcex"], is_flag=True, help="Drop removed jobs that are still in the queue."))
condor_hold = _tool("condor_hold", _HOLD, "Stop jobs, and keep them back until released.")
condor_release = _tool("condor_release", _RELEASE, "Let held jobs run again.")
