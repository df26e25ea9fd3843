"""Money that leaves a Paystack account: transfers, refunds and disputes."""

import re
import secrets
from collections import defaultdict
from collections.abc import Callable
from datetime import timedelta

from aiohttp import web

from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import serials
from risiti.testing.sandbox.paystack import banks
from risiti.testing.sandbox.paystack.envelope import Row, domain, error, key_of, ok, page_of, scale, time
from risiti.testing.sandbox.simulator import OTP, Payout, Simulator

_TRANSFER_FEE_MINOR = 1000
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
            web.post("/transfer", self._transfer),
            web.post("/transfer/finalize_transfer", self._finalize),
            web.post("/transfer/resend_otp", self._resend_otp),
            web.get("/transfer", self._list_transfers),
            web.get("/transfer/verify/{reference}", self._verify_transfer),
            web.post("/refund", self._refund),
            web.get("/refund", self._list_refunds),
            web.get("/refund/{id}", self._fetch_refund),
            web.get("/dispute", self._list_disputes),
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
        banks.vet_recipient(body)
        details = {"account_number": body["account_number"], "bank_code": body["bank_code"]}
        recipient = {"recipient_code": f"RCP_{secrets.token_hex(8)}", "name": body["name"], "details": details}
        recipient |= {"type": body["type"], "currency": body.get("currency", "NGN")}
        self.recipients[key][recipient["recipient_code"]] = recipient
        return ok("Transfer recipient created successfully", recipient, status=201)

    async def _transfer(self, request: web.Request) -> web.StreamResponse:
        key, body = key_of(request), await request.json()
        reference, currency = body["reference"], body.get("currency", "NGN")
        if (recipient := self.recipients[key].get(body["recipient"])) is None:
            raise error(400, "Recipient specified is invalid", "invalid_transfer_recipient")
        if currency != recipient["currency"]:
            raise error(400, "The currency is not the recipient's", "invalid_params")
        if recipient["type"] == "mobile_money_business" and not body.get("account_reference"):
            raise error(400, "account_reference is required", "missing_params")
        if not re.fullmatch(r"[a-z0-9_-]{16,50}", reference):
            raise error(400, "Invalid transfer reference", "invalid_params")
        if reference in self.transfers[key]:
            raise error(400, "Reference already exists on a transfer", "duplicate_transfer_reference")
        payout = self.simulator.open_payout(
            id=f"TRF_{secrets.token_hex(8)}",
            account=key,
            amount_minor=int(body["amount"]),
            currency=currency,
            destination=recipient["details"]["account_number"],
            request=body,
        )
        row = self._new(key, payout.amount_minor, currency) | {"reference": reference, "transfer_code": payout.id}
        row |= {"status": "otp" if payout.status == "otp" else "pending", "transferred_at": None}
        self.transfers[key][reference] = row
        return await self.simulator.reply(request, ok("Transfer has been queued", row))

    async def _finalize(self, request: web.Request) -> web.StreamResponse:
        key, body = key_of(request), await request.json()
        payout = self._awaiting_otp(key, body["transfer_code"])
        if body["otp"] != OTP:
            raise error(400, "OTP could not be verified")
        queued = self.transfers[key][payout.request["reference"]] | {"status": "pending"}
        self.simulator.end_payout(payout, "paid")
        return await self.simulator.reply(request, ok("Transfer has been queued", queued))

    async def _resend_otp(self, request: web.Request) -> web.Response:
        key, body = key_of(request), await request.json()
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
        if payout.status == "paid":
            row.update(transferred_at=self._now(), fee_charged=_TRANSFER_FEE_MINOR)
        if not silent:
            self.notify(payout.account, f"transfer.{row['status']}", row | {"gateway_response": payout.failure_code})

    async def _list_transfers(self, request: web.Request) -> web.Response:
        return page_of(request, self.transfers[key_of(request)].values())

    async def _verify_transfer(self, request: web.Request) -> web.Response:
        if row := self.transfers[key_of(request)].get(request.match_info["reference"]):
            return ok("Transfer retrieved", row)
        raise error(404, "Transfer not found", "not_found")

    # Refunds

    async def _refund(self, request: web.Request) -> web.StreamResponse:
        """Nothing tells a repeat from a new refund. Only the original's total caps them."""
        key, body = key_of(request), await request.json()
        if (original := self.simulator.find(key, body["transaction"])) is None or original.direction != "in":
            raise error(404, "Transaction not found", "transaction_not_found")
        if body.get("currency", original.currency) != original.currency:
            raise error(400, "Transaction currency must match refund currency")
        amount_minor = int(body["amount"]) // scale(original.currency) if "amount" in body else original.amount_minor
        if amount_minor > self._left_minor(original):
            raise error(400, "Total refund amount cannot exceed original transaction amount")
        row = self.refunds[key][self._open_refund(original, amount_minor, body).id]
        made = {name: value for name, value in row.items() if name not in ("dispute", "refunded_at")}
        made["transaction"] = {"id": row["transaction"], "reference": original.number}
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
        event = {name: row[name] for name in ("status", "amount", "currency", "domain")}
        if not self.older_refund_events:
            event |= {"id": payout.id, "merchant_note": row["merchant_note"]}
        self.notify(payout.account, f"refund.{row['status']}", event | {"transaction_reference": reference})

    async def _list_refunds(self, request: web.Request) -> web.Response:
        rows, charge_id = self.refunds[key_of(request)].values(), request.query.get("transaction")
        return page_of(request, (row for row in rows if charge_id in (None, str(row["transaction"]))))

    async def _fetch_refund(self, request: web.Request) -> web.Response:
        if row := self.refunds[key_of(request)].get(request.match_info["id"]):
            return ok("Refund retrieved", row)
        raise error(404, "Refund not found", "not_found")

    # Disputes

    def open_dispute(self, original: Moved, amount_minor: int) -> Row:
        row = self._new(original.account, amount_minor, original.currency)
        charge = {"id": self.transactions[original.account, original.number]["id"], "reference": original.number}
        row["refund_amount"] = row.pop("amount")
        row |= {"transaction": charge, "status": "awaiting-merchant-feedback", "resolution": None, "resolvedAt": None}
        row["dueAt"] = time(self.simulator.clock.now() + timedelta(hours=16))
        self.disputes[original.account].append(row)
        self.notify(original.account, "charge.dispute.create", row)
        return row

    def resolve_dispute(self, original: Moved, row: Row, resolution: str) -> None:
        """One that is lost is paid as a refund, so it is reported twice. Declined after that, it is won back."""
        if resolution == "declined" and row["resolution"] not in (None, "declined"):
            sum_of = {"amount_minor": row["refund_amount"] // scale(original.currency), "currency": original.currency}
            self.simulator.move(account=original.account, number=str(row["id"]), reverses=str(row["id"]), **sum_of)
        row.update(status="resolved", resolution=resolution, resolvedAt=self._now())
        self.notify(original.account, "charge.dispute.resolve", row)
        if resolution != "declined":
            payout = self._open_refund(original, row["refund_amount"] // scale(original.currency), {})
            self.refunds[original.account][payout.id]["dispute"] = row["id"]
            self.simulator.end_payout(payout, "paid")

    async def _list_disputes(self, request: web.Request) -> web.Response:
        return page_of(request, self.disputes[key_of(request)])


def _sum_of(payout: Payout) -> Row:
    return {"number": payout.id} | {name: getattr(payout, name) for name in ("account", "amount_minor", "currency")}
