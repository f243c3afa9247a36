"""Memory, battery, heat, metered networks and sleep, with a real pool and a real bus."""

import mmap
from contextlib import ExitStack

import msgspec
import psutil
import pytest

from idlepool.protocol.credentials import load_credentials, save_credentials
from rigs.desktop import Desktop
from rigs.made_up_machine import MadeUpMachine
from rigs.pool import ALWAYS, Marker, desk_policy
from rigs.power_services import Logind, NetworkManager, PrivateBus
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("dbus")

DELAY, AWAKE = ("sleep:shutdown", "delay"), ("sleep", "block-weak")
UNTIL_TOLD = "sh -c 'while [ ! -e go ]; do sleep 0.05; done' {}"
SUSPENDED, IDLE = 7, 1
MIB = 1 << 20


@pytest.fixture
def machine(tmp_path):
    return MadeUpMachine(tmp_path / "root")


@pytest.fixture
def bus(tmp_path):
    with PrivateBus(tmp_path) as bus:
        yield bus


@pytest.fixture
def lend(pool, machine, bus):
    return lambda policy=ALWAYS, **options: pool.workstation("desk", policy, env=machine.env | bus.env, **options)


def start_job(pool, script=UNTIL_TOLD, commands=""):
    researcher, marker = pool.researcher(), Marker()
    researcher.submit_script(script.format(marker), commands)
    wait_until(marker.processes, "the job to start")
    return researcher, marker


def wait_for_locks(logind, *locks):
    wait_until(lambda: logind.locks() == sorted(locks), lambda: f"{locks}, not {logind.locks()}")


def available_mib():
    return psutil.virtual_memory().available // MIB


