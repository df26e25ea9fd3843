"""Money that leaves a Paystack account: transfers, refunds and disputes."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import serials
from risiti.testing.sandbox.paystack import banks, views
from risiti.testing.sandbox.paystack.envelope import (
    INTEGRATION,
    Row,
    amount_in,
    domain,
    error,
    key_of,
    ok,
    one_of,
    only,
    page_of,
    require,
    scale,
    time,
)
from risiti.testing.sandbox.simulator import OTP, Payout, Simulator

_TRANSFER_FEE_MINOR = 1000
_STAFF, _BANK = "merchant@example.com", "bank@example.com"
_TRANSFER_STATUSES = {"paid": "success", "failed": "failed", "returned": "reversed"}


class Outgoing:
    def __init__(
        self, simulator: Simulator, transactions: dict[tuple[str, str], Row], notify: Callable[[str, str, Row], None]
    ) -> None:
        self.simulator = simulator
        self.transactions = transactions
        self.notify = notify
        self.recipients: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """By key and code."""
        self.transfers: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """By key and reference."""
        self.refunds: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """By key and id."""
        self.disputes: defaultdict[str, list[Row]] = defaultdict(list)
        self.older_refund_events = False
        """These bear neither the refund's id nor its note."""
        self._ids = serials(simulator.clock)

    def routes(self) -> list[web.RouteDef]:
        return [
            *banks.routes(),
            web.post("/transferrecipient", self._name_recipient),
            web.get("/transferrecipient", self._list_recipients),
            web.get("/transferrecipient/{id}", self._fetch_recipient),
            web.post("/transfer", self._transfer),
            web.post("/transfer/finalize_transfer", self._finalize),
            web.post("/transfer/resend_otp", self._resend_otp),
            web.get("/transfer", self._list_transfers),
            web.get("/transfer/verify/{reference}", self._verify_transfer),
            web.get("/transfer/{id}", self._fetch_transfer),
            web.post("/refund", self._refund),
            web.get("/refund", self._list_refunds),
            web.get("/refund/{id}", self._fetch_refund),
            web.get("/dispute", self._list_disputes),
            web.get("/dispute/{id}", self._fetch_dispute),
        ]

    def ended(self, payout: Payout) -> None:
        (self._refund_ended if payout.refund_of else self._transfer_ended)(payout)

    def _new(self, key: str, amount_minor: int, currency: str) -> Row:
        made = {"id": next(self._ids), "domain": domain(key), "createdAt": self._now()}
        return made | {"amount": amount_minor * scale(currency), "currency": currency}

    def _now(self) -> str:
        return time(self.simulator.clock.now())

    def _record(self, payout: Payout) -> None:
        if payout.status == "returned":
            self.simulator.move(**_sum_of(payout), reverses=payout.id)
        elif payout.refund_of:
            (taken,) = (each for each in self.simulator.reserved if each.number == payout.id)
            self.simulator.reserved.remove(taken)
            if payout.status == "paid":
                taken.at = self.simulator.clock.now()
                self.simulator.money.append(taken)
        elif payout.status == "paid":
            self.simulator.move(**_sum_of(payout), direction="out", fee_minor=_TRANSFER_FEE_MINOR)

    # Transfers

    async def _name_recipient(self, request: web.Request) -> web.Response:
        key, body = key_of(request), await request.json()
        recipient: Row = {"details": banks.details_of(body), "recipient_code": f"RCP_{secrets.token_hex(8)}"}
        recipient |= only(body, "name", "type") | {
            name: body.get(name) for name in ("description", "email", "metadata")
        }
        recipient |= {"id": next(self._ids), "integration": INTEGRATION, "domain": domain(key), "active": True}
        recipient |= {"currency": body.get("currency", "NGN"), "is_deleted": False, "isDeleted": False}
        recipient |= dict.fromkeys(("createdAt", "updatedAt"), self._now())
        self.recipients[key][recipient["recipient_code"]] = recipient
        return ok("Transfer recipient created successfully", recipient, status=201)

    async def _list_recipients(self, request: web.Request) -> web.Response:
        return page_of(request, self.recipients[key_of(request)].values())

    async def _fetch_recipient(self, request: web.Request) -> web.Response:
        rows = self.recipients[key_of(request)].values()
        return ok(
            "Recipient retrieved", views.fetched_recipient(one_of(rows, request, "Recipient", "id", "recipient_code"))
        )

    async def _transfer(self, request: web.Request) -> web.StreamResponse:
        key, body = key_of(request), await request.json()
        require(body, "source", "recipient")
        reference, currency = body.get("reference") or secrets.token_hex(10), body.get("currency", "NGN")
        if body["source"] != "balance":
            raise error(400, "Source is invalid", "invalid_params")
        if (recipient := self.recipients[key].get(body["recipient"])) is None:
            raise error(400, "Recipient specified is invalid", "invalid_transfer_recipient")
        if currency != recipient["currency"]:
            raise error(400, "The currency is not the recipient's", "invalid_params")
        if recipient["type"] == "mobile_money_business" and not body.get("account_reference"):
            raise error(400, "account_reference is required", "missing_params")
        if not re.fullmatch(r"[a-z0-9_-]{16,50}", str(reference)):
            raise error(400, "Invalid transfer reference", "invalid_params")
        if reference in self.transfers[key]:
            raise error(400, "Reference already exists on a transfer", "duplicate_transfer_reference")
        payout = self.simulator.open_payout(
            id=f"TRF_{secrets.token_hex(8)}",
            account=key,
            amount_minor=amount_in(body),
            currency=currency,
            destination=recipient["details"]["account_number"],
            request=body | {"reference": reference},
        )
        row = self._new(key, payout.amount_minor, currency) | {"reference": reference, "transfer_code": payout.id}
        row |= {"status": "otp" if payout.status == "otp" else "pending", "updatedAt": row["createdAt"]}
        row |= {"integration": INTEGRATION, "source": "balance", "reason": body.get("reason", ""), "request": row["id"]}
        row |= {"recipient": recipient, "session": {"provider": None, "id": None}, "fee_charged": 0}
        row |= dict.fromkeys(("transferred_at", "source_details", "failures", "titan_code"))
        row |= dict.fromkeys(("fees_breakdown", "gateway_response"))
        self.transfers[key][reference] = row
        return await self.simulator.reply(request, ok("Transfer has been queued", views.new_transfer(row)))

    async def _finalize(self, request: web.Request) -> web.StreamResponse:
        key, body = key_of(request), await request.json()
        require(body, "transfer_code", "otp")
        payout = self._awaiting_otp(key, body["transfer_code"])
        if body["otp"] != OTP:
            raise error(400, "OTP could not be verified")
        queued = views.new_transfer(self.transfers[key][payout.request["reference"]]) | {"status": "pending"}
        self.simulator.end_payout(payout, "paid")
        return await self.simulator.reply(request, ok("Transfer has been queued", queued))

    async def _resend_otp(self, request: web.Request) -> web.Response:
        key, body = key_of(request), await request.json()
        require(body, "transfer_code")
        if body.get("reason") not in ("transfer", "resend_otp"):
            raise error(400, "Reason is invalid", "invalid_params")
        self._awaiting_otp(key, body["transfer_code"]).otps_resent += 1
        return web.json_response({"status": True, "message": "OTP has been resent"})

    def _awaiting_otp(self, key: str, code: str) -> Payout:
        for payout in self.simulator.payouts:
            if (payout.account, payout.id, payout.status) == (key, code, "otp"):
                return payout
        raise error(400, "Transfer is not currently awaiting OTP")

    def _transfer_ended(self, payout: Payout) -> None:
        """A failure code of `abandoned`, `blocked` or `rejected` is that status, for which no event is sent.

        One of `reversed` is that status too: the bank was not receiving, and the transfer was never paid.
        """
        self._record(payout)
        silent = payout.failure_code in ("abandoned", "blocked", "rejected")
        row = self.transfers[payout.account][payout.request["reference"]]
        status = payout.failure_code if silent or payout.failure_code == "reversed" else None
        row.update(status=status or _TRANSFER_STATUSES[payout.status], updatedAt=self._now())
        row["gateway_response"] = None if silent else payout.failure_code
        if payout.status == "paid":
            row.update(transferred_at=self._now(), fee_charged=_TRANSFER_FEE_MINOR)
        if not silent:
            self.notify(payout.account, f"transfer.{row['status']}", views.transfer_event(row))

    async def _list_transfers(self, request: web.Request) -> web.Response:
        return page_of(request, map(views.listed_transfer, self.transfers[key_of(request)].values()))

    async def _fetch_transfer(self, request: web.Request) -> web.Response:
        rows = self.transfers[key_of(request)].values()
        return ok("Transfer retrieved", one_of(rows, request, "Transfer", "id", "transfer_code"))

    async def _verify_transfer(self, request: web.Request) -> web.Response:
        if row := self.transfers[key_of(request)].get(request.match_info["reference"]):
            return ok("Transfer retrieved", views.verified_transfer(row))
        raise error(404, "Transfer not found", "not_found")

    # Refunds

    async def _refund(self, request: web.Request) -> web.StreamResponse:
        """Nothing tells a repeat from a new refund. Only the original's total caps them."""
        key, body = key_of(request), await request.json()
        require(body, "transaction")
        named = str(body["transaction"])
        by_id = (name for (owner, name), row in self.transactions.items() if owner == key and str(row["id"]) == named)
        reference = named if (key, named) in self.transactions else next(by_id, None)
        if reference is None or (original := self.simulator.find(key, reference)) is None:
            raise error(404, "Transaction not found", "transaction_not_found")
        if body.get("currency", original.currency) != original.currency:
            raise error(400, "Transaction currency must match refund currency")
        amount_minor = amount_in(body) // scale(original.currency) if "amount" in body else original.amount_minor
        if amount_minor > self._left_minor(original):
            raise error(400, "Total refund amount cannot exceed original transaction amount")
        row = self.refunds[key][self._open_refund(original, amount_minor, body).id]
        made = views.new_refund(row, self.transactions[key, original.number])
        return await self.simulator.reply(request, ok("Refund has been queued for processing", made))

    def refund_in_dashboard(self, original: Moved) -> Moved:
        self.simulator.end_payout(self._open_refund(original, self._left_minor(original), {}), "paid")
        return self.simulator.money[-1]

    def _left_minor(self, original: Moved) -> int:
        refunds = [each for each in self.simulator.payouts if each.refund_of is original]
        return original.amount_minor - sum(each.amount_minor for each in refunds if each.status in ("waiting", "paid"))

    def _open_refund(self, original: Moved, amount_minor: int, body: Row) -> Payout:
        charge = self.transactions[original.account, original.number]
        charge["status"] = "reversal-pending"  # Even for a part.
        row = self._new(original.account, amount_minor, original.currency)
        row |= {"transaction": charge["id"], "status": "pending", "dispute": None, "refunded_at": None}
        row["merchant_note"] = body.get("merchant_note", f"Refund for transaction {original.number}")
        row["customer_note"] = row["reason"] = body.get("customer_note", f"Refund for transaction {original.number}")
        row |= {"transaction_reference": original.number, "transaction_amount": charge["amount"]}
        row |= {"integration": INTEGRATION, "customer": charge["customer"], "refund_channel": charge["channel"]}
        row |= {"deducted_amount": row["amount"], "fully_deducted": 1, "refunded_by": _STAFF, "initiated_by": _STAFF}
        row |= {"refund_type": "Full" if row["amount"] == charge["amount"] else "Partial"}
        row |= {"collect_account_number": False} | dict.fromkeys(("settlement", "bank_reference", "session_id"))
        self.refunds[original.account][str(row["id"])] = row
        payout = self.simulator.open_payout(
            id=str(row["id"]),
            account=original.account,
            amount_minor=amount_minor,
            currency=original.currency,
            destination=original.payer,
            refund_of=original,
            request=body | {"transaction": original.number},
        )
        payout.status = "waiting"  # A refund needs no one-time password.
        # Paystack deducts a refund when it is made, and restores it if it fails.
        taken = self.simulator.new_movement(**_sum_of(payout), direction="out", reverses=original.number)
        self.simulator.reserved.append(taken)
        return payout

    def _refund_ended(self, payout: Payout) -> None:
        self._record(payout)
        row, reference = self.refunds[payout.account][payout.id], payout.request["transaction"]
        paid = payout.status == "paid"
        row.update(status="processed" if paid else "failed", refunded_at=self._now() if paid else None)
        self.transactions[payout.account, reference]["status"] = "reversed" if paid else "success"
        event = only(row, "status", "amount", "currency", "domain", "integration") | {"refund_reference": None}
        event["customer"] = only(row["customer"], "first_name", "last_name", "email")
        if not self.older_refund_events:
            event |= {"id": payout.id} | only(row, "merchant_note", "customer_note")
        self.notify(payout.account, f"refund.{row['status']}", event | {"transaction_reference": reference})

    async def _list_refunds(self, request: web.Request) -> web.Response:
        rows, charge_id = self.refunds[key_of(request)].values(), request.query.get("transaction")
        found = [row for row in rows if charge_id in (None, str(row["transaction"]))]
        return page_of(request, found, failedRefundCount=sum(row["status"] == "failed" for row in found))

    async def _fetch_refund(self, request: web.Request) -> web.Response:
        if row := self.refunds[key_of(request)].get(request.match_info["id"]):
            return ok("Refund retrieved", row)
        raise error(404, "Refund not found", "not_found")

    # Disputes

    def open_dispute(self, original: Moved, amount_minor: int) -> Row:
        row = self._new(original.account, amount_minor, original.currency)
        charge = views.disputed_transaction(self.transactions[original.account, original.number])
        row["refund_amount"] = row.pop("amount")
        row |= {"transaction": charge, "status": "awaiting-merchant-feedback", "resolution": None, "resolvedAt": None}
        row |= {"customer": charge["customer"], "category": "chargeback", "updatedAt": row["createdAt"]}
        row |= {name: charge["authorization"].get(name) for name in ("bin", "last4")}
        row |= dict.fromkeys(("transaction_reference", "evidence", "attachments", "note"))
        row["history"] = [{"status": "pending", "by": _BANK, "createdAt": row["createdAt"]}]
        row["messages"] = [{"sender": _BANK, "body": "Goods not received", "createdAt": row["createdAt"]}]
        row["dueAt"] = time(self.simulator.clock.now() + timedelta(hours=16))
        self.disputes[original.account].append(row)
        self.notify(original.account, "charge.dispute.create", row)
        return row

    def resolve_dispute(self, original: Moved, row: Row, resolution: str) -> None:
        """One that is lost is paid as a refund, so it is reported twice. Declined after that, it is won back."""
        if resolution == "declined" and row["resolution"] not in (None, "declined"):
            sum_of = {"amount_minor": row["refund_amount"] // scale(original.currency), "currency": original.currency}
            *_, paid_by = (id for id, each in self.refunds[original.account].items() if each["dispute"] == row["id"])
            self.simulator.move(account=original.account, number=str(row["id"]), reverses=paid_by, **sum_of)
        row.update(status="resolved", resolution=resolution, resolvedAt=self._now(), updatedAt=self._now())
        self.notify(original.account, "charge.dispute.resolve", row)
        if resolution != "declined":
            payout = self._open_refund(original, row["refund_amount"] // scale(original.currency), {})
            self.refunds[original.account][payout.id]["dispute"] = row["id"]
            self.simulator.end_payout(payout, "paid")

    async def _list_disputes(self, request: web.Request) -> web.Response:
        return page_of(request, self.disputes[key_of(request)])

    async def _fetch_dispute(self, request: web.Request) -> web.Response:
        row = one_of(self.disputes[key_of(request)], request, "Dispute", "id")
        return ok("Dispute retrieved", views.fetched_dispute(row))


def _sum_of(payout: Payout) -> Row:
    return {"number": payout.id} | {name: getattr(payout, name) for name in ("account", "amount_minor", "currency")}
