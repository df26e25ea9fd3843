"""The one guard on every address that a tenant can set. It runs when saving, and again on connecting."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from yarl import URL

from risiti.errors import Invalid
from risiti.infra.settings import IpRange

Address = IPv4Address | IPv6Address

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_RESOLVE_SECONDS = 3


class Blocked(OSError):
    def __init__(self, address: str) -> None:
        super().__init__(
            f"{address} is not a public address. The operator can allow its range with "
            "RISITI_ALLOW_NETWORKS or `risiti tenant allow`."
        )


@lru_cache(maxsize=1024)  # Notices come from the same few addresses.
def plain(text: str) -> Address:
    """The address itself, or the IPv4 address that an IPv6 one only wraps."""
    address = ip_address(text)
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(int(address) & 0xFFFFFFFF)
    return address.ipv4_mapped or address.sixtofour or address


def within(text: str | None, networks: Sequence[IpRange]) -> bool:
    try:
        address = plain(text or "")
    except ValueError:
        return False
    return any(address in network for network in networks)


def is_public(text: str) -> bool:
    address = plain(text)
    return address.is_global and not address.is_multicast and (address.version == 4 or address in _GLOBAL_UNICAST)


def check(address: str, allowed: Sequence[IpRange]) -> None:
    if not is_public(address) and not within(address, allowed):
        raise Blocked(address)


async def resolve(host: str, allowed: Sequence[IpRange]) -> str:
    """A permitted address of the host. Connect to this, since the name could resolve differently next time."""
    async with asyncio.timeout(_RESOLVE_SECONDS):
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = [str(each[4][0]) for each in found]
    for address in addresses:
        with suppress(Blocked):
            check(address, allowed)
            return address
    raise Blocked(addresses[0])


async def vet_host(field: str, host: str, allowed: Sequence[IpRange]) -> None:
    try:
        await resolve(host, allowed)
    except Blocked as blocked:
        raise Invalid(field, str(blocked)) from None
    except ValueError:
        raise Invalid(field, "does not name a host.") from None
    except OSError:
        pass  # The name may exist later; connecting checks again.


async def vet_url(field: str, text: str, allowed: Sequence[IpRange]) -> None:
    try:
        url = URL(text)
        host = url.raw_host
    except ValueError:
        host = None
    if not host or url.scheme not in ("http", "https"):
        raise Invalid(field, "is not an http or https URL.")
    if url.user or url.password:
        raise Invalid(field, "may not hold a user name or password.")
    await vet_host(field, host, allowed)
