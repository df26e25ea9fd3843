"""Money that leaves a Flutterwave account: transfers, refunds and chargebacks."""

import json
import secrets
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from aiohttp import web

from risiti.testing.sandbox.flutterwave import banks
from risiti.testing.sandbox.flutterwave.envelope import Row, error, key_of, major, minor, ok, page_of, time
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import serials
from risiti.testing.sandbox.settlements import ToppedUp
from risiti.testing.sandbox.simulator import Payout, Simulator

_TRANSFER_FEE_PER_MILLE = 5
_SMALLEST_REFUNDS_MINOR = {"NGN": 10_000, "KES": 1000}


class Outgoing:
    def __init__(self, simulator: Simulator, notify: Callable[[str, Row], None]) -> None:
        self.simulator = simulator
        self.notify = notify
        self.transfers: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """By key and id, like the two below."""
        self.refunds: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self.chargebacks: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        self.allow_listed = True
        """Whether the caller's address may use the transfer calls."""
        self._lost: set[int] = set()
        self._ids = serials(simulator.clock)

    def routes(self) -> list[web.RouteDef]:
        return [
            *banks.routes(),
            web.post("/v3/transfers", self._transfer),
            web.get("/v3/transfers", self._list_transfers),
            web.get("/v3/transfers/{id}", self._fetch_transfer),
            web.post("/v3/transactions/{id}/refund", self._refund),
            web.get("/v3/refunds", self._list_refunds),
            web.get("/v3/refunds/{id}", self._fetch_refund),
            web.get("/v3/chargebacks", self._list_chargebacks),
        ]

    # Transfers

    def _sender(self, request: web.Request) -> str:
        if not self.allow_listed:
            raise error(400, "Please enable IP Whitelisting to access this service")
        return key_of(request)

    async def _transfer(self, request: web.Request) -> web.StreamResponse:
        key, body = self._sender(request), await request.json()
        if not (body.get("account_bank") and body.get("account_number") and isinstance(body.get("amount"), int)):
            raise error(400, "account_bank, account_number and a whole amount are required")
        body = {"currency": "NGN", "reference": secrets.token_hex(8)} | body
        banks.vet_transfer(body)
        if any(row["reference"] == body["reference"] for row in self.transfers[key].values()):
            raise error(400, "Payout with this ref already exists")
        row = self.transfers[key][self._open_transfer(key, body).id]
        return await self.simulator.reply(request, ok("Transfer Queued Successfully", row))

    def retry_in_dashboard(self, failed: Payout) -> Payout:
        reference, _, retries = failed.request["reference"].partition("_RETRY_")
        request = failed.request | {"reference": f"{reference}_RETRY_{int(retries or 0) + 1}"}
        return self._open_transfer(failed.account, request)

    def _open_transfer(self, key: str, body: Row) -> Payout:
        amount_minor = minor(body["amount"], body["currency"])
        payout = self._open(key, body, amount_minor, body["currency"], destination=body["account_number"])
        self.transfers[key][payout.id] = {
            **{name: body.get(name) for name in ("account_number", "amount", "currency", "reference", "narration")},
            "id": int(payout.id),
            "bank_code": body["account_bank"],
            "fee": major(_fee_minor(payout), payout.currency),
            "status": "NEW",
            "complete_message": "",
            "created_at": time(payout.created_at),
        }
        return payout

    def show_funding(self, top_up: ToppedUp) -> None:
        """A top-up comes dressed as a transfer."""
        id = next(self._ids)
        row = self.transfers[top_up.account][str(id)] = {
            "id": id,
            "amount": major(top_up.amount_minor, top_up.currency),
            "currency": top_up.currency,
            "fee": 0,
            "status": "SUCCESSFUL",
            "reference": top_up.id,
            "narration": "WALLET FUNDING",
            "created_at": time(top_up.at),
        }
        self.notify(top_up.account, {"event": "transfer.completed", "event.type": "Transfer", "data": row})

    async def _list_transfers(self, request: web.Request) -> web.Response:
        rows = self.transfers[self._sender(request)].values()
        return page_of(request, rows, reference=request.query.get("reference"))

    async def _fetch_transfer(self, request: web.Request) -> web.Response:
        if row := self.transfers[self._sender(request)].get(request.match_info["id"]):
            return ok("Transfer fetched", row)
        raise error(404, "Transfer not found")

    # Refunds

    async def _refund(self, request: web.Request) -> web.StreamResponse:
        """Nothing tells a repeat from a new refund."""
        key, body = key_of(request), await request.json()
        original = self._payment(key, request.match_info["id"])
        amount_minor = minor(body["amount"], original.currency) if "amount" in body else original.amount_minor
        if amount_minor > self._refundable_minor(original):
            raise error(400, "Some error occured", "Error: Amount is more than what is left to refund")
        payout = self._open_refund(original, amount_minor, body)
        if amount_minor < _SMALLEST_REFUNDS_MINOR.get(original.currency, 0):  # It is accepted, and then not paid.
            self.simulator.end_payout(payout, "failed")
        row = self.refunds[key][payout.id]
        made = {name: row[name] for name in ("id", "amount_refunded", "status", "meta", "created_at")}
        return await self.simulator.reply(request, ok("Refund initiated", made | {"tx_id": row["transaction_id"]}))

    def refund_in_dashboard(self, original: Moved) -> Moved:
        self.simulator.end_payout(self._open_refund(original, self._refundable_minor(original), {}), "paid")
        return self.simulator.money[-1]

    def _payment(self, key: str, id: str) -> Moved:
        if (moved := self.simulator.find(key, id)) and moved.direction == "in":
            return moved
        raise error(400, "No transaction was found for this id")

    def _refundable_minor(self, original: Moved) -> int:
        standing = (each for each in self.simulator.payouts if each.status in ("waiting", "paid"))
        return original.amount_minor - sum(each.amount_minor for each in standing if each.refund_of is original)

    def _open_refund(self, original: Moved, amount_minor: int, body: Row) -> Payout:
        key = original.account
        payout = self._open(key, body, amount_minor, original.currency, destination=original.payer, refund_of=original)
        self.refunds[key][payout.id] = {
            "id": int(payout.id),
            "transaction_id": int(original.number),
            "amount_refunded": major(amount_minor, original.currency),
            "status": "completed",  # Which only means: accepted.
            "comments": body.get("comments"),
            "meta": {"source": "availablebalance"},
            "created_at": time(payout.created_at),
        }
        return payout

    async def _list_refunds(self, request: web.Request) -> web.Response:
        return page_of(request, self.refunds[key_of(request)].values(), transaction_id=request.query.get("id"))

    async def _fetch_refund(self, request: web.Request) -> web.Response:
        if row := self.refunds[key_of(request)].get(request.match_info["id"]):
            return ok("Refund fetched", row)
        raise error(404, "Refund not found")

    # Both

    def _open(self, key: str, body: Row, amount_minor: int, currency: str, **more: Any) -> Payout:
        payout = self.simulator.open_payout(
            id=str(next(self._ids)), account=key, amount_minor=amount_minor, currency=currency, request=body, **more
        )
        if payout.status == "otp":  # Flutterwave has no such step.
            payout.status = "waiting"
        return payout

    def ended(self, payout: Payout) -> None:
        paid, original = payout.status == "paid", payout.refund_of
        if payout.status != "failed":
            self.simulator.move(
                account=payout.account,
                number=payout.id,
                direction="out" if paid else "in",
                amount_minor=payout.amount_minor,
                fee_minor=_fee_minor(payout) if paid else 0,
                currency=payout.currency,
                reverses=(original and original.number) if paid else payout.id,
            )
        if original:
            row = self.refunds[payout.account][payout.id]
            row.update({"status": "completed-mpgs"} if paid else {"meta": {"disburse_status": "failed"}})
            event = {"id": row["id"], "AmountRefunded": row["amount_refunded"], "TransactionId": row["transaction_id"]}
            event |= {"status": row["status"], "comments": row["comments"], "meta": json.dumps(row["meta"])}
        else:
            # A transfer that comes back has no status of its own.
            row = self.transfers[payout.account][payout.id]
            said = "Successful" if paid else payout.failure_code or "DISBURSE FAILED: Account resolve failed"
            row.update(status="SUCCESSFUL" if paid else "FAILED", complete_message=said)
            event = {"event": "transfer.completed", "event.type": "Transfer", "data": row}
        self.notify(payout.account, event)

    # Chargebacks

    def open_chargeback(self, original: Moved, amount_minor: int) -> Row:
        # Money that is won back comes in under this number, so it must be no payment's.
        id, now = next(self._ids) * 10, self.simulator.clock.now()
        row = self.chargebacks[original.account][str(id)] = {
            "id": id,
            "transaction_id": int(original.number),
            "amount": major(amount_minor, original.currency),
            "due_date": time(now + timedelta(days=2)),
            "created_at": time(now),
        }
        self.move_chargeback(original, row, "initiated")
        return row

    def move_chargeback(self, original: Moved, row: Row, status: str) -> None:
        """No webhook is sent for `won` or `reversed`, which give back the money of one that was lost."""
        row["status"], was_lost = status, row["id"] in self._lost
        if status in (("won", "reversed") if was_lost else ("accepted", "lost")):
            self._lost ^= {row["id"]}
            self.simulator.move(
                account=original.account,
                number=str(row["id"]),
                direction="in" if was_lost else "out",
                amount_minor=minor(row["amount"], original.currency),
                currency=original.currency,
                reverses=str(row["id"]) if was_lost else original.number,
            )
        if status in ("initiated", "accepted", "declined", "lost"):
            data = {name: value for name, value in row.items() if name != "transaction_id"}
            self.notify(original.account, {"event": f"chargeback.{status}", "data": data})

    async def _list_chargebacks(self, request: web.Request) -> web.Response:
        return page_of(request, self.chargebacks[key_of(request)].values(), id=request.query.get("id"))


def _fee_minor(payout: Payout) -> int:
    return 0 if payout.refund_of else payout.amount_minor * _TRANSFER_FEE_PER_MILLE // 1000
