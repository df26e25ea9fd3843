"""A clerk who makes mistakes as one fault strikes, and corrects them as the next does.

Each mistake has customers of its own, so their entries show whether each of its steps was applied exactly once.
"""

import asyncio
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Coroutine
from dataclasses import dataclass
from random import Random
from typing import Any

from risiti.testing.drill.merchant import Merchant, Refused
from risiti.testing.drill.traffic import PLAN_MINOR

Mistake = AsyncIterator[None]
"""It pauses once, between the mistake and its correction."""

_REASON = {"reason": "A slip of the clerk's"}


@dataclass(slots=True)
class Account:
    """A subscriber, and what the clerk's steps should have added to their credit and taken from it."""

    id: str
    number: str
    added_minor: int = 0
    taken_minor: int = 0


class Clerk:
    def __init__(self, merchant: Merchant, random: Random) -> None:
        self.accounts: list[Account] = []
        self.made: Counter[str] = Counter()
        self.refusals: list[str] = []
        self._merchant = merchant
        self._random = random
        self._rounds: list[dict[str, Mistake]] = []
        self._uncorrected: list[Mistake] = []

    async def prepare(self, plan_id: str, rounds: int) -> None:
        """Opens the accounts beforehand, so that what a fault interrupts is a mistake or a correction."""
        for _ in range(rounds):
            first, second, third, fourth, fifth = await asyncio.gather(*(self._open(plan_id) for _ in range(5)))
            self._rounds.append(
                {
                    "wrong amount": self._wrong_amount(first, self._amount_minor(), self._amount_minor()),
                    "wrong customer": self._wrong_customer(second, third, self._amount_minor()),
                    "wrong adjustment": self._wrong_adjustment(fourth, self._amount_minor()),
                    "wrong reversal": self._wrong_reversal(fifth, self._amount_minor()),
                }
            )

    def next_round(self) -> list[Coroutine[Any, Any, object]]:
        """Corrects the last round's mistakes, and makes one of each kind if there are rounds left."""
        mistakes = self._rounds.pop(0) if self._rounds else {}
        self.made.update(f"clerk's {kind}" for kind in mistakes)
        due, self._uncorrected = self._uncorrected, list(mistakes.values())
        return [self._go_on(each) for each in (*due, *mistakes.values())]

    async def _go_on(self, mistake: Mistake) -> None:
        try:
            await anext(mistake, None)
        except Refused as refusal:
            self.refusals.append(str(refusal))

    async def _wrong_amount(self, account: Account, right_minor: int, typed_minor: int) -> Mistake:
        receipt = await self._enter_cash(account, typed_minor)
        yield
        account.added_minor += max(right_minor - typed_minor, 0)
        account.taken_minor += max(typed_minor - right_minor, 0)
        await self._post(f"/v1/receipts/{receipt}/correct", {"amount_minor": right_minor, **_REASON})

    async def _wrong_customer(self, wrong: Account, right: Account, minor: int) -> Mistake:
        receipt = await self._enter_cash(wrong, minor)
        yield
        wrong.taken_minor += minor
        right.added_minor += minor
        await self._post(f"/v1/receipts/{receipt}/assign", {"customer": right.id, **_REASON})

    async def _wrong_adjustment(self, account: Account, minor: int) -> Mistake:
        form = {"customer": account.id, "currency": "KES", **_REASON}
        account.added_minor += minor
        await self._post("/v1/adjustments", form | {"amount_minor": minor})
        yield
        account.taken_minor += minor
        await self._post("/v1/adjustments", form | {"amount_minor": -minor})

    async def _wrong_reversal(self, account: Account, minor: int) -> Mistake:
        receipt = await self._enter_cash(account, minor)
        account.taken_minor += minor
        reversal = await self._post(f"/v1/receipts/{receipt}/reverse", _REASON)
        yield
        account.added_minor += minor
        await self._post(f"/v1/receipts/{reversal}/void", _REASON)

    async def _enter_cash(self, account: Account, minor: int) -> str:
        account.added_minor += minor
        return await self._post("/v1/receipts", {"customer": account.id, "amount_minor": minor, "currency": "KES"})

    async def _post(self, path: str, form: dict[str, Any]) -> str:
        """The clerk clicks twice, and each click is retried until it is answered. Gives the id in the answer."""
        key = secrets.token_hex(16)
        answer, _ = await asyncio.gather(*(self._merchant.call("POST", path, form, key=key) for _ in range(2)))
        return str(answer["id"])

    async def _open(self, plan_id: str) -> Account:
        self.accounts.append(account := Account("", f"CL{len(self.accounts):06}"))
        form = {"account_number": account.number, "name": account.number}
        account.id = (await self._merchant.call("POST", "/v1/customers", form))["id"]
        await self._merchant.call("POST", "/v1/subscriptions", {"customer": account.id, "plan": plan_id})
        return account

    def _amount_minor(self) -> int:
        return self._random.randrange(PLAN_MINOR // 2, PLAN_MINOR * 4)
