import struct

import pytest

from idlepool.classad import ClassAd
from idlepool.errors import UserError
from idlepool.submitter.submitting import Source, dry_run
from rigs.submit_folder import SubmitFolder

MACHINES = {
    "linux": ("LINUX", "X86_64", "", "python3,perl"),
    "pi": ("LINUX", "aarch64", "", ""),
    "windows": ("WINDOWS", "X86_64", "INTEL", "python3,Rscript"),
    "windows-arm": ("WINDOWS", "aarch64", "INTEL,X86_64", ""),
    "intel-mac": ("macOS", "X86_64", "", ""),
    "mac": ("macOS", "aarch64", "", "python3"),
    "rosetta": ("macOS", "aarch64", "X86_64", ""),
}
MACS, UNIX = "intel-mac mac rosetta", "linux pi intel-mac mac rosetta"
SH = "#!/bin/sh\n"


def elf(machine):
    return b"\x7fELF\2\1".ljust(18, b"\0") + struct.pack("<H", machine)


def pe(machine):
    return b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sH", 0x40, b"PE", machine)


def universal(*cpus):
    return struct.pack(">II", 0xCAFEBABE, len(cpus)) + b"".join(struct.pack(">I16x", cpu) for cpu in cpus)


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def where(tmp_path, monkeypatch, warnings):
    monkeypatch.chdir(tmp_path)

    def fits(job, machine):
        ad = ClassAd(dict(zip(("OpSys", "Arch", "EmulatedArchs", "Interpreters"), machine, strict=True)))
        return job.evaluate("Requirements", ad) is True

    def machines_for_each_job(text, files=(), queue="queue"):
        SubmitFolder(tmp_path).add({"job.sub": f"{text}\n{queue}\n", **dict(files)})
        jobs = [job for cluster in dry_run(Source(tmp_path / "job.sub"), warnings.append) for job in cluster.jobs()]
        return "; ".join(" ".join(name for name, each in MACHINES.items() if fits(job, each)) for job in jobs)

    return machines_for_each_job


@pytest.mark.parametrize(
    ("name", "content", "machines"),
    [
        ("a", elf(62), "linux"),
        ("a.exe", elf(183), "pi"),
        ("a.exe", pe(0x8664), "windows windows-arm"),
        ("a.exe", pe(0x14C), "windows windows-arm"),
        ("a.exe", pe(0xAA64), "windows-arm"),
        ("a", struct.pack("<II", 0xFEEDFACF, 0x01000007), "intel-mac rosetta"),
        ("a", struct.pack("<II", 0xFEEDFACF, 0x0100000C), "mac rosetta"),
        ("a", universal(0x01000007, 0x0100000C), MACS),
        ("a.BAT", "echo", "windows windows-arm"),
        ("a.ps1", "echo", "windows windows-arm"),
        ("a.sh", SH, UNIX),
        ("a.py", "print()", "linux windows mac"),
        ("a", "#!/usr/bin/env python\r\n", "linux windows mac"),
        ("a", "#!/usr/bin/env -S Rscript --vanilla\n", "windows"),
        ("a.py", "#!/lab/venv/bin/python\n", UNIX),
    ],
)
def test_a_program_goes_where_it_can_run(where, name, content, machines):
    assert where(f"executable = {name}", {name: content}) == machines


@pytest.mark.parametrize("content", [b"MZ", b"\x7fELF", b"\xca\xfe\xba\xbe\0\0\0\x34", "echo"])
def test_a_file_that_does_not_say_stays_on_the_submitters_kind_of_machine(where, content):
    assert len(where("executable = a", {"a": content}).split()) in (1, 2)


@pytest.mark.parametrize(
    ("text", "machines"),
    [
        ('executable = prog\nrequirements = OpSys == "WINDOWS"', "windows windows-arm"),
        ('executable = a\nrequirements = Arch == "aarch64"', "pi"),
        ("executable = prog\ntransfer_input_files = a", "linux"),
        ("shell = echo hello", UNIX),
        ("executable = C:\\Tools\\a.exe\ntransfer_executable = false", "windows windows-arm"),
    ],
)
def test_the_rest_of_the_submit_file_has_its_say(where, text, machines):
    assert where(text, {"a": elf(62)}) == machines


@pytest.mark.parametrize(
    ("names", "machines", "cause"),
    [
        (["aux.txt"], "linux mac", "AUX is the name of a device"),
        (["12:00"], "linux mac", "may not hold `:`"),
        (["more./a"], "linux mac", "end in a dot"),
        (["a" * 200], "linux mac", "longer than 160"),
        (["Sub/a", "sub/b"], "linux", "for the same name"),
        (["\xe9", "e\u0301"], "linux windows", "for the same name"),
    ],
)
def test_inputs_keep_a_job_off_the_systems_that_cannot_store_them(where, warnings, names, machines, cause):
    files = {"a.py": "print()", "plain/auxiliary.txt": "", **{f"odd/{name}": "" for name in names}}
    text = "executable = a.py\ntransfer_input_files = $(item)"
    assert where(text, files, "queue in odd, plain") == f"{machines}; linux windows mac"
    assert cause in warnings[0]


def test_a_windows_program_with_an_input_that_windows_cannot_store_is_refused(where):
    with pytest.raises(UserError, match=r"can run nowhere: Windows cannot store `what[?]`"):
        where("executable = a.bat\ntransfer_input_files = what?", {"a.bat": "echo", "what?": ""})
