import pytest

from idlepool.errors import UserError
from idlepool.manager.address_lists import AddressLists, plain_address
from idlepool.protocol.access import MOST_NETWORKS, AccessChange


def lists(allow="", deny=""):
    return AddressLists().after(AccessChange(allow.split(), deny.split()))


@pytest.mark.parametrize(
    ("allow", "deny", "caller", "is_admitted"),
    [
        ("", "", "2001:db8::1", True),
        ("192.0.2.0/24", "", "192.0.2.255", True),
        ("192.0.2.0/24", "", "192.0.3.0", False),
        ("192.0.2.0/255.255.255.0", "", "::ffff:192.0.2.9", True),
        ("", "192.0.2.9", "::ffff:c000:209", False),
        ("", "::ffff:192.0.2.0/120", "192.0.2.9", False),
        ("192.0.2.9", "192.0.2.0/24", "192.0.2.9", False),
        ("0.0.0.0/0", "", "2001:db8::1", False),
        ("::/0", "", "::ffff:192.0.2.9", False),
        ("192.0.2.0/24", "", "::c000:209", False),
        ("2001:DB8::/32", "2001:db8:1::/48", "2001:db8:2::1", True),
        ("2001:DB8::/32", "2001:db8:1::/48", "2001:db8:1::1", False),
        ("", "fe80::/10", "fe80::1%eth0", False),
    ],
)
def test_a_denial_wins_and_an_allow_list_shuts_out_the_rest(allow, deny, caller, is_admitted):
    assert lists(allow, deny).admit(plain_address(caller)) == is_admitted


@pytest.mark.parametrize("text", ["", "lab.example", "192.0.2.*", "192.0.2.0/33", "192.0.2.1:9620", "fe80::1%eth0"])
def test_what_is_no_network_is_refused(text):
    with pytest.raises(UserError, match="is not an address or a network"):
        AddressLists().after(AccessChange(deny=[text]))


def test_an_address_with_its_networks_prefix_is_not_guessed_at():
    with pytest.raises(UserError, match=r"192\.0\.2\.7 for one address, or 192\.0\.2\.0/24"):
        lists(deny="192.0.2.7/24")


def test_denying_the_only_allowed_network_lets_nobody_else_in_and_allowing_it_undoes_that():
    closed = lists("192.0.2.0/24").after(AccessChange(deny=["192.0.2.0/24"]))
    assert not any(closed.admit(plain_address(each)) for each in ("192.0.2.1", "198.51.100.1"))
    assert closed.after(AccessChange(allow=["192.0.2.0/24"])).admit(plain_address("192.0.2.1"))


def test_a_change_that_cannot_be_meant_is_refused():
    with pytest.raises(UserError, match="on neither list"):
        lists("192.0.2.0/24").after(AccessChange(forget=["192.0.2.1"]))
    with pytest.raises(UserError, match="two different things"):
        lists("192.0.2.1", "::ffff:192.0.2.1")
    with pytest.raises(UserError, match="can hold"):
        lists("192.0.2.1", " ".join(f"2001:db8::{number:x}" for number in range(MOST_NETWORKS)))
