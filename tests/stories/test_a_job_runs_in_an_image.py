"""A researcher names an image, and a workstation with no container software runs the job in it."""

import shutil
from pathlib import Path

import pytest

from rigs.images import Built, Registry, archive_of, file, gzipped, layout_files, shell_layer, tar
from rigs.pool import ALWAYS
from rigs.shared_machine import SharedMachine
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("bubblewrap", "busybox")
EXAMPLE = Path(__file__).parents[2] / "examples" / "container"
TOOLS = tar(
    file("etc/os-release", 'PRETTY_NAME="Tiny Linux"\n'),
    file("opt/bin/greet", '#!/bin/sh\necho "$GREETING $*" $(ls /usr)\n', mode=0o755),
)


def tiny_linux():
    start = {"Env": ["PATH=/opt/bin:/bin", "GREETING=hello"], "Entrypoint": ["greet"], "Cmd": ["world"]}
    return Built([shell_layer(), TOOLS], start)


def wait_for_text(researcher, name):
    def has_come():
        jobs = researcher.jobs()
        assert not [job["HoldReason"] for job in jobs if job["JobStatus"] == 5]
        return not jobs and (researcher.folder / name).exists() and researcher.read(name)

    return wait_until(has_come, lambda: f"{name}, with the queue at {researcher.jobs()}", interval=0.1)


@pytest.fixture
def ordinary_users_desk(pool):
    with SharedMachine(pool) as machine:
        owner = machine.person("desk")
        machine.enrol(owner)
        owner.home.config.mkdir(parents=True, exist_ok=True)
        owner.set_policy(ALWAYS)
        machine.start(owner)
        yield


@pytest.mark.needs("dbus")
@pytest.mark.slow
def test_jobs_run_in_an_image_from_an_archive_with_no_root(pool, ordinary_users_desk):
    researcher = pool.researcher()
    (researcher.folder / "tiny.tar").write_bytes(archive_of(layout_files(tiny_linux())))
    jobs = {
        "usual": "",
        "arguments": "arguments = there",
        "bare": "executable = greet\ntransfer_executable = false\nenvironment = GREETING=bye",
    }
    queued = "".join(f"{lines}\noutput = {name}\nqueue\n" for name, lines in jobs.items())
    researcher.write("job.sub", f"container_image = tiny.tar\n{queued}")
    researcher.run("submit", "job.sub")
    assert [wait_for_text(researcher, name) for name in jobs] == ["hello world\n", "hello there\n", "bye there\n"]

    researcher.write("job.sub", "container_image = tools.sif\nqueue\n")
    assert "SIF" in researcher.refused("submit", "job.sub")


@pytest.mark.needs("skopeo", "registry")
def test_the_example_runs_in_an_image_from_a_registry(pool, tmp_path):
    pool.workstation("desk")
    researcher = pool.researcher()
    shutil.copytree(EXAMPLE, researcher.folder, dirs_exist_ok=True)
    with Registry(tmp_path / "registry") as registry:
        researcher.env["HOME"] = str(registry.home)
        name = registry.push("lab/tiny:1", tiny_linux())
        example = researcher.read("release.sub").replace("alpine:3.20", name)
        assert f"container_image = docker://{name}\n" in example
        researcher.write("release.sub", example)
        researcher.run("submit", "release.sub")
        researcher.write("docker.sub", f"universe = docker\ndocker_image = {name}\noutput = docker.out\nqueue\n")
        researcher.run("submit", "docker.sub")
        assert registry.fetches_of(gzipped(TOOLS)) == 1
    assert wait_for_text(researcher, "release.out") == "This job ran on Tiny Linux, in /scratch.\n"
    assert wait_for_text(researcher, "docker.out") == "hello world\n"
