import pytest

from idlepool.classad import ClassAd
from idlepool.protocol.checkpoints import STANDARD_EXIT_CODE, STANDARD_UNIVERSE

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


RELINKED = b"\x7fELF" + bytes(60) + b"idlepool\0\0\0\0checkpoints: avx2\0"


def test_a_standard_job_checkpoints_by_itself_and_goes_only_to_processors_that_can_run_it(folder):
    folder.add({"prog": RELINKED})
    job = ClassAd.from_json(folder.job("universe = standard\nrequirements = Memory > 5 || Memory == 1"))
    assert (folder.warnings, folder.unsupported) == ([], [])
    names = ("JobUniverse", "SuccessCheckpointExitCode", "CheckpointSig", "CheckpointInterval")
    assert [job[name] for name in names] == [STANDARD_UNIVERSE, STANDARD_EXIT_CODE, "SIGUSR2", 1800]
    machines = [("avx2,sse2", 9), ("sse2", 9), ("avx2,sse2", 2), ("", 9)]
    matches = [job.evaluate("Requirements", ClassAd({"CpuFeatures": has, "Memory": mib})) for has, mib in machines]
    assert matches == [True, False, False, False]


@pytest.mark.parametrize(
    ("program", "command", "said"),
    [
        (b"\x7fELF" + bytes(200), "", "was not relinked"),
        (b"#!/bin/sh\n", "", "idlepool compile"),
        (RELINKED, "want_job_networking = true", "no network"),
        (RELINKED, "should_transfer_files = NO", "none of the workstation's files"),
        (RELINKED, "checkpoint_exit_code = 3", "saves the whole program"),
    ],
)
def test_what_the_standard_universe_cannot_run_is_refused(folder, program, command, said):
    folder.add({"prog": program})
    folder.job(f"universe = standard\n{command}")
    [refusal] = folder.unsupported
    assert said in str(refusal)
