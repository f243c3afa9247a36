"""What a job that has ended sends home, and whether it is finished or to be held."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from idlepool.formats.endings import exit_code_in_words
from idlepool.formats.userlog import RunUsage
from idlepool.protocol import channel
from idlepool.protocol.files import Outputs
from idlepool.protocol.harvest import Harvest, UnfitOutput, harvest
from idlepool.protocol.ids import HoldCode
from idlepool.workstation.sandbox import reclaim
from idlepool.workstation.sandbox.interface import Exit
from idlepool.workstation.starter import excess
from idlepool.workstation.starter.job_spec import JobSpec
from idlepool.workstation.starter.remote import RemoteFiles
from idlepool.workstation.starter.restarts import Ending
from idlepool.workstation.starter.url_files import UrlFiles
from idlepool.workstation.starter.web_address import Hopeless
from idlepool.workstation.starter.workspace import Workspace

_LONGEST_STREAM_OF_A_STOPPED_JOB = 1 << 20


class SavedResult(msgspec.Struct):
    """Needs no fsync: should a power cut spoil an output, its hash no longer fits and the job runs again."""

    offer: channel.Offer
    outcome: channel.Finished | channel.Faulted


def ending_in_words(ended: Exit) -> str:
    return exit_code_in_words(ended.code) if ended.code is not None else f"signal {ended.signal}"


@dataclass(frozen=True)
class Results:
    _offer: channel.Offer
    _spec: JobSpec
    _workspace: Workspace
    _urls: UrlFiles
    _usage: Callable[[Outputs], RunUsage]
    _remote: RemoteFiles

    def save(self, ending: Ending) -> channel.Finished | channel.Faulted:
        workspace, spec = self._workspace, self._spec
        reclaim(workspace.folder)
        if ending.exit.excess and ending.exit.excess.resource == "disk":
            workspace.cut_streams(_LONGEST_STREAM_OF_A_STOPPED_JOB)
        outcome = self._outcome(ending, workspace.streams(stdout=spec.keeps_stdout, stderr=spec.keeps_stderr))
        saved = SavedResult(msgspec.structs.replace(self._offer, enclosed={}), outcome)
        with suppress(OSError):  # On a full disk the result can still be sent.
            workspace.result_file.write_bytes(msgspec.json.encode(saved))
        return outcome

    def _outcome(self, last: Ending, streams: Outputs) -> channel.Finished | channel.Faulted:
        """A job that is held still has its stdout and stderr sent home: they are what will explain it."""
        ended = last.exit
        if last.hold:
            return channel.Faulted(*last.hold, self._usage(streams), streams)
        if ended.excess:
            code, subcode = HoldCode.JOB_OUT_OF_RESOURCES, excess.HOLD_SUBCODES[ended.excess.resource]
            return channel.Faulted(excess.in_words(ended.excess), code, subcode, self._usage(streams), streams)
        ending = ending_in_words(ended)
        outputs = streams
        try:
            names, left_behind = self._harvest(ended, ending)
            files = tuple(self._workspace.entry_for(name) for name in names if not self._urls.takes(name))
            outputs = msgspec.structs.replace(streams, files=files)
            if self._spec.checkpointing.is_standard:
                outputs = self._remote.finish(outputs)
            self._urls.send(self._workspace, names)
        except (UnfitOutput, Hopeless) as unfit:
            reason = f"{unfit} (the job ended with {ending})"
            return channel.Faulted(reason, HoldCode.TRANSFER_OUTPUT_ERROR, unfit.subcode, self._usage(outputs), outputs)
        remark = left_behind and f"Left behind: {left_behind}"
        return channel.Finished(ended.code, ended.signal, self._usage(outputs), outputs, remark)

    def _harvest(self, ended: Exit, ending: str) -> Harvest:
        spec = self._spec
        if spec.shared_folder:
            return Harvest([], "")
        if spec.required_exit_code is not None and ended.code != spec.required_exit_code:
            return Harvest([], f"all files, for when_to_transfer_output = ON_SUCCESS and {ending}")
        return harvest(self._workspace.survey(), spec.routes)
