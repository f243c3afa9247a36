"""The one table of submit commands: their spellings, and what the pool does about each."""

from enum import Enum, auto
from typing import NamedTuple

from idlepool.text import closest


class Standing(Enum):
    WORKS = auto()
    NO_EFFECT = auto()
    """The job is still of use without it, so it gets a warning."""
    UNSUPPORTED = auto()
    """The job would run wrongly without it, so it is refused."""


class Command(NamedTuple):
    name: str
    standing: Standing = Standing.WORKS
    attribute: str = ""
    """The job attribute that it sets. `+Attribute = ...` counts as the command, and passes the same checks."""
    aliases: tuple[str, ...] = ()
    is_text: bool = False
    """Whether the attribute is a string, which `+Attribute` gives in quotes."""
    met_by: tuple[str, ...] = ()
    """Values that ask for what the pool does anyway."""
    instead: str = ""
    """What happens, or what to do, for want of the command."""

    def spellings(self) -> tuple[str, ...]:
        """Lower-case macro names. Of those that a file sets, the first counts."""
        override = (f"my.{self.attribute.lower()}",) if self.attribute else ()
        return (*override, self.name, self.name.replace("_", ""), *self.aliases)


TRUE_WORDS = ("true", "yes", "t", "y", "1")
FALSE_WORDS = ("false", "no", "f", "n", "0")
SINGULAR_INPUT = "transfer_input_file"


def _text(name: str, attribute: str, *aliases: str) -> Command:
    return Command(name, attribute=attribute, aliases=aliases, is_text=True)


def _no_effect(names: str, instead: str = "", met_by: tuple[str, ...] = FALSE_WORDS) -> list[Command]:
    return [Command(name, Standing.NO_EFFECT, met_by=met_by, instead=instead) for name in names.split()]


def _unsupported(names: str, instead: str, met_by: tuple[str, ...] = FALSE_WORDS) -> list[Command]:
    return [Command(name, Standing.UNSUPPORTED, met_by=met_by, instead=instead) for name in names.split()]


