import errno
from functools import partial
from pathlib import PureWindowsPath

import pytest

from idlepool.workstation.sandbox.interface import CannotExecute, Launch
from idlepool.workstation.windows.sandbox.command import command_for, interpreter_called
from idlepool.workstation.windows.sandbox.environment import environment_for

INTERPRETERS = {
    "python": PureWindowsPath(r"C:\Program Files\python.exe"),
    "python3": PureWindowsPath(r"C:\Program Files\python.exe"),
    "powershell": PureWindowsPath(r"C:\powershell.exe"),
}


def command(name, head=b"", *arguments):
    find = partial(interpreter_called, interpreters=INTERPRETERS)
    return command_for(PureWindowsPath("C:/w", name), head, arguments, find, PureWindowsPath("C:/cmd.exe"))


@pytest.mark.parametrize(
    ("name", "head", "options"),
    [
        ("job.PY", b"", ""),
        ("job", b"#!/usr/bin/python3\n", ""),
        ("job.sh", b"\xef\xbb\xbf#! /usr/bin/env -S python3 -u\r\n", "-u "),
        ("job", b'#!"D:\\My Tools\\Python.exe"\n', ""),
    ],
)
def test_a_script_gets_this_machines_interpreter(name, head, options):
    assert command(name, head, "a b").line == rf'"C:\Program Files\python.exe" {options}C:\w\{name} "a b"'


def test_powershell_is_given_a_file_and_never_a_command():
    assert command("job.ps1", b"", "a;b").line.endswith(r"Bypass -File C:\w\job.ps1 a;b")


@pytest.mark.parametrize("name", ["job.bat", "job.CMD", "job.bat. ."])
def test_whatever_cmd_would_act_on_is_quoted_or_carried_in_a_variable(name):
    made = command(name, b"MZ", "plain", "a&b", "", "%PATH%")
    assert made.line.endswith(rf'/v:off /s /c ""C:\w\{name}" plain "a&b" "" "%IDLEPOOL_ARGUMENT_4%""')
    assert made.variables == {"IDLEPOOL_ARGUMENT_4": "%PATH%"}


@pytest.mark.parametrize(
    ("what", "number", "words"),
    [
        (("job.bat", b"", 'a"&b'), errno.EINVAL, "double quote"),
        (("job.bat", b"", "a\nb"), errno.EINVAL, "line break"),
        (("job.bat", b"", "%" * 9000), errno.E2BIG, "8,191"),
        (("job.exe", b"MZ", "x" * 33000), errno.E2BIG, "32,766"),
        (("job.exe", b"MZ", "a\0b"), errno.EINVAL, "NUL"),
        (("job", b"#!/bin/zsh\n"), errno.ENOENT, "/bin/zsh"),
        (("job", b"#!powershell\n"), errno.ENOEXEC, ".ps1"),
        (("job", b"\x7fELF"), errno.ENOEXEC, "no program for Windows"),
    ],
)
def test_what_cannot_be_run_as_written_is_refused(what, number, words):
    with pytest.raises(CannotExecute, match=words) as raised:
        command(*what)
    assert raised.value.errno == number


def environment(own):
    scratch = PureWindowsPath("C:/w")
    launch = Launch(scratch, ["./job"], own, None, scratch, scratch, cpus=2, memory_mib=1)
    return environment_for(launch, scratch, {"SYSTEMROOT": r"C:\Windows", "TOKEN": "secret"}, INTERPRETERS)


def test_a_jobs_own_variables_win_whatever_their_case_and_the_agents_stay_behind():
    variables = environment({"Path": "mine"})
    assert (variables["PATH"], variables["OMP_NUM_THREADS"]) == ("mine", "2") and "TOKEN" not in variables


def test_one_variable_cannot_smuggle_in_another():
    with pytest.raises(CannotExecute):
        environment({"A": "1\0B=2"})
