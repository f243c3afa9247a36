import pytest

from idlepool.manager import reasons
from idlepool.manager.events import UserActed
from idlepool.protocol import channel
from idlepool.protocol.inputs import Inputs
from idlepool.protocol.software import Image
from rigs.described_software import BROUGHT, FOR_LINUX, FOR_WINDOWS, LINUX, WINDOWS, environment
from rigs.manager_bench import advert

ARM_WINDOWS = 'OpSys = "WINDOWS"; Arch = "aarch64"; EmulatedArchs = "INTEL,X86_64"; HasSoftware = true'
FOR_ARM_WINDOWS = environment("WINDOWS", "aarch64")
IMAGE = Image("LINUX", "X86_64", (), 1000)
NO_IMAGES = "cannot run container images, which takes Linux with the full sandbox"
NO_ENVIRONMENTS = "cannot build the environment that the job brings"


@pytest.mark.parametrize(
    ("machine", "brought", "offered"),
    [
        (LINUX, (FOR_WINDOWS, FOR_LINUX), FOR_LINUX),
        (WINDOWS, (FOR_LINUX, FOR_ARM_WINDOWS, FOR_WINDOWS), FOR_WINDOWS),
        (ARM_WINDOWS, (FOR_WINDOWS, FOR_ARM_WINDOWS), FOR_ARM_WINDOWS),
        (ARM_WINDOWS, (FOR_LINUX, FOR_WINDOWS), FOR_WINDOWS),
        (f"{LINUX}; HasSoftware = false; HasContainer = true", (IMAGE,), IMAGE),
    ],
)
def test_an_offer_has_only_its_machines_software_even_after_a_restart(bench, machine, brought, offered):
    bench.submit(inputs=[Inputs(software=brought)])
    bench.restart()
    bench.connect("desk", advert(machine))
    assert [offer.inputs.software for offer in bench.messages(channel.Offer)] == [(offered,)]


@pytest.mark.parametrize(
    ("machine", "software", "obstacle"),
    [
        (WINDOWS, FOR_LINUX, "runs Windows X86_64, and the job's software is only for Linux X86_64"),
        (WINDOWS, FOR_ARM_WINDOWS, "runs Windows X86_64, and the job's software is only for Windows aarch64"),
        (f"{LINUX}; HasSoftware = false", FOR_LINUX, NO_ENVIRONMENTS),
        (LINUX, IMAGE, NO_IMAGES),
        (WINDOWS, IMAGE, NO_IMAGES),
    ],
)
def test_no_edit_sends_a_job_where_its_software_cannot_run(bench, machine, software, obstacle):
    bench.connect("desk", advert(f"{machine}; Rank = TARGET.ProcId + 1"))
    (job,) = bench.submit("Requirements = false", inputs=[Inputs(software=(software,))])
    bench.tell(UserActed("edit", [job], "alice", "", {"Requirements": True}))
    assert bench.ad_of(job)["Requirements"] is True
    assert bench.why(job) == f"1 machine: {obstacle}"
    assert bench.explain(job).nearest_miss == f"desk: it {obstacle}"


def test_a_job_for_another_platform_does_not_hide_its_sibling(bench):
    jobs = bench.submit(procs=["", ""], inputs=[Inputs(software=(FOR_WINDOWS,)), Inputs(software=(FOR_LINUX,))])
    bench.connect("desk", advert(LINUX, cpus=2))
    assert [bench.where(job) for job in jobs] == [None, "desk"]
    assert bench.messages(channel.Offer)[0].inputs.software == (FOR_LINUX,)


@pytest.mark.parametrize(
    ("name", "obstacle"), [("HasSoftware", NO_ENVIRONMENTS), ("HasContainer", NO_IMAGES), ("HasDocker", NO_IMAGES)]
)
def test_a_required_ability_is_told_in_words(bench, name, obstacle):
    bench.connect("desk")
    (job,) = bench.submit(f"Requirements = Memory > 0 && TARGET.{name}")
    assert bench.why(job) == f"1 machine: {obstacle}"
    assert bench.explain(job).nearest_miss == f"desk: it {obstacle}"


@pytest.mark.parametrize(("version", "has"), [('GlibcVersion = "2.9"', "glibc 2.9"), ("", "no glibc")])
def test_an_old_c_library_is_named_with_the_version_that_this_platform_needs(bench, version, has):
    bench.connect("old", advert(f"{LINUX}; {version}"))
    (job,) = bench.submit(
        'Requirements = (TARGET.Arch == "aarch64" && versionGE(TARGET.GlibcVersion, "2.17")) || '
        '(TARGET.Arch == "X86_64" && versionGE(TARGET.GlibcVersion, "2.28")) || TARGET.OpSys == "WINDOWS"',
        inputs=BROUGHT,
    )
    assert bench.why(job) == f"1 machine: has {has} as its C library, and the job needs glibc 2.28 or newer"
    assert [clause.text for clause in bench.explain(job).clauses] == ["the need for glibc 2.28"]


def test_the_wrong_platform_is_one_miss_however_many_clauses_say_so(bench):
    bench.connect("desk", advert(WINDOWS))
    (job,) = bench.submit(
        'Requirements = TARGET.OpSys == "LINUX" && versionGE(TARGET.GlibcVersion, "2.28") && Memory > 5000',
        inputs=[Inputs(software=(FOR_LINUX,))],
    )
    assert [each.text for each in bench.explain(job).clauses] == ["the platform of the job's software", "Memory > 5000"]


def test_a_forecast_at_submit_is_in_words_too(bench):
    bench.connect("desk", advert(WINDOWS))
    (job,) = bench.submit("Requirements = TARGET.HasContainer")
    queue = bench.core.queue
    told = reasons.prospects(bench.core, queue.clusters[job.cluster], queue.find(job), bench.now)
    assert told.sentence.endswith(f"for a container rules out 1. The nearest miss is desk: it {NO_IMAGES}.")
