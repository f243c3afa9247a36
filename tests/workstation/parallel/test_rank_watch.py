import subprocess
import sys

import pytest

from idlepool.workstation.parallel import scripts
from idlepool.workstation.parallel.rank_watch import put_before_programs


@pytest.mark.parametrize(
    "watched",
    [
        "@ ./a",
        "-n 4 --ppn 1 -l @ ./a -n 2 b",
        "-genv A -b -env C=d --bind-to=core @ python3 -u a.py",
        "-np 1 @ ./a x : -n 2 @ ./b",
        "--version",
        "-new-option value ./a : ./b",
    ],
)
def test_the_watcher_goes_before_each_program_and_nowhere_else(watched):
    last = ["two words", "", "*"]
    typed = [*(word for word in watched.split() if word != "@"), *last]
    script = put_before_programs("@") + 'printf "%s\\n" "$@"'
    assert subprocess.check_output(["sh", "-c", script, "sh", *typed], text=True).splitlines() == watched.split() + last


@pytest.mark.parametrize("own", ["", "print('own')"])
def test_a_python_rank_keeps_its_own_path_and_sitecustomize(tmp_path, own):
    for name, text in scripts.files(1, {}).items():
        (tmp_path / name).write_text(text)
    (modules := tmp_path / "modules").mkdir()
    if own:
        (modules / "sitecustomize.py").write_text(own)
    command = ["sh", tmp_path / "rank", sys.executable, "-c", "import sys; print(sys.path[1])"]
    done = subprocess.run(command, env={"PYTHONPATH": str(modules)}, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (["own"] * bool(own) + [str(modules)], "")
