"""Which addresses may be connected to: public ones, and those that the operator lists."""

import asyncio
import ipaddress
import socket
from collections.abc import Callable, Iterator, Sequence

import psutil

from freehold.errors import Forbidden, Unavailable
from freehold.settings.hosts import Address, HostPattern

_CONNECT_SECONDS = 10
# These hold an IPv4 address in their last four bytes: NAT64, and the mapped and compatible forms.
_WRAPPERS = [ipaddress.ip_network(n) for n in ("64:ff9b::/96", "::ffff:0:0/96", "::/96")]


class Egress:
    def __init__(self, allow_hosts: Sequence[str]) -> None:
        self._allowed = [HostPattern.parse(text) for text in allow_hosts]
        self.has_lease: Callable[[], bool] = lambda: True

    async def wait_for_lease(self) -> None:
        """Wait while this process is cut off from the cluster.

        It could otherwise miss the message that a workspace has turned local-only.
        """
        while not self.has_lease():  # noqa: ASYNC110
            await asyncio.sleep(0.2)

    async def resolve(self, host: str, port: int) -> list[str]:
        """Return the addresses that may be used. Connect to one, and never to the name again."""
        await self.wait_for_lease()  # Looking a name up already sends it out.
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host, port, type=socket.SOCK_STREAM
            )
        except (OSError, ValueError) as error:
            raise Unavailable(f"The name {host} was not found.") from error
        addresses = dict.fromkeys(ipaddress.ip_address(entry[4][0]) for entry in found)
        if usable := [str(a) for a in addresses if self._permits(host, a, port)]:
            return usable
        raise Forbidden(
            f"{host} is not a public address. The operator can list it in [network] allow_hosts."
        )

    def _permits(self, host: str, address: Address, port: int) -> bool:
        names = (host, str(address))
        listed = any(pattern.matches(name, port) for pattern in self._allowed for name in names)
        return listed or is_public(address)


async def connect(
    addresses: Sequence[str], port: int
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    reason = ""
    for address in addresses:
        try:
            return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_SECONDS)
        except OSError as error:
            reason = error.strerror or "it did not answer"
    raise Unavailable(f"No connection could be made: {reason}.")


def is_public(address: Address) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in wrapper for wrapper in _WRAPPERS):
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.is_site_local or address.is_reserved:
            return False
    if not address.is_global or address.is_multicast:
        return False
    return not any(address in network for network in _own_networks())


def _own_networks() -> Iterator[ipaddress.IPv4Network | ipaddress.IPv6Network]:
    """Yield this machine's own addresses and IPv6 networks, which can look like public ones."""
    for entries in psutil.net_if_addrs().values():
        for entry in entries:
            if entry.family == socket.AF_INET:
                yield ipaddress.ip_network(entry.address)
            elif entry.family == socket.AF_INET6:
                yield ipaddress.ip_network((entry.address.partition("%")[0], 64), strict=False)
