import pytest

from idlepool.classad import ClassAd


@pytest.mark.parametrize(
    ("commands", "attribute", "value"),
    [
        ("max_retries = 0", "JobMaxRetries", 0),
        ("success_exit_code = 3", "JobMaxRetries", 2),
        ("success_exit_code = 3", "JobSuccessExitCode", 3),
        ("on_exit_remove = FALSE", "OnExitRemove", False),
        ("leave_in_queue = TRUE", "LeaveJobInQueue", True),
        ("PeriodicRemove = JobStatus == 5", "PeriodicRemove", "/Expr(JobStatus == 5)/"),
        ("+periodicvacate = true", "PeriodicVacate", True),
        ('periodic_hold_reason = "too slow"', "PeriodicHoldReason", "too slow"),
        ("on_exit_hold_subcode = 4", "OnExitHoldSubCode", 4),
        ("allowed_execute_duration = 2 * 3600", "AllowedExecuteDuration", 7200),
        ("request_memory = 128", "RequestMemoryIsDefault", None),
        ("request_memory = 1GB\nretry_request_memory = 2GB, RequestMemory * 4", "RetryRequestMemory", [2048, 8192]),
        ("retry_request_memory_max = 1GB", "RetryRequestMemory", [1024]),
        ("retry_request_memory_max = 500\nretry_request_memory_increase = 200", "RetryRequestMemory", [328, 500]),
        (
            "retry_request_memory_max = 1GB\nretry_request_memory_increase = RequestMemory * 4",
            "RetryRequestMemory",
            [512, 1024],
        ),
        ("nice_user = true", "NiceUser", True),
        ("concurrency_limits = Matlab, DB : 2.5", "ConcurrencyLimits", "db:2.5,matlab"),
        ("notification = Complete", "JobNotification", 2),
        ("universe = Local", "JobUniverse", 12),
        ("universe = scheduler", "TransferExecutable", False),
        ("when_to_transfer_output = on_success", "WhenToTransferOutput", "ON_SUCCESS"),
        ("should_transfer_files = no", "TransferExecutable", False),
        ("universe = local\nshould_transfer_files = no", "WantWritableFolders", None),
        ("transfer_input_files = https://example.org/a?b=c", "WantUrlTransfers", True),
        ("transfer_input_files = https://example.org/a", "WantJobNetworking", None),
        ('transfer_output_remaps = "a = http://example.org/a"', "WantUrlTransfers", True),
        ("output_destination = https://example.org/$(Cluster)/", "OutputDestination", "https://example.org/7/"),
        ("preserve_relative_paths = true\ntransfer_output_files = a/x, b/x", "PreserveRelativePaths", True),
        ("arguments = $$(Cpus) $$(Site:none) $$([Memory/2])", "Arguments", "$$(Cpus) $$(Site:none) $$([Memory/2])"),
    ],
)
def test_commands_become_attributes(folder, commands, attribute, value):
    assert folder.job(commands).get(attribute) == value
    assert (folder.warnings, folder.unsupported) == ([], [])


@pytest.mark.parametrize(
    ("commands", "completions", "code", "leaves"),
    [
        ("", 1, 0, True),
        ("", 2, 1, False),
        ("", 3, 1, True),
        ("success_exit_code = 4", 1, 0, False),
        ("success_exit_code = 4", 1, 4, True),
        ("retry_until = 1", 1, 1, True),
        ("retry_until = 1", 1, 2, False),
        ("retry_until = ExitCode > 9", 1, 10, True),
        ("on_exit_remove = ExitCode == 7", 1, 7, True),
    ],
)
def test_a_job_leaves_on_success_futility_or_its_last_try(folder, commands, completions, code, leaves):
    job = folder.job(f"max_retries = 2\n{commands}") | {"NumJobCompletions": completions, "ExitCode": code}
    assert ClassAd.from_json(job).evaluate("OnExitRemove") is leaves


def test_a_job_that_moves_no_files_asks_to_write_its_folder(folder):
    job = folder.job("should_transfer_files = NO\nwritable_folders = /lab")
    assert (job["ShouldTransferFiles"], job["WantWritableFolders"]) == ("NO", ["/lab", str(folder.path)])


def test_a_program_that_stays_outside_that_folder_must_be_readable(folder):
    folder.add({"run/": ""})
    assert folder.job("should_transfer_files = NO\ninitialdir = run")["WantReadableFolders"] == [str(folder.path)]
    assert "WantReadableFolders" not in folder.job("should_transfer_files = NO")


def test_inputs_that_keep_their_paths_may_share_a_last_name(folder):
    folder.add({"a/x": "1", "b/x": "2"})
    assert folder.job("preserve_relative_paths = true\ntransfer_input_files = a/x, b/x")["TransferInput"] == "a/x,b/x"


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        ("max_retries = -1", "less than 0"),
        ("max_retries = many", "not a whole number"),
        ('periodic_remove = "JobStatus == 5"', "Remove the outer double quotes"),
        ("periodic_hold = JobStatus = 2", "not an expression"),
        ("periodic_hold_reason = ran too long", "Text needs double quotes"),
        ("allowed_job_duration = 2h", "in seconds"),
        ("retry_request_memory = 4\nrequest_memory = 2GB", "a bare number is in MiB"),
        ("retry_request_memory_increase = 1GB", "retry_request_memory_max"),
        ("retry_request_memory_increase = 1\nretry_request_memory_max = 1TB", "more than 100 tries"),
        ("concurrency_limits = db:0", "not a limit"),
        ("notification = compete", "Did you mean `COMPLETE`?"),
        ("should_transfer_files = NO\ntransfer_output_files = a", "Set it to YES"),
        ("transfer_input_files = https:///a", "not a URL"),
        ("transfer_input_files = https://example.org/", "names no file"),
        ("transfer_input_files = https://example.org/prog", "would both arrive as `prog`"),
        ("arguments = $$(Cpus", "$$(Name:default)"),
        ("arguments = $$([1 +])", "not an expression"),
    ],
)
def test_mistakes_are_laid_at_their_line(folder, commands, said):
    mistake = folder.mistake(f"{commands}\nqueue")
    assert (said in str(mistake), mistake.line) == (True, 2), str(mistake)
