"""What a job's ad asks of the starter."""

import signal
from dataclasses import dataclass

from idlepool.classad import ClassAd
from idlepool.formats.arguments import split_arguments, split_environment
from idlepool.formats.endings import SIGNAL_NUMBERS
from idlepool.formats.submit.file_lists import is_url, split_file_list
from idlepool.protocol.channel import Offer
from idlepool.protocol.checkpoints import STANDARD_EXIT_CODE, STANDARD_UNIVERSE
from idlepool.protocol.files import stream_name
from idlepool.protocol.output_routes import OutputRoutes
from idlepool.workstation.starter.checkpointing import Checkpointing


@dataclass(frozen=True)
class JobSpec:
    argv: list[str]
    environment: dict[str, str]
    keeps_stdout: bool
    keeps_stderr: bool
    merges_streams: bool
    stream_names: tuple[str | None, str | None]
    routes: OutputRoutes
    input_urls: list[str]
    output_destination: str
    required_exit_code: object
    """If set, the files come back only from a run that ends with it."""
    shared_folder: str
    """If set, the job runs there and not in scratch."""
    kill_signal: int
    is_shell_command: bool
    checkpointing: Checkpointing

    @classmethod
    def of(cls, offer: Offer) -> "JobSpec":
        """Raises ValueError for an ad that describes no job that could run."""
        ad = ClassAd.from_json(offer.ad)
        executable = offer.inputs.executable
        shared_folder = _text(ad, "Iwd") if _text(ad, "ShouldTransferFiles").upper() == "NO" else ""
        program = f"./{executable.name}" if executable and not shared_folder else _text(ad, "Cmd")
        only_on_success = _text(ad, "WhenToTransferOutput").upper() == "ON_SUCCESS"
        stdout, stderr = stream_name(ad, "Out"), stream_name(ad, "Err")
        merged = stdout is not None and stdout == stderr
        return cls(
            argv=[program, *split_arguments(_text(ad, "Arguments"))],
            environment=split_environment(_text(ad, "Environment")),
            keeps_stdout=stdout is not None,
            keeps_stderr=stderr is not None and not merged,
            merges_streams=merged,
            stream_names=(stdout, None if merged else stderr),
            routes=OutputRoutes.of(ad),
            input_urls=list(filter(is_url, split_file_list(_text(ad, "TransferInput")))),
            output_destination=_text(ad, "OutputDestination"),
            required_exit_code=ad.get("JobSuccessExitCode", 0) if only_on_success else None,
            shared_folder=shared_folder,
            kill_signal=local_signal(str(ad.get("KillSig"))),
            is_shell_command=ad.get("IsShellCommand") is True and bool(_text(ad, "Arguments")),
            checkpointing=_checkpointing(ad),
        )


def _checkpointing(ad: ClassAd) -> Checkpointing:
    is_standard = ad.evaluate("JobUniverse") == STANDARD_UNIVERSE
    exit_code = STANDARD_EXIT_CODE if is_standard else ad.evaluate("SuccessCheckpointExitCode")
    signal_name = "SIGUSR2" if is_standard else _text(ad, "CheckpointSig")
    interval, count = ad.evaluate("CheckpointInterval"), ad.evaluate("NumCkpts")
    names_files = "TransferCheckpoint" in ad and not is_standard
    return Checkpointing(
        is_standard=is_standard,
        exit_code=exit_code if isinstance(exit_code, int) else None,
        signal=local_signal(signal_name) if signal_name else None,
        interval_seconds=interval if isinstance(interval, int | float) and interval > 0 else None,
        files=list(split_file_list(_text(ad, "TransferCheckpoint"))) if names_files else None,
        saves_when_evicted=_text(ad, "WhenToTransferOutput").upper() == "ON_EXIT_OR_EVICT",
        count_so_far=count if isinstance(count, int) else 0,
    )


def local_signal(name: str) -> int:
    """By name, because systems number signals differently. One that Windows lacks keeps its Linux number."""
    return signal.Signals.__members__.get(name) or SIGNAL_NUMBERS.get(name) or signal.SIGTERM


def _text(ad: ClassAd, name: str) -> str:
    value = ad.evaluate(name) if name in ad else ""
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"{name} is not a string of text")
    return value
