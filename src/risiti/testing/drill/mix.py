"""Which traffic the drill makes. It follows from what the rails and their simulators can do."""

from collections.abc import Iterator, Mapping
from random import Random

from risiti.rails.collecting import Collects
from risiti.rails.registry import RAILS
from risiti.rails.sending import Sends
from risiti.testing.sandbox.server import SIMULATORS
from risiti.testing.sandbox.simulator import Simulator

BANKS = ("kcb", "equity", "coop", "ncba")
"""The presets of the `bank` rail. Each has a connection, and every other rail has one under its own name."""

PRICES_IN_TENTHS = (4, 10, 10, 25)
"""Of an ordinary payment at that provider. A business has few prices, so a sum says little about whose it is."""

# In a thousand payments. Paybill deposits, which are most of a real business, make up the rest.
_USUAL_SHARE = 15
_SHARES = {("renewal", "mpesa"): 200, ("prompt", "mpesa"): 70, ("stray deposit", "mpesa"): 2}
_THE_REST = ("deposit", "mpesa")


def _mix() -> dict[tuple[str, str], int]:
    ways = []
    for simulator in SIMULATORS:
        rail = RAILS[simulator.provider]
        if simulator.can("deposit"):
            ways += [("deposit", name) for name in (BANKS if rail.is_bank else [simulator.provider])]
        if issubclass(rail, Collects):
            ways.append((str(rail.style), simulator.provider))
    shares = {way: _USUAL_SHARE for way in ways if way != _THE_REST} | _SHARES
    return {_THE_REST: 1000 - sum(shares.values())} | shares


MIX = _mix()
"""In a thousand payments: how each is made, and on which connection."""

_SENDING = [each for each in SIMULATORS if issubclass(RAILS[each.provider], Sends)]
PAYOUTS = [(each.provider, to) for each in _SENDING for to in (each.destination, *each.other_destinations)]
REFUNDING = [each.provider for each in _SENDING]


def ways_to_pay(random: Random) -> Iterator[tuple[str, str]]:
    """Without end. Each thousand starts with one of every kind, so that a short run meets every rail too."""
    while True:
        rest = [way for way, share in MIX.items() for _ in range(share - 1)]
        random.shuffle(rest)
        yield from (*MIX, *rest)


def phone_of(simulator: Simulator, serial: int) -> str:
    return _numbered(simulator.payer_phone, serial)


def destination_like(example: Mapping[str, str], serial: int) -> tuple[str, dict[str, str]]:
    """Another phone, till or account at the same place, and which of these it is."""
    field = next(name for name in ("till", "account", "phone") if name in example)
    return field, {**example, field: _numbered(example[field], serial)}


def own_digits(number: str) -> str:
    """What tells one of the drill's phones, tills or accounts from all others, however a provider writes it."""
    return number[-6:]


def _numbered(number: str, serial: int) -> str:
    """Every tenth neighbour ends in the same three digits, so that a short run too has masked numbers that agree."""
    return f"{number[:-6]}{serial // 10 % 1000:03}{serial // 10_000 * 10 + serial % 10 + 1:03}"
