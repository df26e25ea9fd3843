"""Payers at a paybill, and a merchant who sends payouts. Each tries both nodes in turn until one answers."""

import asyncio
import itertools
import json
import secrets
import time
from collections import Counter
from contextlib import suppress
from typing import Any

import aiohttp
from yarl import URL

from risiti.testing.sandbox.simulator import Callback, Simulator

_PAYERS = 4
_PAYER_PAUSE_SECONDS = 0.4
_PAYOUT_PAUSE_SECONDS = 0.5
_PATIENCE_SECONDS = 2  # Then the other node gets a copy, which may meet the first in the middle of its commit.
_RETRY_SECONDS = 0.3
_ACCOUNT = "AB102"


class Load:
    def __init__(self, http: aiohttp.ClientSession, nodes: list[str], api_key: str, mpesa: Simulator) -> None:
        self.acknowledged: dict[str, float] = {}
        """When each confirmation was answered with 200, by its code, in that order."""
        self.accepted: dict[str, str] = {}
        """The ids of the payouts that the API accepted, by phone. No two have the same."""
        self.wrong_answers: list[str] = []
        """Any but a success or "try again"."""
        self.is_stopping = False
        self._http = http
        self._nodes = nodes
        self._turns = itertools.count()
        self._api_key = api_key
        self._mpesa = mpesa
        mpesa.courier = lambda callback: mpesa.spawn(self._deliver(callback))

    async def prepare(self) -> None:
        credentials = self._mpesa.new_credentials() | {"b2c_version": "v1"}
        form = {"provider": "mpesa", "credentials": credentials, "base_url": self._mpesa.url}
        self._connection = await self._post("/v1/connections", form)
        self._shortcode = self._mpesa.account_of(credentials)
        self._mpesa.set_webhook_url(credentials, self._connection["webhook_url"])
        await self._post("/v1/customers", {"account_number": _ACCOUNT, "name": "A customer"})

    async def run(self) -> None:
        """Until `is_stopping`, and then until all that is under way has been answered."""
        await asyncio.gather(self._keep_paying_out(), *(self._keep_paying() for _ in range(_PAYERS)))

    @property
    def times_sent(self) -> Counter[str]:
        """By phone, from the simulator's records."""
        return Counter(f"+{payout.destination}" for payout in self._mpesa.payouts)

    async def _keep_paying(self) -> None:
        while not self.is_stopping:
            moved = await self._mpesa.deposit(self._shortcode, 1000, _ACCOUNT)
            await asyncio.sleep(_PAYER_PAUSE_SECONDS)
            while moved.number not in self.acknowledged:
                await asyncio.sleep(_RETRY_SECONDS)

    async def _keep_paying_out(self) -> None:
        while not self.is_stopping:
            phone = f"+254711{len(self.accepted):06}"
            form = {"connection": self._connection["id"], "amount_minor": 10_000, "currency": "KES"}
            self.accepted[phone] = (await self._post("/v1/payouts", form | {"destination": {"phone": phone}}))["id"]
            await asyncio.sleep(_PAYOUT_PAUSE_SECONDS)

    async def _deliver(self, callback: Callback) -> None:
        answer = await self._until_answered(URL(callback.url).path, data=callback.body, headers=callback.headers)
        if answer is not None and (code := json.loads(callback.body).get("TransID")):
            self.acknowledged[code] = time.monotonic()

    async def _post(self, path: str, form: dict[str, Any]) -> Any:
        headers = {"Authorization": f"Bearer {self._api_key}", "Idempotency-Key": secrets.token_hex(16)}
        if (answer := await self._until_answered(path, json=form, headers=headers)) is None:
            raise RuntimeError(f"POST {path} gave {self.wrong_answers[-1]}")
        return json.loads(answer)

    async def _until_answered(self, path: str, **options: Any) -> bytes | None:
        nodes = itertools.cycle(self._nodes[:: 1 if next(self._turns) % 2 else -1])
        while True:
            url = next(nodes) + path
            with suppress(aiohttp.ClientError, TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS), self._http.post(url, **options) as response:
                    body = await response.read()
                if response.ok:
                    return body
                if response.status != 503 and b"request-in-progress" not in body:
                    self.wrong_answers.append(f"{response.status} {body.decode()}")
                    if response.status < 500:
                        return None
            await asyncio.sleep(_RETRY_SECONDS)
