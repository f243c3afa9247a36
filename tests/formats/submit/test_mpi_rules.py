import pytest

from idlepool.classad import ClassAd

PARALLEL = "universe = parallel\nmachine_count = 2\n"
FILES = {
    "ranks": "\x7fELF\0libmpich.so.12\0MPI_Init\0",
    "other": "\x7fELF\0libmpi.so.40\0MPI_Init\0",
    "lone": "\x7fELF\0libc.so.6\0",
    "wrapper.sh": "#!/bin/sh\ncd run && mpirun -n 2 ./a\n",
    "plain.sh": "#!/bin/sh\n# No mpiexec here.\necho $1 > mpiexec.txt\n",
    "ranks.py": "import os\nfrom mpi4py import MPI\n",
    "plain.py": '"""Not for mpiexec -n 2."""\n# import mpi4py\n',
}
INSTALLED = "transfer_executable = false\nexecutable = /usr/bin/"


@pytest.mark.parametrize(
    ("commands", "start"),
    [
        ("executable = ranks", "program"),
        ("executable = ranks.py", "program"),
        (f"{INSTALLED}python3\narguments = -u ranks.py", "program"),
        (f"{INSTALLED}python3\narguments = -m mpi4py plain.py", "program"),
        ("executable = wrapper.sh", "script"),
        (f"{INSTALLED}mpiexec\narguments = ./ranks", "script"),
        ("executable = lone", None),
        ("executable = plain.sh", None),
        ("executable = plain.py", None),
        ("executable = plain.sh\nmpi_start = Program", "program"),
        ("executable = ranks\nmpi_start = none", None),
    ],
)
def test_how_an_mpi_starts_is_told_from_the_program(folder, commands, start):
    folder.add(FILES)
    assert [job.get("MpiStart") for job in folder.jobs(f"{PARALLEL}{commands}\nqueue")] == [start] * 2


@pytest.mark.parametrize(
    ("commands", "machines"),
    [("", ["with"]), ("packages = mpi4py", ["with", "without"]), ("requirements = Memory > 1", [])],
)
def test_it_goes_only_where_it_will_have_an_mpi(folder, commands, machines):
    folder.add(FILES)
    job, _ = folder.jobs(f"{PARALLEL}executable = ranks.py\n{commands}\nqueue")
    needs = ClassAd.from_json(job)["Requirements"]
    ads = {"with": ("LINUX", True), "without": ("LINUX", False), "windows": ("WINDOWS", False)}
    ads = {name: ClassAd({"OpSys": system, "HasMpich": has, "Memory": 1}) for name, (system, has) in ads.items()}
    assert [name for name, ad in ads.items() if needs.evaluate(None, ad) is True] == machines


def test_open_mpi_is_refused_by_name(folder):
    folder.add(FILES)
    folder.jobs(f"{PARALLEL}executable = other\nqueue")
    assert "built with Open MPI" in str(folder.unsupported)


@pytest.mark.parametrize("command", ["container_image", "docker_image"])
def test_an_image_is_refused_and_software_is_offered_instead(folder, command):
    folder.add(FILES)
    folder.jobs(f"{PARALLEL}executable = ranks\n{command} = docker://debian\nqueue")
    (refusal,) = folder.unsupported
    assert command in refusal.cause and "`software`" in refusal.fix
