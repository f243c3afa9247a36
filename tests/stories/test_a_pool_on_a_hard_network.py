"""Joining, submitting, running and delivering where the network is in the way. Each machine has one of its own."""

import socket
import time
from contextlib import closing, nullcontext

import pytest

from idlepool.manager.authority import Authority
from idlepool.protocol.api import InviteRequest, Role
from idlepool.protocol.credentials import Credentials, save_credentials
from idlepool.protocol.invite import Invite, fingerprint_of
from idlepool.submitter.destination import Destination
from idlepool.submitter.ledger import Ledger
from idlepool.workstation.waiting_invite import leave_invite
from rigs.impostor import impostor
from rigs.networks import Switch
from rigs.pool import ALWAYS, Pool, Researcher, Workstation
from rigs.proxy import running_proxy, set_proxy_variables
from rigs.waiting import wait_until

pytestmark = pytest.mark.needs("networks")

DROP_ALL_INBOUND = (
    "add table inet wall; add chain inet wall in { type filter hook input priority 0; policy drop; };"
    "add rule inet wall in ct state established accept"
)
TRANSLATE = (
    "add table ip nat; add chain ip nat out { type nat hook postrouting priority 100; };add rule ip nat out masquerade"
)


class Site:
    """The manager is on the switch's own machine. A workstation and a researcher share another, `office`."""

    def __init__(self, switch, pool):
        self.switch, self.pool, self.manager, self.office = switch, pool, pool.manager, switch.machine()
        self.desk, self.researcher = pool.account(Workstation, "desk"), pool.account(Researcher, "researcher")
        self.desk.launcher = self.researcher.launcher = self.office.launcher
        self.desk.home.config.mkdir(mode=0o700)
        self.desk.set_policy(ALWAYS)
        self.set_variables()

    def set_variables(self, **variables):
        for account in (self.desk, self.researcher):
            set_proxy_variables(account, **variables)

    def start_manager(self):
        self.manager.start("--listen", f"{self.switch.own.address}:9620")

    def invite(self, role, name=""):
        with self.manager.client(Role.ADMIN) as admin:
            return admin.invite(InviteRequest(role, name, 1, 600))

    def join(self):
        self.desk.run("join", self.invite(Role.MACHINE))
        self.researcher.run("join", self.invite(Role.USER, "researcher"))

    def run_a_job(self):
        """Its files are too large to go in one piece."""
        data = "0123456789" * 200_000
        self.researcher.write("data", data)
        self.desk.start()
        cluster = self.researcher.submit_script("cat data data > twice; echo done", "transfer_input_files = data")
        self.researcher.run("wait", cluster)
        assert self.researcher.read("twice") == data * 2
        assert self.researcher.read("out.0") == "done\n"

    def cut_the_direct_route(self):
        self.office.run("ip", "route", "add", "unreachable", self.switch.own.address)

    def proxy(self, *settings):
        return running_proxy(self.switch.machine(), self.pool.folder, *settings)


@pytest.fixture
def site(tmp_path):
    with Switch(tmp_path / "switch") as switch, Pool(tmp_path) as pool:
        yield Site(switch, pool)


def use_ipv6_alone(machine, interface, address):
    machine.run("ip", "-4", "address", "flush", "dev", interface)
    machine.run("ip", "address", "add", f"{address}/64", "dev", interface, "nodad")


@pytest.mark.slow
def test_a_pool_needs_no_ipv4(site):
    use_ipv6_alone(site.switch.own, "switch", "fd77::1")
    use_ipv6_alone(site.office, "eth2", "fd77::2")
    site.office.run("ip", "-4", "address", "flush", "dev", "lo")
    site.manager.start("--listen", "*:9620")
    site.join()
    site.run_a_job()
    assert "desk connected, from fd77::2" in site.manager.log()


@pytest.mark.slow
@pytest.mark.needs("nftables")
def test_a_workstation_behind_nat_may_drop_all_that_comes_in(site):
    router, office = site.switch.machine(), site.office
    office.run("nft", DROP_ALL_INBOUND)
    with pytest.raises(TimeoutError):  # With no firewall, it would be refused.
        socket.create_connection((office.address, 9620), timeout=0.3)
    router.run("ip", "address", "add", "192.168.77.1/24", "dev", "eth3")
    router.run("sh", "-c", "echo 1 > /proc/sys/net/ipv4/ip_forward")
    router.run("nft", TRANSLATE)
    office.run("ip", "-4", "address", "flush", "dev", "eth2")
    office.run("ip", "address", "add", "192.168.77.2/24", "dev", "eth2")
    office.run("ip", "route", "add", site.switch.own.address, "via", "192.168.77.1")
    site.start_manager()
    site.join()
    site.run_a_job()
    assert f"desk connected, from {router.address}" in site.manager.log()
    assert office.run("ss", "-Hltun") == ""


