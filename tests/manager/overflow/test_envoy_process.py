import asyncio
import os
import subprocess
import sys

import pytest

from idlepool.manager.overflow import envoy_process
from idlepool.manager.overflow.errands import Done, Errand, List

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="overflow needs a manager on Linux")

ERRAND = Errand("127.0.0.1:1", "far", "tag", 60, 1 << 20, List())
ANSWERS = """while read errand; do echo '{"type": "Done"}'; done"""


def answers(folder, script, *errands):
    async def ask():
        envoy = envoy_process.EnvoyProcess(folder / "overflow", ["/bin/sh", "-c", script])
        try:
            return [await envoy.ask(errand) for errand in errands]
        finally:
            await envoy.close()

    return asyncio.run(ask())


@pytest.mark.needs("htcondor")
@pytest.mark.parametrize("mishap", ["kill -KILL $$", "echo nonsense; read errand"])
def test_an_envoy_that_breaks_is_replaced(tmp_path, mishap):
    script = f"if mkdir ../../once; then read errand; {mishap}; else {ANSWERS}; fi"
    failure, then = answers(tmp_path, script, ERRAND, ERRAND)
    assert "broke off" in failure.reason and then == Done()
    assert os.listdir(tmp_path) == ["once"]


@pytest.mark.needs("htcondor")
def test_one_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(envoy_process, "_SECONDS_TO_START", 0.2)
    (failure,) = answers(tmp_path, "exec sleep 600", Errand("127.0.0.1:1", "far", "tag", 0, 0, List()))
    assert failure.reason == "there was no answer in 0 s"


def test_missing_bindings_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(envoy_process, "BINDINGS", "no_such_bindings")
    assert "pip install 'idlepool[htcondor]'" in answers(tmp_path, ANSWERS, ERRAND)[0].reason


@pytest.mark.needs("landlock")
def test_it_can_write_only_in_its_folder(tmp_path):
    (own := tmp_path / "own").mkdir()
    (tmp_path / "queue").write_text("kept")
    script = (
        "import os; from idlepool.manager.overflow.confinement import write_only_here; assert write_only_here();"
        "os.system('mkdir in; echo >in/file; echo >../new; echo >../queue; rm ../queue; mkdir ../folder')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=own, check=True, capture_output=True)
    assert (own / "in/file").exists() and (tmp_path / "queue").read_text() == "kept"
    assert sorted(os.listdir(tmp_path)) == ["own", "queue"]
