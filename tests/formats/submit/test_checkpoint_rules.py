import pytest

SAVES = "checkpoint_exit_code = 85\n"


@pytest.mark.parametrize(
    ("commands", "expected"),
    [
        (SAVES, {"SuccessCheckpointExitCode": 85, "CheckpointSig": None, "CheckpointInterval": None}),
        (SAVES + "transfer_checkpoint_files = a, state/", {"TransferCheckpoint": "a,state/"}),
        (SAVES + "checkpoint_signal = usr1", {"CheckpointSig": "SIGUSR1", "CheckpointInterval": 1800}),
        (SAVES + "checkpoint_signal = 10\ncheckpoint_interval = 1h 30m", {"CheckpointInterval": 5400}),
        (SAVES + "checkpoint_signal = 10\ncheckpoint_interval = 0", {"CheckpointInterval": None}),
        (
            '+SuccessCheckpointExitCode = 77\n+WantCheckpointSignal = true\n+CheckpointSig = "SIGUSR2"',
            {"SuccessCheckpointExitCode": 77, "CheckpointSig": "SIGUSR2"},
        ),
        (SAVES + '+WantCheckpointSignal = false\n+CheckpointSig = "SIGUSR2"', {"CheckpointSig": None}),
        ("when_to_transfer_output = on_exit_or_evict", {"WhenToTransferOutput": "ON_EXIT_OR_EVICT"}),
        ("expected_run_time = 2.5h", {"ExpectedRunTime": 9000}),
        ("+ExpectedRunTime = 2 * 3600", {"ExpectedRunTime": 7200}),
    ],
)
def test_the_commands_become_attributes(folder, commands, expected):
    job = folder.job(commands)
    assert {name: job.get(name) for name in expected} == expected
    assert (folder.warnings, folder.unsupported) == ([], [])


@pytest.mark.parametrize(
    ("commands", "said"),
    [
        ("checkpoint_exit_code = 0", "never end"),
        (SAVES + "success_exit_code = 85", "never end"),
        ("checkpoint_signal = SIGUSR1", "count as finished"),
        (SAVES + "checkpoint_interval = 60", "no signal to send"),
        (SAVES + "+WantCheckpointSignal = true", "which signal"),
        ("+SuccessCheckpointExitBySignal = true", "catch the signal"),
        (SAVES + "universe = local", "runs on this machine"),
    ],
)
def test_a_job_that_could_not_keep_its_work_is_refused(folder, commands, said):
    folder.job(commands)
    [refusal] = folder.unsupported
    assert said in str(refusal)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("checkpoint_signal = SIGKILL", "no program can catch"),
        ("transfer_checkpoint_files = ../state", "outside the job's folder"),
        ("transfer_checkpoint_files = *.pt", "not expanded"),
        ("expected_run_time = long", "not a duration"),
        ("expected_run_time = 1:30", "30m or 2h"),
    ],
)
def test_a_mistake_is_laid_at_its_line(folder, command, said):
    mistake = folder.mistake(f"{command}\nqueue")
    assert (said in str(mistake), mistake.line) == (True, 2)
