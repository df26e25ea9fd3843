"""Disputes over what the ISP's subscribers paid by card. Each takes one step as a fault strikes."""

import asyncio
from collections.abc import Iterator
from itertools import cycle, product

from risiti.testing.drill.findings import Findings
from risiti.testing.drill.isp import Isp, Subscriber
from risiti.testing.drill.parts import Drill, Part, Work
from risiti.testing.sandbox.flutterwave import Flutterwave
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.paystack import Paystack

_FATES = {"left open": (), "won": ("won",), "lost": ("lost",), "won after it was lost": ("lost", "won")}
_KINDS = list(product(_FATES, ("paystack", "flutterwave")))
_PAYSTACKS_WORDS = {"won": "declined", "lost": "merchant-accepted"}
_LONGEST = 3  # Rounds.


class Disputes(Part):
    review_kinds = ("concern",)

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._subscribers: list[Subscriber] = []
        self._unopened: list[Iterator[None]] = []
        self._under_way: list[Iterator[None]] = []
        self._left_open: dict[str, str] = {}
        """Whose each is, by its id."""
        self._opened_a_round = 1

    async def prepare(self) -> None:
        isp, rounds = self.drill.part(Isp), self.drill.rounds
        kinds = [kind for kind, _ in zip(cycle(_KINDS), range(max(rounds, len(_KINDS))), strict=False)]
        self._opened_a_round = -(-len(kinds) // max(rounds - _LONGEST + 1, 1))
        self._subscribers = await asyncio.gather(*(isp.sign_up("DI", n, rail) for n, (_, rail) in enumerate(kinds)))
        paid = await isp.check_out(self._subscribers)
        self._unopened = list(map(self._dispute, self._subscribers, paid, (fate for fate, _ in kinds)))

    def next_round(self) -> list[Work]:
        self._under_way += self._unopened[: self._opened_a_round]
        del self._unopened[: self._opened_a_round]
        self._under_way = [each for each in self._under_way if next(each, "over") is None]
        return []

    async def after_faults(self) -> None:
        while self._under_way or self._unopened:
            self.next_round()

    async def audit(self, findings: Findings) -> None:
        isp = self.drill.part(Isp)
        await isp.check_books(self._subscribers, findings.disputes_wrong)
        query = "SELECT subject, summary FROM reviews WHERE tenant_id = $1 AND kind = 'concern' AND status = 'open'"
        unseen = dict(self._left_open)
        for subject, summary in await self.drill.site.rows(query, isp.business.tenant_id):
            if not unseen.pop(subject.rpartition(":")[2], None):
                findings.disputes_wrong.add(f'no open dispute accounts for the review "{summary}"')
        for account in unseen.values():
            findings.disputes_wrong.add(f"{account}'s dispute is open, and has no review")

    def _dispute(self, subscriber: Subscriber, paid: Moved, fate: str) -> Iterator[None]:
        """It pauses after each step."""
        simulator = subscriber.connection.simulator
        assert isinstance(simulator, Paystack | Flutterwave)
        if isinstance(simulator, Paystack):
            dispute = simulator.outgoing.open_dispute(paid, paid.amount_minor)
        else:
            dispute = simulator.outgoing.open_chargeback(paid, paid.amount_minor)
        self.drill.made[f"dispute {fate}"] += 1
        if not _FATES[fate]:
            self._left_open[str(dispute["id"])] = subscriber.account
        for outcome in _FATES[fate]:
            yield
            if isinstance(simulator, Paystack):
                simulator.outgoing.resolve_dispute(paid, dispute, _PAYSTACKS_WORDS[outcome])
            else:
                simulator.outgoing.move_chargeback(paid, dispute, outcome)