_TABLE = [
    Command("universe", attribute="JobUniverse"),
    _text("executable", "Cmd", "cmd"),
    Command("shell"),
    Command("transfer_executable", attribute="TransferExecutable"),
    _text("arguments", "Arguments", "args", "arguments2"),
    _text("environment", "Environment", "env", "environment2"),
    Command("getenv", aliases=("get_env",)),
    _text("initialdir", "Iwd", "initial_dir", "iwd", "job_iwd"),
    _text("input", "In", "stdin"),
    _text("output", "Out", "stdout"),
    _text("error", "Err", "stderr"),
    _text("log", "UserLog", "userlog"),
    _text("transfer_input_files", "TransferInput", SINGULAR_INPUT),
    _text("transfer_output_files", "TransferOutput"),
    _text("transfer_output_remaps", "TransferOutputRemaps"),
    Command("request_cpus", attribute="RequestCpus"),
    Command("request_memory", attribute="RequestMemory"),
    Command("request_disk", attribute="RequestDisk"),
    Command("request_gpus", attribute="RequestGpus"),
    Command("machine_count", aliases=("node_count", "nodecount")),
    Command("want_job_networking", attribute="WantJobNetworking"),
    Command("readable_folders", attribute="WantReadableFolders"),
    Command("writable_folders", attribute="WantWritableFolders"),
    Command("requirements", attribute="Requirements"),
    Command("rank", attribute="Rank", aliases=("preferences",)),
    Command("priority", attribute="JobPrio", aliases=("prio",)),
    _text("batch_name", "JobBatchName", "jobbatchname"),
    Command("hold"),
    _text("kill_sig", "KillSig"),
    Command("job_max_vacate_time", attribute="JobMaxVacateTime"),
    _text("when_to_transfer_output", "WhenToTransferOutput"),
    _text("should_transfer_files", "ShouldTransferFiles"),
    _text("output_destination", "OutputDestination"),
    Command("preserve_relative_paths", attribute="PreserveRelativePaths"),
    Command("max_retries", attribute="JobMaxRetries"),
    Command("retry_until"),
    Command("success_exit_code", attribute="JobSuccessExitCode"),
    Command("on_exit_remove", attribute="OnExitRemove"),
    Command("on_exit_hold", attribute="OnExitHold"),
    Command("on_exit_hold_reason", attribute="OnExitHoldReason"),
    Command("on_exit_hold_subcode", attribute="OnExitHoldSubCode"),
    Command("periodic_hold", attribute="PeriodicHold"),
    Command("periodic_hold_reason", attribute="PeriodicHoldReason"),
    Command("periodic_hold_subcode", attribute="PeriodicHoldSubCode"),
    Command("periodic_release", attribute="PeriodicRelease"),
    Command("periodic_remove", attribute="PeriodicRemove"),
    Command("periodic_remove_reason", attribute="PeriodicRemoveReason"),
    Command("periodic_vacate", attribute="PeriodicVacate"),
    Command("periodic_vacate_reason", attribute="PeriodicVacateReason"),
    Command("periodic_vacate_subcode", attribute="PeriodicVacateSubCode"),
    Command("allowed_execute_duration", attribute="AllowedExecuteDuration"),
    Command("allowed_job_duration", attribute="AllowedJobDuration"),
    Command("retry_request_memory"),
    Command("retry_request_memory_increase"),
    Command("retry_request_memory_max"),
    Command("leave_in_queue", attribute="LeaveJobInQueue"),
    Command("nice_user", attribute="NiceUser"),
    _text("concurrency_limits", "ConcurrencyLimits"),
    Command("notification"),
    Command("checkpoint_exit_code", attribute="SuccessCheckpointExitCode"),
    _text("transfer_checkpoint_files", "TransferCheckpoint"),
    Command("checkpoint_signal", attribute="CheckpointSig", aliases=("checkpoint_sig",)),
    Command("want_checkpoint_signal", attribute="WantCheckpointSignal"),
    Command("checkpoint_interval", attribute="CheckpointInterval"),
    Command("expected_run_time", attribute="ExpectedRunTime"),
    _text("mpi_start", "MpiStart"),
    _text("software", "SoftwareFile"),
    _text("packages", "SoftwarePackages"),
    _text("container_image", "ContainerImage"),
    _text("docker_image", "DockerImage"),
    Command("docker_override_entrypoint", attribute="DockerOverrideEntrypoint"),
    Command("docker_network_type"),
    Command("docker_pull_policy"),
    Command("container_target_dir"),
    Command("container_service_names"),
    Command("transfer_container"),
    *_no_effect("docker_send_credentials", "The image is pulled on this machine, with your own login."),
    *_no_effect("notify_user email_attributes", "No mail is sent: `notification` shows a notice on your desktop."),
    *_no_effect("stream_input stream_output stream_error", "These files move whole, before and after the run."),
    *_no_effect("transfer_output transfer_error", "The job's output and error come back.", TRUE_WORDS),
    *_no_effect(
        "retry_request_disk retry_request_disk_max retry_request_disk_increase",
        "A job that outgrows request_disk is held.",
    ),
    *_no_effect("exit_requirements on_evict_checks", "Use on_exit_remove or periodic_hold."),
    *_no_effect(
        "require_gpus gpus_minimum_memory gpus_minimum_capability gpus_maximum_capability gpus_minimum_runtime "
        "cuda_version",
        "No machine offers a GPU.",
    ),
    *_no_effect(
        "concurrency_limits_expr max_materialize max_idle materialize_max_idle next_job_start_delay",
        "As many jobs start as there is room for.",
    ),
    *_no_effect("output_directory", "Output comes back to the initial folder."),
    *_no_effect(
        "accounting_group accounting_group_user project_name description batch_id jobset "
        "image_size disk_usage memory_usage core_size stack_size copy_to_spool skip_filechecks "
        "skip_if_dataflow keep_claim_idle job_lease_duration max_job_retirement_time want_graceful_removal "
        "remove_kill_sig hold_kill_sig kill_sig_timeout job_ad_information_attrs job_machine_attrs "
        "job_machine_attrs_history_length match_list_length ulog_execute_attrs log_xml dagman_log submit_event_notes "
        "submit_event_user_notes max_transfer_input_mb max_transfer_output_mb transfer_plugins want_io_proxy "
        "manifest manifest_dir encrypt_input_files encrypt_output_files dont_encrypt_input_files "
        "dont_encrypt_output_files encrypt_execute_directory checkpoint_destination "
        "erase_output_and_error_on_restart run_as_owner load_profile primary_unix_group allow_arguments_v1 "
        "allow_environment_v1 allow_startup_script starter_debug starter_log buffer_size buffer_block_size "
        "buffer_files append_files compress_files fetch_files local_files file_remaps deferral_window "
        "deferral_prep_time cron_window cron_prep_time noop_job_exit_code noop_job_exit_signal java_vm_args "
        "java_vm_arguments mount_under_scratch batch_queue batch_project batch_runtime "
        "vm_type vm_memory vm_disk"
    ),
    *_unsupported("transfer_input", "A job sees none of your folders, so its input must travel.", TRUE_WORDS),
    *_unsupported("remote_initialdir", "A job always starts in its own scratch folder."),
    *_unsupported("public_input_files transfer_common_input jar_files", "List the files in transfer_input_files."),
    *_unsupported("grid_resource", "Jobs run on this pool's own machines."),
    Command(
        "success_checkpoint_exit_by_signal",
        Standing.UNSUPPORTED,
        "SuccessCheckpointExitBySignal",
        met_by=FALSE_WORDS,
        instead="Have the program catch the signal, save its state and exit with its checkpoint_exit_code.",
    ),
    *_unsupported("noop_job", "The job would run."),
    *_unsupported(
        "deferral_time cron_minute cron_hour cron_day_of_month cron_month cron_day_of_week",
        "The job would start at once: submit it when it is due.",
        met_by=(),
    ),
    *_unsupported(
        "use_oauth_services use_scitokens scitokens_file x509userproxy use_x509userproxy send_credential "
        "aws_access_key_id_file aws_secret_access_key_file s3_access_key_id_file s3_secret_access_key_file",
        "Jobs are given no credentials.",
    ),
]
COMMANDS = {command.name: command for command in _TABLE}
BY_SPELLING = {spelling: command for command in _TABLE for spelling in command.spellings()}


def nearest(name: str) -> Command | None:
    """The command that `name` looks like a slip for."""
    spellings = [spelling for spelling in BY_SPELLING if "." not in spelling]
    return BY_SPELLING[close] if (close := closest(name, spellings, 0.8)) else None
