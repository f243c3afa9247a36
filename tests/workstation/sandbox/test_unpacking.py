"""Layers are applied in the real sandbox."""

import os
import signal
import stat
import tarfile

import psutil
import pytest
import zstandard

from idlepool.protocol.files import FileEntry
from idlepool.protocol.software import Image
from idlepool.workstation.sandbox import wipe
from idlepool.workstation.sandbox.interface import Level, SoftwareFolder
from idlepool.workstation.software.unpacking import unpacking
from rigs.frozen import is_frozen
from rigs.images import entry, file, folder, gzipped, hard_link, link, shell_layer, tar

pytestmark = [pytest.mark.parametrize("level", [Level.FULL]), pytest.mark.needs("bubblewrap")]


def begin(bench, *layers, disk_kib=1 << 20):
    attempt = bench.prepare("")
    attempt.root = attempt.folder / "root"
    attempt.root.mkdir(mode=0o700)
    for number, layer in enumerate(layers):
        (attempt.scratch / f"layer-{number}").write_bytes(layer)
    image = Image("LINUX", "X86_64", tuple(FileEntry(f"layer-{number}") for number in range(len(layers))), disk_kib)
    launch = unpacking(image, parts=attempt.scratch, folder=attempt.root, log=attempt.folder / "stderr")
    attempt.job = bench.runner.run(bench.sandbox.start(launch))
    return attempt


def unpacked(bench, *layers):
    attempt = begin(bench, *layers)
    assert attempt.wait().code == 0, attempt.stderr
    return attempt.root


def texts(root):
    files = (path for path in root.rglob("*") if not path.is_symlink() and path.is_file())
    return {str(path.relative_to(root)): text for path in files if (text := path.read_text())}


def test_layers_apply_in_order_with_their_whiteouts(bench):
    names = "kept changed gone tree/deep/gone opaque/old opaque/inner/old again/old was-file was-folder/old usr/lib/old"
    lower = tar(*(file(name, "lower") for name in names.split()), hard_link("twin", "changed"), link("lib", "/usr/lib"))
    upper = tar(
        *(file("./changed", "upper"), file(".wh.gone"), file(".wh.tree"), file("absent/.wh.nothing")),
        *(file("opaque/inner/new", "upper"), file("opaque/.wh..wh..opq"), file("opaque/later", "upper")),
        *(file("again/new", "upper"), file(".wh.again"), file("usr/.wh.."), file("usr/lib/.wh...")),
        *(folder("was-file"), file("was-file/new", "upper"), file("was-folder", "upper")),
        *(file("lib/new", "upper"), file("lib/.wh.old"), file("usr/lib/.wh.new"), hard_link("kept-too", "/kept")),
    )
    half = len(upper) // 2
    root = unpacked(bench, gzipped(lower), b"", zstandard.compress(upper[:half]) + zstandard.compress(upper[half:]))
    from_upper = "changed opaque/inner/new opaque/later again/new was-file/new was-folder usr/lib/new".split()  # noqa: SIM905
    assert texts(root) == dict.fromkeys(("kept", "kept-too", "twin"), "lower") | dict.fromkeys(from_upper, "upper")
    assert (root / "kept").samefile(root / "kept-too")
    assert not [*root.rglob(".wh.*"), *root.glob("tree"), *root.glob("absent")]


def test_no_name_or_link_leads_a_write_out_of_the_folder(bench):
    layer = tar(
        *(file("/tmp/absolute", "in"), file("../../scratch/climbing", "in")),
        *(link("out", "/scratch"), file("out/through", "in"), link("up", "../../tmp"), file("up/relative", "in")),
        *(link("last", "/scratch/job"), file("last", "in"), file("out/.wh.job"), file("../scratch/.wh.layer-0")),
    )
    attempt = begin(bench, layer)
    assert attempt.wait().code == 0, attempt.stderr
    assert set(texts(attempt.root)) == {"tmp/absolute", "scratch/climbing", "scratch/through", "tmp/relative", "last"}
    assert texts(attempt.scratch).keys() == {"job", "layer-0"}
    assert (attempt.scratch / "job").read_text() == "#!/bin/sh\n"
    assert os.listdir(attempt.folder / "work.tmp") == []


def test_devices_and_special_bits_are_left_out_and_nothing_stays_locked(bench):
    root = unpacked(
        bench,
        tar(
            *(entry("disk", tarfile.BLKTYPE), hard_link("same-disk", "disk"), entry("pipe", tarfile.FIFOTYPE)),
            *(file("su", mode=0o6777, mtime=1234), folder("locked", mode=0), file("locked/shadow", "in", mode=0)),
        ),
        tar(file("locked/more", "in")),
    )
    assert not {"disk", "same-disk", "pipe"} & set(os.listdir(root))
    modes = [stat.S_IMODE((root / name).stat().st_mode) for name in ("su", "locked", "locked/shadow")]
    assert (modes, (root / "su").stat().st_mtime) == ([0o755, 0o700, 0o400], 1234)
    wipe(root)
    assert not root.exists()


FAILURES = {
    "more than the 2,000 KiB that were stated": gzipped(tar(file("zeros", bytes(8 << 20)))),
    "unpacks to more than": gzipped(tar(*(link(str(number), "x") for number in range(500)))),
    "layer 1 is damaged": gzipped(tar(file("cut", bytes(range(256)) * 200)))[:-200],
    "cannot unpack stolen of layer 1: No such file": tar(hard_link("stolen", "../scratch/job")),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_layer_that_cannot_be_applied_stops_the_work_with_the_cause(bench, cause):
    attempt = begin(bench, FAILURES[cause], disk_kib=2000)
    assert attempt.wait().code == 1
    assert cause in attempt.stderr.splitlines()[-1]
    assert attempt.exit.usage.peak_disk_kib <= 2000


def test_unpacking_is_idle_and_confined_and_gives_way_like_a_job(bench):
    endless = gzipped(tar(file("again"))[:512] * 10_000) * 100
    attempt = begin(bench, endless, disk_kib=1 << 30)
    bench.wait_until((attempt.root / "again").exists, "the work to begin")
    process = psutil.Process(attempt.job.first)
    assert attempt.job.freeze() == 1
    bench.wait_until(lambda: is_frozen(process), "the freeze")
    with open(f"/proc/{process.pid}/status") as status:
        assert {"CapPrm:\t0000000000000000\n", "Seccomp:\t2\n"} <= set(status)
    assert (os.sched_getscheduler(process.pid), process.uids().real != 0) == (os.SCHED_IDLE, True)
    assert os.path.samefile(f"/proc/{process.pid}/root", attempt.root)
    attempt.job.kill()
    assert attempt.wait().signal == signal.SIGKILL


@pytest.mark.needs("busybox")
def test_what_is_unpacked_serves_as_a_root_in_one_mount(bench):
    root = SoftwareFolder(unpacked(bench, shell_layer()), is_root=True)
    assert bench.output_of("ls /usr; grep -c ' /bin ' /proc/self/mountinfo; id -un", software=root) == "0\njob\n"
