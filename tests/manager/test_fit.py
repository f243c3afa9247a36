import pytest

from rigs.manager_bench import advert

LAB = 'HasJobNetworking = true; ReadableFolders = {"/lab/data"}; WritableFolders = {"/lab/out"}'


@pytest.mark.parametrize(
    ("asked", "lacking"),
    [
        ("WantJobNetworking = true", "the network"),
        ('WantReadableFolders = {"/lab/data/2024"}', "reading /lab/data/2024"),
        ('WantReadableFolders = {"/lab/out"}', "reading /lab/out"),
        ('WantWritableFolders = {"/lab/out"}', "writing /lab/out"),
    ],
)
def test_a_job_waits_for_a_machine_that_grants_what_it_asks(bench, asked, lacking):
    bench.connect("plain")
    (job,) = bench.submit(asked)
    assert bench.why(job) == f"1 machine: does not grant {lacking}"
    bench.connect("lab", advert(LAB))
    assert bench.where(job) == "lab"


@pytest.mark.parametrize(
    "asked",
    ["WantJobNetworking = true", 'WantReadableFolders = {"/lab/database"}', 'WantWritableFolders = {"/lab/data"}'],
)
def test_a_job_that_asks_too_much_does_not_hide_a_sibling_that_does_not(bench, asked):
    jobs = bench.submit(procs=[asked, ""])
    bench.connect("lab", advert('ReadableFolders = {"/lab/data"}', cpus=2))
    assert [bench.where(job) for job in jobs] == [None, "lab"]


def test_resting_cores_are_not_on_offer_until_they_wake(bench):
    bench.connect("hot", advert(cpus=4, resting_cpus=3))
    wide, first, second = bench.submit(procs=["RequestCpus = 3", "", ""])
    assert [bench.where(job) for job in (wide, first, second)] == [None, "hot", None]
    assert bench.why(wide) == "1 machine: resting some cores, for heat or for its owner's programs"
    bench.say("hot", advert(cpus=4))
    assert bench.where(wide) == "hot"


def test_the_waiting_reason_names_the_platform(bench):
    bench.connect("desk", advert('OpSys = "LINUX"'))
    (job,) = bench.submit('Requirements = Memory > 0 && TARGET.OpSys == "WINDOWS"')
    assert bench.why(job).endswith("""requirements (has OpSys LINUX, and the job needs OpSys == "WINDOWS")""")
