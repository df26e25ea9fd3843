"""A clerk who makes mistakes as one fault strikes, and corrects them as the next does.

Each mistake has customers of its own, so their entries show whether each of its steps was applied exactly once.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import cycle, islice
from typing import Any

from risiti.common.money import Money
from risiti.testing.drill.business import PLAN_DAYS, PLAN_MINOR, Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.merchant import Refused
from risiti.testing.drill.parts import Drill, Part, Work

Mistake = AsyncIterator[None]
"""It pauses once, between the mistake and its correction."""

_PERIOD = timedelta(days=PLAN_DAYS)
_CENTS_WORTH = _PERIOD / PLAN_MINOR  # A period that went back in part, and was regained, was priced to the cent.
_REASON = {"reason": "A slip of the clerk's"}

# What was added to each credit and taken from it, apart from buying time and returning it.
_TURNOVER = """
    SELECT account, sum(added)::bigint AS added_minor, sum(taken)::bigint AS taken_minor
    FROM entries, LATERAL (VALUES (credit, amount_minor, 0), (debit, 0, amount_minor)) AS side(account, added, taken)
    WHERE account = ANY ($1) AND 'service' NOT IN (debit, credit) GROUP BY 1"""
_TIME_HELD = """
    SELECT customer_id, sum(ends_at - starts_at) AS length, sum(amount_minor)::bigint AS minor FROM periods
    JOIN subscriptions ON (subscriptions.tenant_id, subscriptions.id) = (periods.tenant_id, subscription_id)
    WHERE returned_minor IS NULL GROUP BY 1"""


@dataclass(slots=True)
class Account:
    """A subscriber, and what the clerk's steps should have added to their credit and taken from it."""

    business: Business
    id: str
    name: str
    added_minor: int = 0
    taken_minor: int = 0


class Clerk(Part):
    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._accounts: list[Account] = []
        self._refusals: list[str] = []
        self._rounds: list[dict[str, Mistake]] = []
        self._uncorrected: list[Mistake] = []

    async def prepare(self) -> None:
        """Opens the accounts beforehand, so that what a fault interrupts is a mistake or a correction."""
        # The last fault meets only corrections.
        for turn, business in enumerate(islice(cycle(self.drill.businesses), self.drill.rounds - 1)):
            numbers = (f"CL{turn // len(self.drill.businesses):05}{each}" for each in range(5))
            first, second, third, fourth, fifth = await asyncio.gather(
                *(self._open(business, each) for each in numbers)
            )
            self._rounds.append(
                {
                    "wrong amount": self._wrong_amount(first, self._amount_minor(), self._amount_minor()),
                    "wrong customer": self._wrong_customer(second, third, self._amount_minor()),
                    "wrong adjustment": self._wrong_adjustment(fourth, self._amount_minor()),
                    "wrong reversal": self._wrong_reversal(fifth, self._amount_minor()),
                }
            )

    def next_round(self) -> list[Work]:
        """Corrects the last round's mistakes, and makes one of each kind if there are rounds left."""
        mistakes = self._rounds.pop(0) if self._rounds else {}
        self.drill.made.update(f"clerk's {kind}" for kind in mistakes)
        due, self._uncorrected = self._uncorrected, list(mistakes.values())
        return [self._go_on(each) for each in (*due, *mistakes.values())]

    async def audit(self, findings: Findings) -> None:
        """Each side is summed, since a balance would hide a mistake and a correction both doubled or lost."""
        rows = await self.drill.site.rows(_TURNOVER, [f"customer:{account.id}" for account in self._accounts])
        turnover = {row["account"]: (row["added_minor"], row["taken_minor"]) for row in rows}
        held = {row["customer_id"]: (row["length"], row["minor"]) for row in await self.drill.site.rows(_TIME_HELD)}
        for account in self._accounts:
            added_minor, taken_minor = turnover.get(f"customer:{account.id}", (0, 0))
            for what, booked_minor, due_minor in (
                ("given", added_minor, account.added_minor),
                ("docked", taken_minor, account.taken_minor),
            ):
                if booked_minor != due_minor:
                    how = "too much" if booked_minor > due_minor else "too little"
                    difference = Money(abs(booked_minor - due_minor), "KES")
                    findings.misapplied.add(f"{account.name} was {what} {how}", difference)
            due = (account.added_minor - account.taken_minor) // PLAN_MINOR
            length, minor = held.get(account.id, (timedelta(), 0))
            if minor != due * PLAN_MINOR or abs(length - due * _PERIOD) > _CENTS_WORTH:
                findings.misapplied.add(f"{account.name} paid for {due} periods, and has {length}")
        for refusal in self._refusals:
            findings.misapplied.add(refusal)

    async def _go_on(self, mistake: Mistake) -> None:
        try:
            await anext(mistake, None)
        except Refused as refusal:
            self._refusals.append(str(refusal))

    async def _wrong_amount(self, account: Account, right_minor: int, typed_minor: int) -> Mistake:
        receipt = await self._enter_cash(account, typed_minor)
        yield
        account.added_minor += max(right_minor - typed_minor, 0)
        account.taken_minor += max(typed_minor - right_minor, 0)
        await self._post(account, f"/v1/receipts/{receipt}/correct", {"amount_minor": right_minor, **_REASON})

    async def _wrong_customer(self, wrong: Account, right: Account, minor: int) -> Mistake:
        receipt = await self._enter_cash(wrong, minor)
        yield
        wrong.taken_minor += minor
        right.added_minor += minor
        await self._post(wrong, f"/v1/receipts/{receipt}/assign", {"customer": right.id, **_REASON})

    async def _wrong_adjustment(self, account: Account, minor: int) -> Mistake:
        form = {"customer": account.id, "currency": "KES", **_REASON}
        account.added_minor += minor
        await self._post(account, "/v1/adjustments", form | {"amount_minor": minor})
        yield
        account.taken_minor += minor
        await self._post(account, "/v1/adjustments", form | {"amount_minor": -minor})

    async def _wrong_reversal(self, account: Account, minor: int) -> Mistake:
        receipt = await self._enter_cash(account, minor)
        account.taken_minor += minor
        reversal = await self._post(account, f"/v1/receipts/{receipt}/reverse", _REASON)
        yield
        account.added_minor += minor
        await self._post(account, f"/v1/receipts/{reversal}/void", _REASON)

    async def _enter_cash(self, account: Account, minor: int) -> str:
        account.added_minor += minor
        return await self._post(
            account, "/v1/receipts", {"customer": account.id, "amount_minor": minor, "currency": "KES"}
        )

    async def _post(self, account: Account, path: str, form: dict[str, Any]) -> str:
        """The clerk clicks twice, and each click is retried until it is answered. Gives the id in the answer."""
        key = secrets.token_hex(16)
        answer, _ = await asyncio.gather(
            *(account.business.merchant.call("POST", path, form, key=key) for _ in range(2))
        )
        return str(answer["id"])

    async def _open(self, business: Business, number: str) -> Account:
        account = Account(business, await business.add_customer(number), f"{business.name}'s {number}")
        self._accounts.append(account)
        await business.merchant.call("POST", "/v1/subscriptions", {"customer": account.id, "plan": business.plan_id})
        return account

    def _amount_minor(self) -> int:
        return self.random.randrange(PLAN_MINOR // 2, PLAN_MINOR * 4)
