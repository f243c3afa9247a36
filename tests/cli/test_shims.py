import subprocess
import sys

import click
import pytest

from idlepool.cli.condor import TOOLS
from idlepool.cli.condor.__main__ import main
from idlepool.cli.condor.forms import ScriptForm
from idlepool.cli.condor.scripts import write_shims
from idlepool.errors import UserError


@pytest.fixture(autouse=True)
def _no_pool(tmp_path, monkeypatch):
    monkeypatch.setenv("IDLEPOOL_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def program_that_echoes(tmp_path, monkeypatch):
    (folder := tmp_path / 'it\'s $HOME "here"').mkdir()
    (folder / "idlepool").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nexit 7\n')
    (folder / "idlepool").chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(folder / "idlepool"))


@pytest.mark.parametrize(("is_bundled", "how"), [(False, ["-P", "-m"]), (True, ["--run-module"])])
def test_a_shim_passes_on_its_words_and_the_exit_code(is_bundled, how, tmp_path, monkeypatch):
    program_that_echoes(tmp_path, monkeypatch)
    monkeypatch.setattr(sys, "frozen", is_bundled, raising=False)
    write_shims(folder := tmp_path / "new folder" / "bin")
    assert sorted(path.name for path in folder.iterdir()) == sorted(TOOLS) and len(TOOLS) == 12
    done = subprocess.run([folder / "condor_q", "a b", "", "*"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (7, [*how, "idlepool.cli.condor", "condor_q", "a b", "", "*"])


def test_shims_are_written_again_when_the_program_has_moved(tmp_path, monkeypatch):
    program_that_echoes(tmp_path, monkeypatch)
    write_shims(tmp_path / "bin")
    monkeypatch.undo()
    write_shims(tmp_path / "bin")
    assert subprocess.check_output([tmp_path / "bin/condor_version"], text=True).startswith("$CondorVersion: 23.9.6 ")


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_bytes(b"\x7fELF"),
        lambda path: path.write_bytes(b""),
        lambda path: path.symlink_to("nowhere"),
        lambda path: path.mkdir(),
    ],
)
def test_nothing_is_written_beside_a_command_of_anyone_elses(make, tmp_path):
    make(theirs := tmp_path / "condor_wait")
    before = theirs.lstat()
    with pytest.raises(UserError, match="condor_wait: this is not one of idlepool's shims"):
        write_shims(tmp_path)
    assert list(tmp_path.iterdir()) == [theirs] and theirs.lstat().st_ctime_ns == before.st_ctime_ns


@pytest.mark.parametrize("name", TOOLS)
def test_every_command_has_help_and_refuses_an_unknown_option(name, capsys):
    assert main(name, ["-help"]) == 0
    assert capsys.readouterr().out.startswith(f"Usage: {name} ")
    assert main(name, ["-zebra", "1"]) == 1
    said = capsys.readouterr()
    assert not said.out and said.err.startswith("ERROR: No such option")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("condor_rm -name wrong.docker 1.0", "-name is not supported by idlepool. There is one pool"),
        ("condor_q -n elsewhere", "-n may stand for -name"),
        ("condor_submit -d job.sub", "may stand for -debug"),
        ("condor_submit -spool job.sub", "-spool is not supported"),
        ("condor_submit_dag -no_submit a.dag", "-no_submit is not supported"),
        ("condor_submit_dag -max 3 a.dag", "may stand for -maxidle"),
        ("condor_rm 1.0 -constraint true", "not with a single job's id"),
        ("condor_rm 1 -all", "Name some jobs or users, or"),
        ("condor_submit -a queue -queue 2 job.sub", "Give one queue statement"),
        ("condor_rm", "Name some jobs or users, or"),
        ("condor_q -format %d", "-format needs FORMAT ATTR"),
        ("condor_q -format %d%d ProcId", "at most one"),
        ("condor_q -format %n ProcId", "at most one"),
        ("condor_q -format %d ProcId -long", "does not go with"),
        ("condor_q -attributes Owner", "goes with -long or -json"),
        ("condor_q -totals -af Owner", "different views"),
        ("condor_wait missing.log", "missing.log: there is no such log"),
        ("condor_q", "join"),
    ],
)
def test_a_mistake_exits_with_1_and_its_cause(line, complaint, capsys):
    name, *words = line.split()
    assert main(name, words) == 1
    assert complaint in capsys.readouterr().err


def test_help_lists_only_options_as_options(capsys):
    assert main("condor_submit", ["-help"]) == 0
    usage, options = capsys.readouterr().out.split("Options:\n")
    assert "[FILE]" in usage and "[FILE]" not in options and "  -terse " in options


@pytest.mark.parametrize(("line", "count"), [("queue", 1), (" Queue 3", 3), ("queue x in a b", 2)])
def test_a_queue_statement_can_be_appended(line, count, tmp_path, capsys):
    (tmp_path / "job.sub").write_text("shell = echo $(x) $(queue_name)\n")
    assert main("condor_submit", ["-dry-run", "-a", line, "-a", "queue_name = a", "job.sub"]) == 0
    assert f"\n{count} job(s) dry-run" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("form", "column", "printed"),
    [
        ("%d ", "R", "2 "),
        ("%05.1f%%", "R", "002.5%"),
        ("%-4s|\\n", "Owner", "ada |\n"),
        ("%s", "R * 2", "5.0"),
        ("%V", "Owner", '"ada"'),
        ("%lld", "R > 1", "1"),
        ("[%v]", "Nope", "[undefined]"),
        ("[%s]", "Nope", ""),
        ("[%d]", "Owner", ""),
        ("[%d]", 'real("INF")', ""),
        ("x", "Nope", "x"),
        ("%s", "Odd", "a\\x1b[2J"),
        ("%\\%d", "R", None),
    ],
)
def test_format_prints_as_htcondors_does(form, column, printed, capsys):
    def print_it():
        ScriptForm(False, False, (), None, [(form, column)], "").print(
            [{"R": 2.5, "Owner": "ada", "Odd": "a\x1b[2J"}], str
        )

    if printed is None:
        with pytest.raises(click.UsageError):
            print_it()
    else:
        print_it()
        assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    ("events", "words", "code", "printed"),
    [
        ("000:1.0 005:1.0", "", 0, "All jobs done.\n"),
        ("000:1.0 000:1.1 009:1.1 005:1.0", "", 0, "All jobs done.\n"),
        ("000:1.0 005:1.0 000:2.0 012:2.0", "-wait 1", 1, "Time expired.\n"),
        ("000:1.0 005:1.0 000:2.0", "1", 0, "All jobs done.\n"),
        ("000:1.0 005:1.0 000:1.1", "1.0.0", 0, "All jobs done.\n"),
        ("000:1.0 005:1.0 000:2.0", "-num 1", 0, "Specified number of jobs (1) done.\n"),
        ("000:1.0 005:1.0", "2", 1, ""),
        ("000:1.0 001:1.0", "-status -wait 0", 0, "1.0.0 submitted\n1.0.0 executing on host <desk>\n"),
    ],
)
def test_condor_wait_goes_by_the_whole_log(events, words, code, printed, tmp_path, capsys):
    half_an_event = "005 (002.000.000) 2001-02-03 04:05:06 Job terminated.\n"
    whole = (f"{each[:3]} ({each[4:]}.000) 2001-02-03 04:05:06 On host: <desk>\n...\n" for each in events.split())
    (tmp_path / "job.log").write_text("".join([*whole, half_an_event]))
    assert (main("condor_wait", ["job.log", *words.split()]), capsys.readouterr().out) == (code, printed)
