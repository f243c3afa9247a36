"""An administrator's commands, with real agents and jobs."""

import os
import pty
import subprocess
from importlib.metadata import version

import pytest

from rigs.networks import Switch
from rigs.pool import ALWAYS, IDLEPOOL, Account, Marker, Pool, Researcher, Workstation
from rigs.proxy import running_proxy, set_proxy_variables
from rigs.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def pool(tmp_path):
    with Pool(tmp_path) as pool:
        pool.manager.start()
        yield pool


def member(pool, name):
    return next(each for each in pool.manager.json("members") if each["name"] == name)


def test_a_groups_policy_follows_a_machine_through_restarts_until_it_leaves(pool):
    admin, desk, ann, marker = pool.manager, pool.account(Workstation, "desk"), pool.researcher("ann"), Marker()
    desk.run("join", admin.run("invite", "--machine", "--group", "lab").strip())
    desk.set_policy(ALWAYS)
    desk.start()
    ann.submit_script(f"sh -c 'sleep 600; true' {marker}")
    wait_until(marker.processes, "the job to run")
    (admin.folder / "lab.conf").write_text("WorkingHours = daily\n")
    (admin.folder / "again.conf").write_text(admin.run("group", "lab", "--policy", "lab.conf"))
    assert admin.run("group", "lab", "--policy", "again.conf") == admin.run("group", "lab")
    wait_until(lambda: not marker.processes(), "the job to be sent away")
    assert "its group's working hours" in admin.run("status")

    desk.stop()
    admin.stop()
    desk.start(connected=False)
    assert "WorkingHours = daily" in desk.run("here") and "GROUP_START is false" in desk.run("policy", "explain")
    desk.stop()
    admin.start()
    offline = member(pool, "desk")
    assert (offline["group"], offline["version"], offline["connected"]) == ("lab", version("idlepool"), False)
    assert offline["last_seen"] in admin.run("members", "--group", "lab")

    admin.run("group", "lab", "--remove", "desk")
    desk.start()
    wait_until(marker.processes, "the job to run again")
    admin.run("group", "lab", "--add", "desk")
    wait_until(lambda: desk.status().group, "the agent to hear of it")
    desk.run("leave")
    desk.wait_for(group=None, joined=False)
    assert not list(desk.home.agent_folder.glob("group*"))


def test_a_user_is_removed_only_once_confirmed_and_their_running_job_stops(pool):
    admin, desk, ann, marker = pool.manager, pool.workstation("desk"), pool.researcher("ann"), Marker()
    laptop = pool.account(Researcher, "laptop")
    laptop.run("join", admin.run("invite", "--user", "ann").strip())
    ann.submit_script(f"sh -c 'sleep 600; true' {marker}", queue="queue 5")
    ann.submit_script("true", "universe = parallel\nmachine_count = 9")
    wait_until(marker.processes, "the job to run")
    assert len(laptop.json("q")) == 14

    def answering(word):
        keyboard, terminal = pty.openpty()
        with open(keyboard, "wb", buffering=0) as typing, open(terminal) as stdin:
            typing.write(word)
            return subprocess.run(
                [IDLEPOOL, "forget", "ann"], env=admin.env, stdin=stdin, capture_output=True, text=True
            )

    assert "2 devices, 14 jobs in the queue" in answering(b"\n").stdout and marker.processes()
    assert "Forgot ann." in answering(b"y\n").stdout
    wait_until(lambda: not marker.processes() and not desk.scratch_folders(), "the job to stop")
    assert admin.json("q") == admin.json("history") == [] and "revoked" in laptop.refused("q")
    assert not os.listdir(admin.home.manager_folder / "files")
    assert "Forgot desk." in admin.run("forget", "desk", "--yes")
    assert [each["role"] for each in admin.json("members", "--all")] == ["admin"]


def test_the_administrators_token_is_recovered_with_the_manager_stopped(pool):
    admin = pool.manager
    assert "no pool of its own" in pool.researcher().refused("recover")
    admin.stop()
    admin.home.credentials_file.unlink()
    assert "idlepool recover" in admin.refused("members")
    assert "Revoked 1 earlier token" in admin.run("recover")
    token = admin.home.credentials_file.read_bytes()
    admin.start()
    assert admin.home.credentials_file.read_bytes() == token and "recover" in admin.run("audit")
    assert f"(process {admin.process.pid})" in pool.account(Account, "second").refused("up", "--listen", admin.address)
    assert "already running" in admin.refused("up")
    assert "loopback only" in admin.attempt("doctor").stdout


@pytest.mark.needs("networks", "tinyproxy", "nftables")
def test_the_doctor_and_up_say_what_is_in_the_way_on_a_real_network(tmp_path):
    def diagnosis():
        return " ".join(line for line in desk.attempt("doctor").stdout.splitlines() if line.split()[1][:4] == "Pool")

    with Switch(tmp_path / "switch") as switch, Pool(tmp_path) as pool:
        admin, office, desk = pool.manager, switch.machine(), pool.account(Workstation, "desk")
        desk.launcher = office.launcher
        for account in (admin, desk):
            set_proxy_variables(account)
        admin.start("--listen", f"{switch.own.address}:9620")
        assert "open TCP port 9620 in the firewall" in admin.log()
        desk.run("join", admin.run("invite", "--machine").strip())
        admin.run("access", "--deny", office.address)
        assert f"takes no calls from {office.address}" in diagnosis()
        wall = "add table inet wall; add chain inet wall in { type filter hook input priority 0; };"
        switch.own.run("nft", f"{wall} add rule inet wall in ip saddr {office.address} drop")
        assert "timed out" in diagnosis()
        with running_proxy(switch.machine(), tmp_path, "BasicAuth alice open-sesame") as proxy:
            set_proxy_variables(desk, HTTPS_PROXY=f"http://alice:open%2Dsesame@{proxy}")
            assert diagnosis().startswith("ok")
        admin.stop()
        set_proxy_variables(admin, HTTPS_PROXY=f"http://{proxy}")
        admin.spawn("up", "--no-tray")
        wait_until(lambda: "Cannot reach the proxy" in admin.log() and "NO_PROXY" in admin.log(), admin.log)
