"""What a real manager keeps up by itself, over years and restarts."""

import os
import ssl

import pytest

from idlepool.protocol import channel
from idlepool.protocol.access import AccessChange, AuditQuery, audit_entries, change_access, members
from idlepool.protocol.api import Role
from idlepool.protocol.credentials import load_credentials
from idlepool.protocol.https import Unreachable
from idlepool.protocol.storage import SetQuota, set_quota
from rigs.api_callers import played_agent, refusal
from rigs.own_manager import DAY, own_manager
from rigs.pool import Pool
from rigs.waiting import wait_until


def test_a_manager_that_has_run_for_decades_renews_its_certificate_unnoticed(tmp_path):
    def failure():
        try:
            own.manager.machines()
        except Unreachable as obstacle:
            return obstacle.cause
        return ""

    with own_manager(tmp_path, -40 * 365 * DAY) as own:
        own.spawn()
        wait_until(lambda: own.manager.home.credentials_file.exists() and "expired" in failure(), "an old certificate")
        pinned = load_credentials(own.manager.home)
        own.set_clock(0)
        own.wait_until_up()
        assert own.credentials == pinned

        def certificate():
            with own.connection() as connection:
                connection.connect()
                return connection.sock.getpeercert()

        desk, before = own.member(Role.MACHINE), certificate()
        with played_agent(desk) as agent:
            own.set_clock(31 * DAY)
            wait_until(lambda: certificate() != before, "a new certificate", interval=0.2)
            ends = [ssl.cert_time_to_seconds(each["notAfter"]) for each in (before, certificate())]
            assert ends[1] - ends[0] >= 31 * DAY
            assert agent.socket.round_trip() > 0 and desk.name in own.manager.machines()
        assert desk.client.machines() is not None


@pytest.mark.slow
def test_a_restart_keeps_the_lists_notes_changed_settings_and_replaces_a_revoked_admin_token(tmp_path):
    with own_manager(tmp_path) as own:
        own.spawn()
        own.wait_until_up()
        change_access(own.admin.client, AccessChange(deny=["127.0.0.2"]))
        own.ask("", "POST machines", source="127.0.0.2")
        leaked, (admin,) = own.admin.token, members(own.admin.client)
        assert admin.id in refusal(own.admin.client.revoke, admin.name).fix
        set_quota(own.admin.client, SetQuota(admin.name, 1 << 30))
        assert "when it next starts" in own.admin.client.revoke(admin.id)
        assert "Restart the manager" in refusal(own.admin.client.machines).fix
        own.manager.stop()
        own.manager.start("--checkpoint-quota", "7")
        own.wait_until_up()
        assert own.ask(leaked, "POST machines")[0] == 401
        assert own.ask(own.admin.token, "POST machines", source="127.0.0.2")[0] == 403
        entries = sorted(audit_entries(own.admin.client, AuditQuery(100)), key=lambda each: each.at)
        log = [(each.action, each.detail) for each in entries]
        restart = len(log) - log[::-1].index(("start", "the manager"))
        assert [each for each in log[restart:] if each[0] == "setting"] == [
            ("setting", f"checkpoint_quota = {7 << 20}")
        ]
        assert ("refused", "this home's place in the pool has been revoked") in log[:restart]


def test_the_lease_is_remembered_since_an_installed_manager_starts_with_no_options(pool):
    def lease_after_a_start_with(*options):
        pool.manager.stop()
        pool.manager.start(*options)
        with played_agent(desk) as agent:
            agent.say(channel.Heartbeat(1.0))
            return agent.hear(channel.LeaseGranted).seconds

    desk = pool.workstation("desk", start=False)
    assert lease_after_a_start_with() == 600
    assert lease_after_a_start_with("--lease", "90s") == 90
    assert lease_after_a_start_with() == 90


@pytest.fixture
def loose_umask():
    earlier = os.umask(0)
    yield
    os.umask(earlier)


def open_to_others(folder):
    """What another account could reach from here, and then read or change."""
    found = []
    for path in folder.iterdir():
        if path.lstat().st_mode & 0o077 and not path.is_symlink():
            found += [path, *(open_to_others(path) if path.is_dir() else ())]
    return found


def test_nothing_of_any_role_is_open_to_others_whatever_the_umask(tmp_path, loose_umask):
    with Pool(tmp_path) as pool:
        homes = [tmp_path / name / "home" for name in ("manager", "desk", "researcher")]
        homes[0].mkdir()
        (homes[0] / "manager").mkdir()  # As a copy of the pool would leave it.
        pool.manager.start()
        for home in homes[1:]:
            home.mkdir(parents=True)  # So the home itself hides nothing.
        desk, researcher = pool.workstation("desk"), pool.researcher()
        researcher.run("wait", researcher.submit_script("echo private"))
        assert researcher.read("out.0") == "private\n"
        assert [path for home in homes for path in open_to_others(home)] == [desk.home.policy_file]
        assert not [path for path in pool.manager.home.manager_folder.rglob("*") if path.stat().st_mode & 0o077]
