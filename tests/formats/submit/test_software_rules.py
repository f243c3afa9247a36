import pytest

SCRIPT = '# /// script\n# dependencies = ["numpy"]\n# ///\n'


def test_software_and_packages_become_attributes(folder):
    folder.add({"requirements.txt": "numpy\n"})
    job = folder.job("software = requirements.txt\npackages = scipy>=1, rich")
    assert (job["SoftwareFile"], job["SoftwarePackages"]) == (str(folder.path / "requirements.txt"), "scipy>=1, rich")
    assert folder.warnings == folder.unsupported == []


@pytest.mark.parametrize(("name", "head"), [("a.py", ""), ("a", "#!/usr/bin/env -S uv run --script\n")])
def test_a_script_that_lists_its_packages_needs_no_line(folder, name, head):
    folder.add({name: head + SCRIPT})
    assert folder.job(f"executable = {name}")["SoftwareFile"] == str(folder.path / name)
    assert "SoftwareFile" not in folder.job(f"executable = {name}\nsoftware = none")
    assert "SoftwareFile" not in folder.job(f"executable = {name}\ndocker_image = debian")
    assert "SoftwareFile" not in folder.job(f"executable = {name}\nuniverse = local")
    assert "are not installed" in folder.warnings[0]


def test_a_mistake_is_laid_at_the_file_that_has_it(folder):
    folder.add({"r.txt": "\n\nnumpy=2\n"})
    mistake = folder.mistake("software = r.txt\nqueue")
    assert (mistake.file, mistake.line) == (str(folder.path / "r.txt"), 3)
    for line in ("software = absent.yml", "packages = numpy>>2"):
        mistake = folder.mistake(f"{line}\nqueue")
        assert (mistake.file, mistake.line) == (str(folder.path / "job.sub"), 2)


@pytest.mark.parametrize(("line", "refusals"), [("/home/a/conda/bin/python", 1), ("/usr/bin/python3", 0)])
def test_a_script_may_not_insist_on_another_interpreter(folder, line, refusals):
    folder.add({"a.py": f"#!{line}\n"})
    folder.job("executable = a.py\npackages = numpy")
    assert ["#!/usr/bin/env python3" in str(each) for each in folder.unsupported] == [True] * refusals


def test_a_file_for_htcondor_keeps_its_macro_called_packages(folder):
    folder.add({"packages.tar.gz": "x"})
    job = folder.job("packages = packages.tar.gz\ntransfer_input_files = $(packages)")
    assert "SoftwarePackages" not in job and job["TransferInput"] == "packages.tar.gz"
    assert ["plain macro" in warning for warning in folder.warnings] == [True]


@pytest.mark.parametrize(
    ("lines", "command", "travels"),
    [
        ("packages = numpy\nexecutable = python\ntransfer_executable = false", "python", False),
        ("docker_image = debian\nexecutable = cat\ntransfer_executable = false", "cat", False),
        ("docker_image = debian\nexecutable = /opt/only/there", "/opt/only/there", False),
        ("docker_image = debian\nexecutable =", "", False),
        ("container_image = a.tar", "{}/prog", True),
        ("container_image = a.tar\nexecutable = {}/prog\ntransfer_executable = true", "{}/prog", True),
    ],
)
def test_the_executable_may_come_with_the_software(folder, lines, command, travels):
    job = folder.job(lines.format(folder.path))
    assert (job["Cmd"], job["TransferExecutable"], folder.unsupported) == (command.format(folder.path), travels, [])


def test_the_container_universes_are_vanilla_with_an_image(folder):
    job = folder.job(
        "universe = docker\ndocker_image = debian\ndocker_network_type = host\ndocker_pull_policy = always"
    )
    assert (job["JobUniverse"], job["WantDocker"], job["DockerImage"]) == (5, True, "debian")
    assert job["WantJobNetworking"] is True and folder.unsupported == []
    job = folder.job("universe = container\ncontainer_image = docker://debian\ncontainer_target_dir = /scratch")
    assert (job["JobUniverse"], job["WantContainer"], job["ContainerImage"]) == (5, True, "docker://debian")
    assert "WantJobNetworking" not in job and folder.unsupported == []
    assert "both" in str(folder.mistake("docker_image = a\ncontainer_image = b\nqueue"))


@pytest.mark.parametrize(
    ("first", "refused"),
    [
        ("docker_image = a", "docker_network_type = labnet"),
        ("docker_image = a", "container_target_dir = /work"),
        ("docker_image = a", "container_service_names = http"),
        ("docker_image = a", "transfer_container = false"),
        ("docker_image = a", "packages = numpy"),
        ("universe = local", "packages = numpy"),
        ("universe = scheduler", "docker_image = a"),
        ("universe = standard", "packages = numpy"),
    ],
)
def test_what_cannot_be_met_is_refused_by_name(folder, first, refused):
    folder.job(f"{first}\n{refused}")
    assert [refused.split()[0] in str(each) for each in folder.unsupported if each.line == 3] == [True]
