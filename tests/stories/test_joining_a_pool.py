"""Invites, tokens and certificates, through the real commands."""

import msgspec
import pytest

from idlepool.protocol.credentials import load_credentials, save_credentials
from idlepool.protocol.invite import Invite
from rigs.pool import Account, Manager
from rigs.waiting import wait_until


def invite(pool, *options):
    printed = pool.manager.run("invite", *(options or ["--machine"]))
    assert len(printed.split()) == 1
    return printed.strip()


@pytest.mark.slow
def test_each_bad_invite_gets_its_own_message(pool):
    newcomer = pool.account(Account, "newcomer")
    expired, revoked, used = invite(pool, "--machine", "--expires", "0.001s"), invite(pool), invite(pool)
    pool.manager.run("revoke", revoked)
    pool.account(Account, "earlier").run("join", used)
    unknown = msgspec.structs.replace(Invite.parse(used), secret="guess")
    assert "expired" in newcomer.refused("join", expired)
    assert "revoked" in newcomer.refused("join", revoked)
    assert "already been used" in newcomer.refused("join", used)
    assert "does not know this invite" in newcomer.refused("join", unknown)
    assert "cut short" in newcomer.refused("join", used[:-9])
    assert "not an invite" in newcomer.refused("join", "hello")
    assert not newcomer.home.credentials_file.exists()


def test_an_invite_survives_being_wrapped_and_serves_as_many_as_it_says(pool):
    text = invite(pool, "--machine", "--uses", "2")
    pool.account(Account, "first").run("join", text[:60], text[60:].upper())
    pool.account(Account, "second").run("join", f' "{text}"\n')
    assert "already been used" in pool.account(Account, "third").refused("join", text)


@pytest.mark.slow
def test_another_pools_manager_is_told_no_secret(pool):
    other = pool.account(Manager, "other")
    other.start()
    genuine = Invite.parse(invite(pool))
    newcomer = pool.account(Account, "newcomer")
    misdirected = msgspec.structs.replace(genuine, addresses=(other.address,))
    assert "not the one that made this invite" in newcomer.refused("join", misdirected)

    newcomer.run("join", msgspec.structs.replace(genuine, addresses=(other.address, pool.manager.address)))
    assert "different pool" in newcomer.refused("join", other.run("invite", "--machine"))

    # Not even an authority that the environment vouches for will do.
    (newcomer.folder / "other.pem").write_text(load_credentials(other.home).authority)
    newcomer.env.update(REQUESTS_CA_BUNDLE="other.pem", SSL_CERT_FILE="other.pem")
    save_credentials(
        newcomer.home, msgspec.structs.replace(load_credentials(newcomer.home), addresses=(other.address,))
    )
    assert "not this pool's manager" in newcomer.refused("status")


@pytest.mark.slow
def test_revoking_a_machine_cuts_its_connection_and_it_can_join_again(pool):
    desk = pool.workstation("desk")
    assert pool.manager.run("revoke", "desk") == "Revoked the machine desk.\n"
    assert pool.manager.machines() == {}
    wait_until(lambda: "revoked" in desk.problem("manager"), "the agent to say why it is out")
    desk.run("join", invite(pool))
    desk.wait_for(connected=True)


def test_secrets_are_private_and_the_manager_keeps_only_hashes(pool):
    researcher = pool.researcher()
    unused = Invite.parse(invite(pool)).secret
    assert researcher.home.credentials_file.stat().st_mode & 0o077 == 0
    assert pool.manager.home.manager_folder.stat().st_mode & 0o077 == 0
    stored = b"".join(path.read_bytes() for path in pool.manager.home.manager_folder.glob("queue.sqlite*"))
    assert b"researcher" in stored
    for secret in (unused, *load_credentials(researcher.home).tokens.values()):
        assert secret.encode() not in stored


@pytest.mark.slow
def test_a_home_is_told_which_invite_it_lacks(pool):
    assert "idlepool join" in pool.account(Account, "stranger").refused("q")
    assert "invite --user" in pool.workstation("desk", start=False).refused("q")
    researcher = pool.researcher()
    researcher.spawn("agent", "--no-tray")
    wait_until(lambda: "idlepool join INVITE" in researcher.log(), lambda: f"how to join, in {researcher.log()}")
    assert "administrator" in researcher.refused("invite", "--machine")


def test_a_proxy_in_the_environment_is_not_used_for_loopback(pool):
    proxy = {"HTTPS_PROXY": "http://127.0.0.1:1", "https_proxy": "http://127.0.0.1:1", "no_proxy": "", "NO_PROXY": ""}
    assert "desk" in pool.workstation("desk", env=proxy).run("status")
