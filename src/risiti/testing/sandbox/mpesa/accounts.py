"""A shortcode's accounts. Payments and payouts use Utility, top-ups land in Working, and a sweep passes through it."""

from collections import Counter

from risiti.testing.sandbox.mpesa.gateway import shillings
from risiti.testing.sandbox.settlements import Settled
from risiti.testing.sandbox.simulator import Simulator


class Accounts:
    def __init__(self, simulator: Simulator) -> None:
        self._simulator = simulator
        self._moved_minor = Counter[str]()
        self._counted = 0

    def running_minor(self, shortcode: str) -> int:
        """The Utility account. Each confirmation shows it, so the movements are not added up afresh each time."""
        for moved in self._simulator.money[self._counted :]:
            self._moved_minor[moved.account] += moved.net_minor
        self._counted = len(self._simulator.money)
        return self._moved_minor[shortcode]

    def swept(self, sweep: Settled) -> None:
        self._moved_minor[sweep.account] -= sweep.amount_minor + sweep.transfer_fee_minor

    def packed(self, shortcode: str) -> str:
        """As Account Balance gives them."""
        top_ups = (each for each in self._simulator.top_ups if each.account == shortcode)
        working_minor = sum(each.amount_minor for each in top_ups)
        held = {
            "Working": working_minor,
            "Float": 0,
            "Utility": self._simulator.balance(shortcode).get("KES", 0) - working_minor,
            "Charges Paid": 0,
            "Organization Settlement": 0,
        }
        return "&".join(
            f"{name} Account|KES|{shillings(minor)}|{shillings(minor)}|0.00|0.00" for name, minor in held.items()
        )
