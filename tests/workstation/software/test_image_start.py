import pytest

from idlepool.classad import ClassAd
from idlepool.protocol.software import Image
from idlepool.workstation.software.image_start import image_command, image_variables

DOCKER, CONTAINER = {"WantDocker": True}, {"WantContainer": True}


def image(**fields):
    return Image("LINUX", "X86_64", (), 0, **fields)


@pytest.mark.parametrize(
    ("job", "argv", "expected"),
    [
        (DOCKER, [""], "enter usual"),
        (CONTAINER, ["", "mine"], "enter mine"),
        (DOCKER, ["./job", "mine"], "enter ./job mine"),
        (DOCKER | {"DockerOverrideEntrypoint": True}, ["./job"], "./job"),
        (CONTAINER, ["./job", "mine"], "./job mine"),
        (CONTAINER | {"DockerOverrideEntrypoint": False}, ["./job"], "enter ./job"),
    ],
)
def test_the_entrypoint_and_the_command_apply_as_in_each_universe(job, argv, expected):
    assert image_command(image(entrypoint=("enter",), command=("usual",)), ClassAd(job), argv) == expected.split()


def test_something_must_be_named_to_run():
    with pytest.raises(ValueError, match="neither an ENTRYPOINT nor a CMD"):
        image_command(image(), ClassAd(DOCKER), [""])


def test_the_jobs_variables_go_over_the_images_and_home_stays_writable():
    brought = image(variables=(("PATH", "/opt/bin"), ("HOME", "/root"), ("MODE", "image's")))
    assert image_variables(brought, {"MODE": "job's"}) == {"PATH": "/opt/bin", "MODE": "job's"}
    assert "/usr/sbin" in image_variables(image(), {})["PATH"].split(":")
