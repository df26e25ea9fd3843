"""A network is what money rides on, such as M-Pesa. Several providers can report the same money on one network."""

from collections.abc import Callable
from dataclasses import dataclass

from risiti.rails import safaricom


@dataclass(frozen=True, slots=True, kw_only=True)
class Network:
    name: str
    """Stored on receipts, and the first part of the key `<name>:<code>`."""
    title: str
    country: str
    currency: str
    read_code: Callable[[str], str]
    """A code as it is stored, from one as it was typed. Raises ValueError for text that is no code."""
    reverses_only_whole: bool
    """If so, two reports of reversing one payment are always the same reversal."""

    def key(self, code: str) -> str:
        return f"{self.name}:{code}"


MPESA = Network(
    name=safaricom.NETWORK,
    title="M-Pesa",
    country="KE",
    currency="KES",
    read_code=safaricom.receipt_code,
    reverses_only_whole=True,
)

NETWORKS = {network.name: network for network in (MPESA,)}
