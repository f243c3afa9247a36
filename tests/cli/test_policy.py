import json
import os
import subprocess
import sys

import pytest

from idlepool import shipped
from idlepool.workstation.slots.policy_text import starter_text

DESKTOP = shipped.policy_folder() / "desktop.conf"


@pytest.fixture
def policy_file(tmp_path):
    return tmp_path / "home/policy.conf"


@pytest.fixture
def run(tmp_path, policy_file):
    def run(*arguments, editor="false"):
        environment = os.environ | {"IDLEPOOL_HOME": str(policy_file.parent), "VISUAL": editor}
        command = [sys.executable, "-m", "idlepool", "policy", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)

    return run


def test_a_home_with_no_file_has_the_shipped_policy(run, policy_file):
    assert json.loads(run("check", "--json").stdout)["settings"]["StartIdleTime"] == 900
    assert not policy_file.exists()


def test_check_warns_on_stderr_and_passes(run, tmp_path):
    (tmp_path / "mine").write_text("StartIdleTime = 5\nColour = blue")
    done = run("check", "mine")
    assert (done.returncode, done.stdout.splitlines()[1].split()) == (0, ["StartIdleTime", "=", "5"])
    assert done.stderr.startswith("idlepool: warning: mine:2: Colour has no effect")


def test_eval_prints_each_knobs_value(run, tmp_path):
    (tmp_path / "mine").write_text('START = Owner == "ann" && Memory == 8\nKILL = 1/0\nRANK = time()')
    (tmp_path / "machine").write_text('{"Memory": "/Expr(2 * 4)/"}')
    (tmp_path / "job").write_text('[{"Owner": "ann"}]', encoding="utf-8-sig")
    values = json.loads(run("eval", "mine", "--machine", "machine", "--job", "job", "--now", 77, "--json").stdout)
    assert [values[knob] for knob in ("START", "SUSPEND", "KILL", "RANK")] == [True, "undefined", "error", 77]


@pytest.mark.parametrize("content", ["{", "[1, 2]", '{"a": "/Expr(1 +)/"}', pytest.param("[" * 10**5, id="deep")])
def test_eval_refuses_a_bad_ad(run, tmp_path, content):
    (tmp_path / "machine").write_text(content)
    done = run("eval", DESKTOP, "--machine", "machine")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("idlepool: machine")


def test_edit_starts_from_the_shipped_file_and_checks_what_was_saved(run, policy_file, tmp_path):
    editor = tmp_path / "editor.py"
    editor.write_text(
        "import sys, pathlib\npath = pathlib.Path(sys.argv[1])\n"
        "path.write_text(path.read_text().replace('= 900', '= 15 minutes'))"
    )
    done = run("edit", editor=f"{sys.executable} {editor}")
    assert done.returncode == 1
    assert f"{policy_file}:8: StartIdleTime must be a number" in done.stderr
    assert "Set EDITOR" in run("edit", editor="no-such-editor").stderr
    assert policy_file.read_text() == starter_text().replace("= 900", "= 15 minutes")


def test_use_never_loses_the_owners_lines(run, policy_file):
    policy_file.parent.mkdir()
    policy_file.write_text("MaxTemperature = 60")
    assert "Choose one of: desktop, laptop" in run("use", "../nonsense", "--fresh").stderr
    assert "Your own MaxTemperature stays in force" in run("use", "laptop").stdout
    assert f"kept as {policy_file}.1.bak" in run("use", "desktop", "--fresh").stdout
    assert policy_file.read_text() == starter_text()
    assert policy_file.with_name("policy.conf.1.bak").read_text() == "use PRESET : laptop\nMaxTemperature = 60"


def test_set_takes_a_value_as_typed_and_refuses_a_bad_one(run):
    assert run("set", "startidletime", "10", "minutes").stdout == "StartIdleTime = 600\n"
    refused = run("set", "MaxJobCpus", "-1")
    assert (refused.returncode, "MaxJobCpus must be a whole number" in refused.stderr) == (1, True)


def test_explain_needs_an_agent(run):
    assert "no agent is running" in run("explain").stderr
