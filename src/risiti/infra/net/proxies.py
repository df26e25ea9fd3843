"""Who really sent a request that may have come through proxies."""

from collections.abc import Sequence

from risiti.infra.net.guard import plain, within
from risiti.infra.settings import IpRange


def sender(peer: str | None, forwarded_for: Sequence[str], trusted: Sequence[IpRange]) -> str | None:
    """The nearest address that is not a trusted proxy. That sender could have forged any before it."""
    hops = [hop.strip() for header in forwarded_for for hop in header.split(",")]
    address = peer
    while hops and within(address, trusted):
        address = hops.pop()
        if address.startswith("["):
            address = address[1:].partition("]")[0]
        elif address.count(":") == 1:
            address = address.partition(":")[0]
    try:
        return str(plain(address or ""))
    except ValueError:
        return None
