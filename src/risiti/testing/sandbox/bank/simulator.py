"""Four banks in one. An account's `preset` says which it is at, and one with `other_numbers` is paid by its till."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Mapping
from itertools import count
from typing import Any
from uuid import uuid4

from aiohttp import web

from risiti.testing.sandbox.amounts import major
from risiti.testing.sandbox.bank import answers, signing
from risiti.testing.sandbox.bank.notices import BANKS, Credit, Told
from risiti.testing.sandbox.bank.statement import Posting, export
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.mpesa.gateway import NAIROBI
from risiti.testing.sandbox.simulator import Callback, Simulator, mpesa_code

_MPESA_MOST_MINOR = 25_000_000
_SERIALS = count(secrets.randbelow(9 * 10**8))  # Random ones would meet in a long drill.


class Bank(Simulator):
    provider = "bank"
    currency = "KES"
    payer_phone = "+254700000001"

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.accounts: dict[str, Mapping[str, Any]] = {}
        self.postings: list[Posting] = []
        """Every line of every statement. `money` has only what customers paid."""
        self.unacknowledged: list[Callback] = []
        """Notices that were answered with success, but not in the bank's words. The bank would send them again."""

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/kcb-public-key", self._public_key)]

    async def _public_key(self, _: web.Request) -> web.Response:
        return web.Response(text=signing.kcb_public_key())

    def new_credentials(self) -> dict[str, Any]:
        """Enough for any preset."""
        credentials = {
            "preset": "coop",
            "account_number": f"011{self.random.randrange(10**11):011}",
            "username": "bank",
            "password": secrets.token_hex(16),
            "secret_key": secrets.token_hex(16),
            "public_key": signing.kcb_public_key(),
        }
        self.accounts[self.account_of(credentials)] = credentials
        return credentials

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return str(credentials["account_number"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        super().set_webhook_url(credentials, url)
        self.accounts[self.account_of(credentials)] = credentials

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved | None:
        if account not in self.accounts:
            raise ValueError("the bank has no such account")
        if amount_minor > _MPESA_MOST_MINOR or not re.fullmatch("254[17][0-9]{8}", payer or self.payer_phone[1:]):
            return None
        if self.accounts[account]["preset"] == "kcb" and await self._is_refused(account, reference):
            return None
        code = mpesa_code()[:-1] + str(self.random.randint(1, 9))  # Ten letters could as well be a payer's name.
        return self.land(account, code, amount_minor, reference, payer)

    def land(self, account: str, code: str, amount_minor: int, reference: str = "", payer: str | None = None) -> Moved:
        """An M-Pesa payment reaches the account. Another simulator may have reported its code already."""
        payer, till = payer or "254700000001", next(iter(self.accounts[account].get("other_numbers", ())), None)
        told = self._credit(account, amount_minor, "KES", till=till, code=code, reference=reference, phone=payer)
        details = {"amount_minor": amount_minor, "currency": "KES", "reference": reference, "payer": payer}
        return self.move(account=account, number=told.number, **details)

    def post_transfer(self, account: str, signed_minor: int, currency: str, narration: str) -> None:
        """A debit shows only in the statement."""
        if signed_minor > 0:
            self._credit(account, signed_minor, currency, till=None, code=None, reference=narration, phone="")
        else:
            self._post(account, f"DR{_serial()}", signed_minor, currency, narration, is_own_money=True)

    def balance(self, account: str) -> dict[str, int]:
        held = Counter(super().balance(account))
        for posting in self.postings:
            if posting.account == account and posting.is_own_money:
                held[posting.currency] += posting.signed_minor
        return dict(held)

    def statement(self, account: str, /) -> bytes:
        return export(each for each in self.postings if each.account == account)

    def _credit(self, account: str, amount_minor: int, currency: str, **more: Any) -> Told:
        credit = Credit(
            credentials=self.accounts[account],
            account=account,
            serial=_serial(),
            amount=str(major(amount_minor, currency)),
            currency=currency,
            at=self.clock.now().astimezone(NAIROBI),
            **more,
        )
        told = BANKS[credit.credentials["preset"]](credit)
        self._post(account, told.id, amount_minor, currency, told.narration, is_own_money=credit.code is None)
        self.call_back(self.webhook_urls.get(account), told.body, told.headers)
        return told

    def _post(self, account: str, id: str, signed_minor: int, currency: str, narration: str, **more: Any) -> None:
        sum_of: dict[str, Any] = {"signed_minor": signed_minor, "currency": currency}
        self.postings.append(
            Posting(account=account, id=id, narration=narration, at=self.clock.now(), **sum_of, **more)
        )

    async def send(self, callback: Callback, after_seconds: float = 0) -> int:
        status = await super().send(callback, after_seconds)
        if 200 <= status < 300 and not answers.acknowledges(callback.body, status, callback.reply):
            self.unacknowledged.append(callback)
        return status

    async def _is_refused(self, account: str, reference: str) -> bool:
        if account not in self.webhook_urls:
            return False
        question = {"requestId": str(uuid4()), "customerReference": reference, "organizationReference": account[-6:]}
        asked = Callback(
            self.webhook_urls[account], json.dumps(question).encode(), {"Content-Type": "application/json"}
        )
        return await self.send(asked) == 200 and json.loads(asked.reply)["statusCode"] != "0"


def _serial() -> str:
    return f"{next(_SERIALS):09}"