@pytest.mark.needs("tinyproxy")
def test_a_service_goes_through_the_proxy_by_which_it_joined(site):
    site.start_manager()
    site.cut_the_direct_route()
    with site.proxy("BasicAuth alice open-sesame") as proxy:
        site.set_variables(HTTPS_PROXY=f"http://alice:wrong-sesame@{proxy}")
        complaint = site.desk.refused("join", site.invite(Role.MACHINE))
        assert f"through the proxy {proxy} (the proxy wants a valid login" in complaint and "sesame" not in complaint
        site.set_variables(HTTPS_PROXY=f"http://alice:open%2Dsesame@{proxy}")
        site.join()
        set_proxy_variables(site.desk)
        site.run_a_job()
        assert f"desk connected, from {proxy.partition(':')[0]}" in site.manager.log()
    site.office.run("ip", "route", "delete", site.switch.own.address)
    wait_until(lambda: f"from {site.office.address}" in site.manager.log(), "the agent to do without the proxy")


@pytest.mark.slow
@pytest.mark.needs("tinyproxy")
@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "all_proxy"])
def test_a_proxy_with_no_login_leads_to_a_manager_on_ipv6(site, variable):
    gateway = site.switch.machine()
    gateway.run("ip", "address", "add", "fd77::3/64", "dev", "eth3", "nodad")
    use_ipv6_alone(site.switch.own, "switch", "fd77::1")
    site.manager.start("--listen", "[fd77::1]:9620")
    with running_proxy(gateway, site.pool.folder) as proxy:
        site.set_variables(**{variable: proxy})
        site.join()
        site.run_a_job()
    assert "desk connected, from fd77::3" in site.manager.log()


@pytest.mark.slow
@pytest.mark.needs("tinyproxy")
def test_an_image_joins_through_the_proxy_that_its_installer_knew(site, monkeypatch):
    site.start_manager()
    site.cut_the_direct_route()
    invite = Invite.parse(site.invite(Role.MACHINE))
    with site.proxy() as proxy:
        monkeypatch.setenv("https_proxy", proxy)
        leave_invite(site.desk.home, invite)
        site.desk.start()
        assert site.desk.run("leave") == "This machine has left the pool.\n"


@pytest.mark.slow
@pytest.mark.needs("tinyproxy")
def test_a_proxy_that_forbids_the_port_is_named_and_can_be_passed_by(site):
    site.start_manager()
    site.join()
    with site.proxy("ConnectPort 443") as proxy:
        site.set_variables(HTTPS_PROXY=proxy)
        expected = f"through the proxy {proxy} (the proxy forbids it"
        assert expected in site.researcher.refused("q")
        site.desk.start(connected=False)
        wait_until(lambda: expected in site.desk.run("here"), lambda: site.desk.run("here"))
        site.desk.stop()
        site.set_variables(HTTPS_PROXY=proxy, NO_PROXY="localhost, 10.77.0.0/16")
        site.run_a_job()


@pytest.mark.needs("tinyproxy")
@pytest.mark.parametrize(
    ("through_a_proxy", "is_ours"),
    [
        pytest.param(False, False, marks=pytest.mark.slow),
        (True, False),
        pytest.param(True, True, marks=pytest.mark.slow),
    ],
    ids=["directly", "through a proxy", "but the right one is told all"],
)
def test_a_server_with_a_wrong_certificate_is_told_no_secret(site, tmp_path_factory, through_a_proxy, is_ours):
    ours, theirs = Authority(tmp_path_factory.mktemp("ours")), Authority(tmp_path_factory.mktemp("theirs"))
    desk, researcher = site.desk, site.researcher
    with (
        impostor(site.switch.own.address, ours if is_ours else theirs, claimed=ours) as server,
        site.proxy("BasicAuth alice secret-login") if through_a_proxy else nullcontext() as proxy,
    ):
        if proxy:
            site.cut_the_direct_route()
            site.set_variables(HTTPS_PROXY=f"http://alice:secret-login@{proxy}")

        def enrol(home, role, token):
            save_credentials(home, Credentials((server.address,), ours.certificate_pem, "secret-key", {role: token}))

        def expect(secret, said):
            if is_ours:
                wait_until(lambda: secret in server.deciphered, secret)
            else:
                wait_until(lambda: "is not this pool's manager" in said(), said)

        invite = Invite((server.address,), fingerprint_of(ours.certificate_pem), "secret-of-the-invite")
        complaint = desk.refused("join", invite)
        expect(b"secret-of-the-invite", lambda: complaint)

        enrol(desk.home, Role.MACHINE, "secret-of-the-agent")
        desk.start(connected=False)
        expect(b"secret-of-the-agent", lambda: str(desk.status()))

        enrol(researcher.home, Role.USER, "secret-of-the-client")
        complaint = researcher.refused("q")
        expect(b"secret-of-the-client", lambda: complaint)

        enrol(researcher.home, Role.USER, "secret-of-the-shadow")
        with closing(Ledger(researcher.home)) as ledger:
            ledger.record({1: [Destination(str(researcher.folder))]}, time.time())
        researcher.refused("q")
        expect(b"POST /v1/deliveries", (researcher.home.shadow_folder / "shadow.log").read_text)

    assert server.on_the_wire and b"secret" not in server.on_the_wire
    assert b"Proxy-Authorization" not in server.deciphered
    if not is_ours:
        assert server.deciphered.startswith(b"POST /v1/authority ") and server.deciphered.endswith(b"\r\n\r\nnull")
        assert server.deciphered.count(b" HTTP/1.1\r\n") == 1 and b"secret" not in server.deciphered
