"""A backup during traffic, the loss of the database, and the steps of the guide to restoring.

It comes before the other tenants exist. So it costs the same in a run of any size, and their payouts are not checked as
those of a restored tenant are. The rest of the run uses the restored database, and the audit takes in this tenant too.
"""

import asyncio
import secrets
import signal
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from risiti.infra.db import Row
from risiti.testing.drill import recovery
from risiti.testing.drill.audit import payouts
from risiti.testing.drill.business import Business
from risiti.testing.drill.findings import Findings
from risiti.testing.drill.merchant import Merchant, Refused
from risiti.testing.drill.mix import MIX, own_digits
from risiti.testing.drill.network import Network
from risiti.testing.drill.parts import Drill, Part
from risiti.testing.drill.site import until

_NAME = "Doum"
_DECIDED_WITHIN_SECONDS = 45  # M-Pesa is given 30 s to answer before a person is asked.
_NOTE = ("--note", "Checked in the provider's portal")
_STORED = "SELECT sha256(body) AS digest FROM notices WHERE route IN ('webhook', 'query')"
_UNPROVABLE = ("tuma", "kopokopo")  # They can be asked only by an id of their own, or not at all.
_REPEATS = """
    SELECT reviews.id, reviews.kind, summary, coalesce(receipts.number, split_part(subject, ':', -1)) AS number,
           coalesce(destination ->> 'till', destination ->> 'account', destination ->> 'phone') AS destination,
           (SELECT order_reference FROM receipts WHERE (tenant_id, id) = (payouts.tenant_id, refund_of)) AS refunded
    FROM reviews LEFT JOIN receipts ON (receipts.tenant_id, receipts.id) = (reviews.tenant_id, reviews.receipt_id)
    JOIN payouts ON (payouts.tenant_id, payouts.id) = (reviews.tenant_id, reviews.payout_id)
    WHERE reviews.status = 'open' AND reviews.kind IN ('payout_repeat', 'payout_unchecked', 'lookalike')"""
_ABOUT_PAYOUTS = "SELECT summary FROM reviews WHERE status = 'open' AND payout_id IS NOT NULL"
_ABOUT_RECEIPT = """
    SELECT reviews.id, summary FROM reviews
    JOIN receipts ON (receipts.tenant_id, receipts.id) = (reviews.tenant_id, receipt_id)
    WHERE reviews.status = 'open' AND number = $1"""


@dataclass(frozen=True, slots=True)
class _Request:
    path: str
    form: Any


class _RecordKeeper(Merchant):
    """A merchant whose program keeps each request that moves money, and so can make it again under its first key."""

    def __init__(self, network: Network, api_key: str) -> None:
        super().__init__(network, api_key)
        self.requests: dict[str, _Request] = {}

    async def call(self, method: str, path: str, body: Any = None, *, key: str | None = None, **options: Any) -> Any:
        key = key or secrets.token_hex(16)
        answer = await super().call(method, path, body, key=key, **options)
        if method == "POST" and path in ("/v1/payments", "/v1/payouts", "/v1/refunds"):
            self.requests[key] = _Request(path, body)
        return answer