@pytest.mark.slow
def test_a_frozen_job_gives_its_memory_up_when_the_owner_needs_it(pool, machine, lend):
    machine.real_memory()
    desk = lend(ALWAYS + "MemoryReserve = 1MB\n")
    # dd keeps its buffer for as long as nobody reads the rest, and filling it takes little of an idle job's time.
    hoard = """sh -c 'dd if=/dev/zero bs=150M count=1 | (head -c 1 > full; sleep 600)' {}"""
    researcher, marker = start_job(pool, hoard, "request_memory = 700MB")
    wait_until(lambda: any(each.stat().st_size for each in desk.scratch_root.glob("*/work/full")), "its memory taken")
    assert max(each.memory_info().rss for job in marker.processes() for each in job.children()) > 140 * MIB
    reserve = available_mib() - 600
    desk.set_policy(f"{ALWAYS}SUSPEND = True\nCONTINUE = False\nMemoryReserve = {reserve}MB\n")
    wait_until(marker.are_all_frozen, "the job to freeze")

    with ExitStack() as owners_program:
        for _ in range(26):
            if available_mib() < reserve - 200:
                break
            owners_program.enter_context(mmap.mmap(-1, 64 * MIB, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
        wait_until(lambda: not marker.processes(), "the job to go")
    researcher.wait_for_job(JobStatus=IDLE)
    wait_until(lambda: "short of memory" in researcher.read("job.log"), "the log to say why")


@pytest.mark.parametrize("descent", ["Sleep", "Shutdown"])
@pytest.mark.slow
def test_the_job_is_back_in_the_queue_before_the_machine_may_go_down(pool, bus, lend, descent):
    logind = Logind(bus)
    lend()
    researcher, marker = start_job(pool)
    wait_for_locks(logind, DELAY)
    logind.prepare_for(descent)
    wait_for_locks(logind)
    assert not marker.processes()
    assert researcher.jobs()[0]["JobStatus"] == IDLE
    logind.prepare_for(descent, False)
    wait_until(marker.processes, "the job to start again")
    wait_for_locks(logind, DELAY)


def test_the_machine_stays_awake_for_a_job_on_mains_and_not_after_a_pause_or_a_crash(pool, machine, bus, lend):
    logind = Logind(bus)
    machine.battery(90)
    desk = lend(ALWAYS + "KeepAwake = True\n")
    assert logind.locks() == []
    _, marker = start_job(pool)
    wait_for_locks(logind, DELAY, AWAKE)

    machine.battery(90, plugged_in=False)
    wait_until(marker.are_all_frozen, "the job to freeze on battery")
    wait_for_locks(logind, DELAY)
    machine.battery(90)
    desk.wait_for(activity="Busy")
    wait_for_locks(logind, DELAY, AWAKE)

    desk.run("pause")
    wait_for_locks(logind)
    desk.run("resume")
    wait_until(marker.processes, "the job to start again")
    wait_for_locks(logind, DELAY, AWAKE)
    desk.kill()
    wait_for_locks(logind)


@pytest.mark.needs("Xvfb")
@pytest.mark.slow
def test_the_machine_stays_awake_while_work_waits_for_its_owner_to_be_away(pool, bus, lend, tmp_path):
    logind, researcher = Logind(bus), pool.researcher()
    with Desktop(tmp_path / "x") as screen:
        desk = lend(desk_policy(StartIdleTime=3600, KeepAwake=True), start=False)
        desk.env = screen.env | desk.env
        desk.start()
        cluster = researcher.submit_script("true")
        wait_for_locks(logind, AWAKE)
        assert not desk.status().jobs
        researcher.run("rm", cluster)
        wait_for_locks(logind)


def test_no_job_starts_while_the_charger_is_losing(pool, machine, lend):
    machine.battery(90)
    desk = lend()
    researcher, _ = start_job(pool)
    machine.battery(87)
    wait_until(lambda: not pool.manager.machines()["desk"]["Available"], "the machine to stop offering itself")
    researcher.submit_script("true")
    assert "battery is draining" in researcher.run("q")
    assert len(desk.status().jobs) == 1


def test_a_hot_machine_stops_its_job(pool, machine, lend):
    machine.heat(60)
    desk = lend()
    researcher, marker = start_job(pool)
    machine.heat(99)
    researcher.wait_for_job(JobStatus=SUSPENDED)
    wait_until(marker.are_all_frozen, "the kernel to show the job as frozen")
    assert "hot" in desk.status().reason


def test_a_result_waits_on_the_machine_while_the_network_is_metered(pool, bus, lend):
    network, desk = NetworkManager(bus), lend(start=False)
    # The agent knows that a manager at 127.0.0.1 costs nothing, but not this other spelling of it.
    far_away = (pool.manager.address.replace("127.0.0.1", "127.1"),)
    save_credentials(desk.home, msgspec.structs.replace(load_credentials(desk.home), addresses=far_away))
    desk.env["no_proxy"] = "*"
    desk.start()
    researcher, marker = start_job(pool, UNTIL_TOLD + "; seq 100000")
    network.set_metered(NetworkManager.YES)
    wait_until(lambda: not pool.manager.machines()["desk"]["Available"], "the machine to stop offering itself")
    desk.tell_job()
    wait_until(lambda: not marker.processes(), "the job to end")
    assert researcher.attempt("wait", "1", "--timeout", "1").returncode != 0
    assert not (researcher.folder / "out.0").exists() or not researcher.read("out.0")

    network.set_metered(NetworkManager.NO)
    researcher.run("wait", "1", "--timeout", "30")
    assert researcher.read("out.0").endswith("\n100000\n")


def test_the_doctor_leaves_a_running_job_and_its_locks_alone(pool, machine, bus, lend):
    logind = Logind(bus)
    machine.memory(9000)
    desk = lend(ALWAYS + "KeepAwake = True\n")
    researcher, marker = start_job(pool)
    findings = msgspec.json.decode(desk.attempt("doctor", "--json").stdout)
    verdicts = {(finding["topic"], finding["verdict"]) for finding in findings}
    assert {(topic, "holds") for topic in ("Agent", "Policy", "Pool", "Sleep", "Keep awake")} <= verdicts
    assert not [finding for finding in findings if finding["sentence"].startswith("The check")]
    wait_for_locks(logind, DELAY, AWAKE)
    assert marker.processes()
    desk.tell_job()
    researcher.wait_for_events(0, 1, 5)


@pytest.mark.slow
def test_the_doctor_names_a_broken_policy_and_a_silent_manager(pool, lend):
    desk = lend("KeepAwake = True\nSTART = (\n", start=False)
    pool.manager.stop()
    done = desk.attempt("doctor")
    assert done.returncode == 1
    lines = {line.split()[1]: line for line in done.stdout.splitlines()}
    assert lines["Policy"].startswith("FAILS") and "policy.conf:2" in lines["Policy"]
    assert lines["Pool"].startswith("FAILS") and "nothing is listening there" in lines["Pool"]
    assert "Fix: Start one with `idlepool agent`" in lines["Agent"]
