import os

import pytest

FILES = {
    "a.txt": "a",
    "data/a.txt": "other",
    "data/deep/b.txt": "b",
    "empty": "",
    "dos.sh": "#!/bin/sh\r\n",
    "bom.sh": "\ufeff#!/bin/sh\n",
}


def test_all_but_the_executable_start_from_initialdir(folder):
    folder.add({"run0/in": "0", "run1/in": "1", "common": "s"})
    _, job = folder.jobs(
        "initialdir = run$(Process)\ninput = in\noutput = out\nerror = ../err.$(Process)\nlog = log\n"
        "transfer_input_files = ../common\nqueue 2"
    )
    assert {name: job[name] for name in ("Cmd", "Iwd", "In", "Out", "Err", "UserLog", "TransferInput")} == {
        "Cmd": f"{folder.path}/prog",
        "Iwd": f"{folder.path}/run1",
        "In": "in",
        "Out": "out",
        "Err": "../err.1",
        "UserLog": f"{folder.path}/run1/log",
        "TransferInput": "../common",
    }
    assert folder.warnings == []


@pytest.mark.parametrize(
    ("command", "attribute", "value"),
    [
        ("transfer_input_files = a.txt, data ,prog, ./a.txt,", "TransferInput", "a.txt,data,prog,./a.txt"),
        ('transfer_input_files = "data/"', "TransferInput", "data/"),
        ("transfer_input_files = data/.", "TransferInput", "data/./"),
        ("transfer_output_files = x, y/", "TransferOutput", "x,y/"),
        ('transfer_output_files = ""', "TransferOutput", ""),
        ('+TransferOutput = ""', "TransferOutput", ""),
        ("transfer_output_files =", "TransferOutput", None),
        ('transfer_output_remaps = "a = b; c = d"', "TransferOutputRemaps", "a = b; c = d"),
        ("log = /dev/null", "UserLog", None),
        ("executable = /opt/solver\ntransfer_executable = false", "Cmd", "/opt/solver"),
    ],
)
def test_lists_of_files(folder, command, attribute, value):
    folder.add(FILES)
    assert folder.job(command).get(attribute) == value
    assert folder.unsupported == []


def test_disk_has_room_for_the_inputs(folder):
    folder.add({"data/deep/big": ""})
    os.truncate(folder.path / "data/deep/big", 2**30)
    assert folder.job("transfer_input_files = data")["RequestDisk"] == (1280 + 128) * 1024
    assert folder.job("transfer_input_files = data\nrequest_disk = 2000")["RequestDisk"] == 2000
    assert "the inputs alone take" in folder.warnings[0]


def test_a_program_that_does_not_travel_needs_a_full_path(folder):
    folder.job("executable = python3\ntransfer_executable = false")
    assert "full path" in str(folder.unsupported[0])


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("executable = prgo.", "there is no file"),
        ("executable = progg", "Did you mean `prog`?"),
        ('executable = "prog"', "without quotes"),
        ("executable = prog -v", "`arguments`"),
        ("executable = empty", "is empty"),
        ("executable = data", "is a folder"),
        ("executable = dos.sh", "CRLF"),
        ("executable = bom.sh", "byte-order mark"),
        ("initialdir = nosuch", "there is no folder"),
        ("initialdir = a.txt", "is not a folder"),
        ("input = nosuch", "nosuch"),
        ("input = data", "is a folder"),
        ('+TransferInput = "nosuch"', "nosuch"),
        ("transfer_input_files = a.txt empty", "commas"),
        ("transfer_input_files = *.txt", "queue matching"),
        ("transfer_input_files = a.txt/", "is not a folder"),
        ("transfer_input_files = /dev/zero", "neither a regular file nor a folder"),
        ("transfer_input_files = a.txt, data/a.txt", "both arrive as `a.txt`"),
        ("transfer_input_files = a.txt, data/", "both arrive as `a.txt`"),
        ("transfer_input_files = data/a.txt\ninput = a.txt", "both arrive as `a.txt`"),
        ("should_transfer_files = NO\ntransfer_input_files = a.txt", "should_transfer_files is NO"),
        ("output = nosuch/out", "there is no folder"),
        ("error = data", "is a folder"),
        ("output = /dev/stdout", "/dev"),
        ("log = nosuch/log", "there is no folder"),
        ("transfer_output_remaps = a", "name = new name"),
    ],
)
def test_mistakes_name_their_line(folder, command, said):
    folder.add(FILES)
    mistake = folder.mistake(f"{command}\nqueue")
    assert (said in str(mistake), mistake.line) == (True, 2), str(mistake)


def test_every_job_is_checked_not_only_the_first(folder):
    folder.add({"in.0": "0", "in.1": "1", "out0/": ""})
    assert "in.2" in str(folder.mistake("input = in.$(Process)\nqueue 3"))
    assert "out1" in str(folder.mistake("output = out$(Process)/x\nqueue 3"))


def test_a_link_that_loops_is_refused(folder):
    folder.add({"data/": ""})
    (folder.path / "data/again").symlink_to(folder.path / "data")
    assert "symbolic link" in str(folder.mistake("transfer_input_files = data\nqueue"))


def test_a_file_name_that_is_not_text_is_refused(folder):
    folder.add({"a.dat": "a", "b\udcff.dat": "b"})
    assert "not UTF-8" in str(folder.mistake("input = $(f)\nqueue f matching *.dat"))


@pytest.mark.parametrize(
    "commands",
    [
        "transfer_input_files = a.txt\noutput = a.txt",
        "input = a.txt\nerror = data/../a.txt",
        "input = a.txt\nlog = a.txt",
        "output = prog",
        "output = job.sub",
        "output = same\nlog = same",
        "input = in.$(Process)\noutput = in.1",
    ],
)
def test_a_job_may_not_write_over_what_it_needs(folder, commands):
    folder.add(FILES | {"in.0": "0", "in.1": "1"})
    folder.jobs(f"{commands}\nqueue 2")
    assert any("would be lost" in str(refusal) for refusal in folder.unsupported)


def test_the_two_streams_may_share_a_file(folder):
    folder.jobs("output = both\nerror = both\nqueue")
    assert not folder.unsupported