class Restore(Part):
    _business: Business
    _merchant: _RecordKeeper

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill)
        self._requests: dict[str, _Request] = {}
        """By key: those since the backup began."""
        self._lost: list[str] = []
        self._decided: list[str] = []
        self._stuck: list[str] = []

    async def before_opening(self) -> None:
        drill, site, network = self.drill, self.drill.site, self.drill.network
        made = await site.command("tenant", "create", _NAME, "--payouts")
        merchant = self._merchant = _RecordKeeper(network, made["api_key"])
        business = self._business = Business(_NAME, made["id"], merchant, drill.sandbox, Counter(), self.random)
        drill.side_businesses.append(business)
        await drill.exits.enter_async_context(merchant.listening())
        await business.open(0)
        await asyncio.gather(self._pay_every_way(), business.pay_out_every_way())
        await drill.drain()
        refunds = business.due_refunds()  # Of receipts that the backup has, since one that is made again has a new id.

        # The backup has these payouts as pending, and they are paid just after it.
        safe, file = set(network.acknowledged), site.folder / "backup.zip"
        earlier = set(merchant.requests)
        site.worker.send_signal(signal.SIGSTOP)
        await business.pay_out_every_way()
        backing_up = asyncio.create_task(site.command("backup", str(file)))
        while not backing_up.done():
            await asyncio.gather(*business.pay("renewal", "mpesa"), asyncio.sleep(0.2))
        await backing_up
        site.worker.send_signal(signal.SIGCONT)

        network.is_calm = False
        await asyncio.gather(self._pay_every_way(), business.pay_out_every_way(), *refunds)
        await until(self._all_payouts_left, site.patience_seconds, pause_seconds=0.1)
        await drill.sandbox.until_idle()
        self._requests = {key: each for key, each in merchant.requests.items() if key not in earlier}
        await self._lose_and_restore(str(file), safe)
        network.is_calm = True
        await self._release()
        drill.network.harm["restores"] += 1

    async def audit(self, findings: Findings) -> None:
        for what in self._lost:
            findings.lost_with_restore.add(what)
        for what in self._decided:
            findings.decided_after_restore.add(what)
        for what in self._stuck:
            findings.restore_failed.add(what)

    async def _pay_every_way(self) -> None:
        await asyncio.gather(*(work for way in MIX for work in self._business.pay(*way)))

    async def _all_payouts_left(self) -> bool:
        return not await self.drill.site.rows("SELECT FROM payouts WHERE status = 'pending'")

    async def _no_payout_is_unknown(self) -> bool:
        return not await self.drill.site.rows("SELECT FROM payouts WHERE status = 'processing'")

    async def _lose_and_restore(self, file: str, safe: set[bytes]) -> None:
        """`safe` was acknowledged before the backup began, so the restore must bring it back."""
        site, acknowledged = self.drill.site, self.drill.network.acknowledged
        dead = list(site.servers)
        await asyncio.gather(*map(site.kill, (site.worker, *site.servers.values())))
        before = {row["digest"] for row in await site.rows(_STORED)}
        await site.rows("DROP SCHEMA public CASCADE")
        await site.rows("CREATE SCHEMA public")
        await site.command("restore", file)
        # Only a callback that the lost database did hold is taken off the list that `forgotten` goes by.
        lost = ((acknowledged & before) - safe).difference(row["digest"] for row in await site.rows(_STORED))
        acknowledged -= lost
        self._lost += [f"the callback with SHA-256 {digest.hex()}" for digest in lost]
        self._merchant.forget_versions()
        await asyncio.gather(site.start_worker(), *(site.start_server() for _ in dead))
        for url in dead:
            del site.servers[url]

    async def _release(self) -> None:
        """The guide's steps, in its order."""
        site, business = self.drill.site, self._business
        tenant = ("--tenant", business.tenant_id)
        if not (holds := await site.command("hold", "list")):
            self._stuck.append("the restored tenant was not held")
            return
        for key in holds[0]["doubted_keys"]:
            await site.command("key", "trust", key, *tenant)
        await recovery.pull(business)
        await recovery.import_statements(business)
        await self.drill.drain()
        await self._assign_by_hand()
        await self._enter_again("/v1/payments")
        await recovery.ask_about_payouts(site, business)
        await self.drill.drain()
        await self._decide_until(self._no_payout_is_unknown)

        (hold,) = await site.command("hold", "list")
        for connection in hold["unreconciled"]:
            await site.command("hold", "vouch", connection, *_NOTE)
        left = hold["needs_statement"] + hold["unknown_payouts"]
        self._stuck += [step["summary"] for step in hold["to_do"] if step["subject"] in left]
        await site.command("hold", "release", *tenant, "--review-unseen", *(["--force"] if left else []))

        await self._enter_again("/v1/payouts", "/v1/refunds")
        await self._decide_until(self._all_payouts_left)
        self._stuck += [summary for (summary,) in await site.rows(_ABOUT_PAYOUTS)]
        for connection in hold["pays_unseen"]:
            await site.command("hold", "vouch", connection, "--payouts", *_NOTE)

    async def _enter_again(self, *paths: str) -> None:
        await asyncio.gather(*(self._enter(key, each) for key, each in self._requests.items() if each.path in paths))

    async def _enter(self, key: str, request: _Request) -> None:
        try:
            await self._merchant.call("POST", request.path, request.form, key=key)
        except Refused as refusal:
            if "refund-exceeds-receipt" not in str(refusal):
                self._stuck.append(str(refusal))
                return
            # A statement has booked the first refund, and nothing is left for a second.
            order = (await self._merchant.call("GET", f"/v1/receipts/{request.form['receipt']}"))["order"]
            self._business.lost_refunds.add(order)
            self._lost.append(f"the refund of {order}")

    async def _assign_by_hand(self) -> None:
        """A retry would prompt these payers again. So the order is entered again, and a clerk gives it its money."""
        business, call = self._business, self._merchant.call
        by_payer = {
            moved.payer.removeprefix("+"): moved for name in _UNPROVABLE for moved in business.connections[name].money()
        }
        for sale in list(business.sales):
            if (moved := by_payer.get(sale.payer)) and self._requests.pop(sale.order, None):
                business.sales.remove(sale)
                self._lost.append(f"the payment for {sale.order}")
                form = {"reference": sale.order, "amount_minor": sale.amount_minor, "currency": moved.currency}
                await call("POST", "/v1/orders", form)
                for row in await self.drill.site.rows(_ABOUT_RECEIPT, moved.number):
                    await self._decide(row, action="assign", order=sale.order)

    async def _decide_until(self, is_done: Callable[[], Awaitable[bool]]) -> None:
        async def decide() -> bool:
            await self._decide_reviews()
            return await is_done()

        await until(decide, _DECIDED_WITHIN_SECONDS, pause_seconds=0.5)

    async def _decide_reviews(self) -> None:
        """An owner looks in the portal to see whom the money went to. A repeat waits until it is shown its own.

        One that the portal does not show at all was cut off by the kill, and is sent.
        """
        arrived = {to for _, to in payouts.taken_on(self._business)}
        paid = {
            (payout.moved.number, own_digits(payout.destination))
            for simulator in self.drill.sandbox.simulators.values()
            for payout in simulator.payouts
            if payout.moved
        }
        for row in await self.drill.site.rows(_REPEATS):
            with suppress(Refused):  # Its provider, or the decision before, may have answered it meanwhile.
                if row["kind"] != "lookalike" and (row["refunded"] or own_digits(row["destination"])) not in arrived:
                    await self._decide(row, action="send")
                elif row["destination"] is None or (row["number"], own_digits(row["destination"])) in paid:
                    await self._decide(row, action="same_money")
                elif row["kind"] == "lookalike":
                    await self._decide(row, action="not_the_same")
        await recovery.hurry_payouts(self.drill.site)

    async def _decide(self, review: Row, **form: str) -> None:
        await self._merchant.call("POST", f"/v1/reviews/{review['id']}/resolve", form)
        self._decided.append(review["summary"])
