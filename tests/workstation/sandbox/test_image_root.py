"""A job whose root is an image has the same sandbox, and nothing of the machine's."""

import errno
import os
import signal
import tarfile
import tempfile
from io import BytesIO
from pathlib import Path

import psutil
import pytest

from idlepool.protocol.grants import Grants
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.bubblewrap import MADE_UP_FILES, MOUNT_POINTS
from idlepool.workstation.sandbox.interface import CannotExecute, Level, SoftwareFolder
from rigs.frozen import is_frozen
from rigs.images import busybox, file, folder, link, shell_layer, tar

pytestmark = [pytest.mark.parametrize("level", [Level.FULL]), pytest.mark.needs("bubblewrap", "busybox")]
READY = tar(*(folder(name[1:]) for name in MOUNT_POINTS), *(file(name[1:]) for name in MADE_UP_FILES))


def root_of(bench, *layers):
    path = bench.sandbox.scratch_root / "images" / "root"
    path.mkdir(parents=True)
    for layer in layers:
        with tarfile.open(fileobj=BytesIO(layer)) as archive:
            archive.extraction_filter = lambda entry, _: entry
            archive.extractall(path)
    return SoftwareFolder(path, is_root=True)


@pytest.fixture
def outside():
    path = Path(tempfile.mkdtemp(dir="/var/tmp"))
    path.chmod(0o777)
    yield path
    wipe(path)


@pytest.mark.parametrize("ready", [READY, tar()], ids=["with mount points", "without"])
def test_the_image_is_a_read_only_root_with_the_jobs_own_folders_on_top(bench, ready):
    root = root_of(bench, shell_layer(), ready, tar(file("etc/issue", "of the image\n", mode=0o666)))
    script = """
        ls / > here; ls /proc/1/root/ > there; echo $(cat here); echo $(cat there); cat /etc/issue; id -un; pwd
        for path in /new /bin/new /etc/new /etc/issue /etc/passwd /dev/new /tmp/a /var/tmp/b /dev/shm/c /scratch/d; do
            (echo > $path) && echo $path
        done
        grep -c ' /usr' /proc/self/mountinfo; true
    """
    top = "bin dev etc proc scratch sys tmp var"
    written = ["/tmp/a", "/var/tmp/b", "/dev/shm/c", "/scratch/d"]
    expected = [top, top, "of the image", "job", "/scratch", *written, "0"]
    assert bench.output_of(script, software=root).splitlines() == expected


def test_an_image_needs_no_shell_and_its_path_is_searched(bench):
    root = root_of(bench, tar(file("opt/tools/echo", busybox(), mode=0o755)))
    found = bench.output_of("", argv=["echo", "found"], environment={"PATH": "/bin:/opt/tools"}, software=root)
    assert found == "found\n"
    for argv in ["./job"], ["sh"], ["/usr/bin/env"]:
        with pytest.raises(CannotExecute) as refusal:
            bench.start("true", argv=argv, software=root)
        assert refusal.value.errno == errno.ENOENT


def test_links_where_mount_points_should_be_lead_nothing_astray(bench, outside):
    (outside / "private").write_text("the owner's")
    points = "proc", "dev", "tmp", "scratch", "sys", "settings/passwd"
    links = [link(name, f"/../oldroot{outside}") for name in points]
    links += [link("etc", "/settings"), link("var", str(outside)), link("away", str(outside))]
    root = root_of(bench, shell_layer(), tar(file("settings/issue", "kept\n"), *links))
    script = "cat /etc/issue; id -un; echo > /tmp/a; ls /var/tmp; cat /var/private /away/private; cat /proc/1/comm"
    assert bench.output_of(script, software=root) == "kept\njob\na\nsh\n"
    assert os.listdir(outside) == ["private"]


def test_grants_come_on_top(bench, outside):
    root = root_of(bench, shell_layer(), READY, tar(file("srv/own", "of the image\n")))
    bench.output_of('cat /srv/own > "$1/copy"', outside, software=root, grants=Grants(writable=(str(outside),)))
    assert (outside / "copy").read_text() == "of the image\n"
    readable = Grants(readable=(str(outside), "/srv"))
    script = 'cat "$1/copy" /srv/own; touch "$1/new" || echo refused'
    assert bench.output_of(script, outside, software=root, grants=readable) == "of the image\nrefused\n"


def test_a_root_that_would_take_too_many_mounts_is_refused(bench):
    root = root_of(bench, tar(*(file(str(number)) for number in range(1001))))
    with pytest.raises(CannotExecute, match="too many files"):
        bench.start("true", software=root)


def test_the_job_has_no_privilege_and_is_filtered(bench):
    root = root_of(bench, shell_layer(), tar(file("bin/id", busybox(), mode=0o4755)))
    script = "grep -E '^(CapPrm|CapEff|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2; /bin/id -u"
    script += "; busybox unshare -U true || busybox chroot /bin ./true || echo refused"
    *status, user, last = bench.output_of(script, software=root).split()
    assert (status, last) == (["0" * 16, "0" * 16, "1", "2"], "refused")
    assert user != "0"


def test_the_true_fate_of_the_job_is_told(bench):
    root = root_of(bench, shell_layer())
    assert bench.run("kill -SEGV $$", software=root).exit.signal == signal.SIGSEGV
    assert bench.run("exit 139", software=root).exit.code == 139


@pytest.mark.parametrize("freezer", ["best", "signals"])
def test_orphans_are_reaped_and_the_whole_tree_is_frozen_and_killed(bench):
    script = "orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do :; done; (sleep 600 &); echo ready; sleep 600"
    attempt = bench.start(script, software=root_of(bench, shell_layer()))
    attempt.wait_for_output("ready")
    assert attempt.job.freeze() >= 2
    bench.wait_until(lambda: all(is_frozen(psutil.Process(pid)) for pid in attempt.pids()), "the freeze")
    attempt.job.kill()
    assert (attempt.wait().signal, attempt.pids()) == (signal.SIGKILL, [])
