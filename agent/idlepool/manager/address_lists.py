"""Which addresses may call the manager."""

from collections.abc import Iterable
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_interface

from idlepool.errors import UserError
from idlepool.protocol.access import MOST_NETWORKS, AccessChange

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_MAPPED_BITS = 96


def plain_address(text: str) -> Address:
    """Without its zone. A socket of both families shows an IPv4 caller as ::ffff:A.B.C.D."""
    address = ip_address(text.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def parse_network(text: str) -> Network:
    try:
        if "%" in text:
            raise ValueError
        given = ip_interface(text.strip())
    except ValueError:
        raise UserError(
            f"{text!r} is not an address or a network",
            fix="Write it like 192.0.2.7, 192.0.2.0/24 or 2001:db8::/32, with no host name, wildcard, zone or port.",
        ) from None
    network = given.network
    if given.ip != network.network_address:
        raise UserError(f"{text!r} could mean two things", fix=f"Write {given.ip} for one address, or {network}.")
    if isinstance(network, IPv6Network) and (mapped := network.network_address.ipv4_mapped):
        return IPv4Network((mapped, network.prefixlen - _MAPPED_BITS))
    return network


def spelled(network: Network) -> str:
    return str(network.network_address if network.num_addresses == 1 else network)


class _Networks:
    """A look-up costs one step for each length of prefix, however long the list is."""

    def __init__(self, networks: Iterable[Network]) -> None:
        self.members = frozenset(networks)
        self._masks = {(each.version, int(each.netmask)) for each in self.members}
        self._keys = {(each.version, int(each.netmask), int(each.network_address)) for each in self.members}

    def cover(self, address: Address) -> bool:
        return any((address.version, mask, int(address) & mask) in self._keys for _, mask in self._masks)

    def listed(self) -> list[str]:
        return [spelled(each) for each in sorted(self.members, key=lambda each: (each.version, each))]


class AddressLists:
    """A denial wins. While nothing is listed as allowed, everything else is."""

    def __init__(self, allow: Iterable[Network] = (), deny: Iterable[Network] = ()) -> None:
        self.allow, self.deny = _Networks(allow), _Networks(deny)

    def admit(self, address: Address) -> bool:
        return not self.deny.cover(address) and (not self.allow.members or self.allow.cover(address))

    def after(self, change: AccessChange) -> "AddressLists":
        allow, deny, forget = (set(map(parse_network, each)) for each in (change.allow, change.deny, change.forget))
        for network in (allow & deny) | (forget & (allow | deny)):
            raise UserError(f"{spelled(network)} is named for two different things")
        for network in forget - self.allow.members - self.deny.members:
            raise UserError(f"{spelled(network)} is on neither list", fix="`idlepool access` shows them.")
        # A denied network stays on the allow list: were it the only one there, its going would let everyone else in.
        changed = AddressLists((self.allow.members - forget) | allow, (self.deny.members - forget - allow) | deny)
        if len(changed.allow.members) + len(changed.deny.members) > MOST_NETWORKS:
            raise UserError(f"the lists can hold {MOST_NETWORKS:,} entries", fix="Name whole networks instead.")
        return changed
