"""Flutterwave v3 collections: hosted checkouts and deposits into virtual accounts."""

import secrets
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlencode

from aiohttp import web
from yarl import URL

from risiti.testing.sandbox.flutterwave import virtual_accounts
from risiti.testing.sandbox.flutterwave.envelope import Row, error, key_of, major, minor, ok, page_of, time, vet_email
from risiti.testing.sandbox.flutterwave.outgoing import Outgoing
from risiti.testing.sandbox.flutterwave.own_money import OwnMoney, disburse_ref
from risiti.testing.sandbox.moved import Moved
from risiti.testing.sandbox.naming import account_behind, serials
from risiti.testing.sandbox.settlements import Settled, ToppedUp
from risiti.testing.sandbox.simulator import NIGERIAN_BANK_ACCOUNT, Charge, Payout, Simulator

_FEE_PER_MILLE = 14
_LONGEST_REFERENCE = 100
_NOT_FOUND = "No transaction was found for this id"


class Flutterwave(Simulator):
    provider = "flutterwave"
    currency = "NGN"
    payer_phone = "+2348030000001"
    destination = NIGERIAN_BANK_ACCOUNT
    returns_payouts = True
    pays_repeats_of = ("refund",)
    has_wallet = True
    nets_refunds = True
    other_currencies = (
        "GHS",
        "KES",
        "UGX",
        "TZS",
        "RWF",
        "ZAR",
        "ZMW",
        "MWK",
        "EGP",
        "XOF",
        "XAF",
        "USD",
        "EUR",
        "GBP",
    )

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.transactions: defaultdict[str, dict[str, Row]] = defaultdict(dict)
        """As verify shows them, by key and id."""
        self.charge_format: Literal["v3", "legacy", "form"] = "v3"
        self.outgoing = Outgoing(self, self.notify)
        self._secret_hashes: dict[str, str] = {}
        self._ids = serials(self.clock)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.post("/v3/payments", self._open_checkout),
            web.get("/v3/transactions", self._list),
            web.get("/v3/transactions/verify_by_reference", self._verify_by_reference),
            web.get("/v3/transactions/{id}/verify", self._verify),
            *self.outgoing.routes(),
            *virtual_accounts.routes(self),
            *OwnMoney(self, self.outgoing).routes(),
        ]

    def new_credentials(self) -> dict[str, Any]:
        return {"secret_key": f"FLWSECK_TEST-{secrets.token_hex(16)}-X", "secret_hash": secrets.token_hex(16)}

    def account_of(self, credentials: Mapping[str, Any]) -> str:
        return account_behind(credentials["secret_key"])

    def set_webhook_url(self, credentials: Mapping[str, Any], url: str) -> None:
        super().set_webhook_url(credentials, url)
        self._secret_hashes[self.account_of(credentials)] = str(credentials["secret_hash"])

    async def _open_checkout(self, request: web.Request) -> web.StreamResponse:
        """A repeated `tx_ref` gets another link, and both can be paid."""
        key, body = key_of(request), await request.json()
        email, currency = body.get("customer", {}).get("email"), body.get("currency", "NGN")
        if not (body.get("tx_ref") and body.get("redirect_url") and email):
            raise error(400, "One or more required parameters missing")
        vet_email(email)
        if len(str(body["tx_ref"])) > _LONGEST_REFERENCE:
            raise error(400, f"tx_ref must be at most {_LONGEST_REFERENCE} characters long")
        charge = self.open_charge(
            id=f"flwlnk-{secrets.token_hex(13)}",
            account=key,
            amount_minor=minor(body.get("amount"), currency),
            currency=currency,
            payer=email,
            request=body,
            return_url=str(URL(body["redirect_url"]).update_query(status="cancelled", tx_ref=body["tx_ref"])),
        )
        return await self.reply(request, ok("Hosted Link", {"link": self.checkout_url(charge)}))

    async def _verify(self, request: web.Request) -> web.Response:
        if transaction := self.transactions[key_of(request)].get(request.match_info["id"]):
            return ok("Transaction fetched successfully", transaction)
        raise error(400, _NOT_FOUND)

    async def _verify_by_reference(self, request: web.Request) -> web.Response:
        """Which try it shows is not documented. The first is the least helpful."""
        for transaction in self.transactions[key_of(request)].values():
            if transaction["tx_ref"] == request.query["tx_ref"]:
                return ok("Transaction fetched successfully", transaction)
        raise error(400, _NOT_FOUND)

    async def _list(self, request: web.Request) -> web.Response:
        """Rows differ from verify's, and a filter that is left out narrows the list."""
        asked = request.query.get
        filters = {"status": asked("status", "successful"), "currency": asked("currency", "NGN")}
        return page_of(request, self.transactions[key_of(request)].values(), _listed, tx_ref=asked("tx_ref"), **filters)

    def paid(self, charge: Charge) -> None:
        self._collect(charge.account, self._try(charge, "successful"), "")

    def hold_for_validation(self, charge: Charge) -> Row:
        """The payer has paid, and Flutterwave has yet to say that the money is good."""
        return self._try(charge, "success-pending-validation")

    def validate(self, charge: Charge, transaction: Row) -> None:
        charge.status = "paid"
        self._collect(charge.account, transaction, "")

    def declined(self, charge: Charge) -> None:
        transaction = self._try(charge, "failed")
        transaction["processor_response"] = charge.decline_code or "Do not honour"
        self._announce(charge.account, transaction)

    async def deposit(self, account: str, amount_minor: int, reference: str, payer: str | None = None) -> Moved:
        """`reference` is the virtual account's number, or the `tx_ref` that it was made with."""
        reference = self.virtual_accounts.reference_of(account, reference)
        transaction = self._open(account, reference, amount_minor, "NGN", "payer@example.com")
        transaction.update(payment_type="bank_transfer", meta={"originatorname": payer or "PAYER"})
        return self._collect(account, transaction, reference)

    def payout_ended(self, payout: Payout) -> None:
        self.outgoing.ended(payout)

    def take_back(self, moved: Moved) -> Moved:
        return self.outgoing.refund_in_dashboard(moved)

    def topped_up(self, top_up: ToppedUp) -> None:
        self.outgoing.show_funding(top_up)

    def narration(self, settlement: Settled) -> str:
        return f"FLUTTERWAVE SETTLEMENT {disburse_ref(settlement)}"

    def notify(self, key: str, body: Row | bytes, **headers: str) -> None:
        self.call_back(self.webhook_urls.get(key), body, {"verif-hash": self._secret_hashes.get(key, ""), **headers})

    def _try(self, charge: Charge, status: str) -> Row:
        """Each try on the hosted page is a new transaction."""
        reference = charge.request["tx_ref"]
        transaction = self._open(charge.account, reference, charge.amount_minor, charge.currency, charge.payer)
        transaction.update(status=status, card={"last_4digits": "2950", "token": f"flw-t1nf-{secrets.token_hex(8)}"})
        charge.return_url = str(
            URL(str(charge.return_url)).update_query(status=status, transaction_id=transaction["id"])
        )
        return transaction

    def _open(self, key: str, reference: str, amount_minor: int, currency: str, email: str) -> Row:
        id = next(self._ids)
        self.transactions[key][str(id)] = {
            "id": id,
            "tx_ref": reference,
            "flw_ref": f"FLW-MOCK-{secrets.token_hex(16)}",
            "amount": major(amount_minor, currency),
            "currency": currency,
            "charged_amount": major(amount_minor, currency),
            "app_fee": major(amount_minor * _FEE_PER_MILLE // 1000, currency),  # Shown on a failed try too.
            "amount_settled": None,
            "status": "pending",
            "payment_type": "card",
            "created_at": time(self.clock.now()),
            "meta": None,
            "customer": {"name": "A Payer", "phone_number": "N/A", "email": email},
        }
        return self.transactions[key][str(id)]

    def _collect(self, key: str, transaction: Row, reference: str) -> Moved:
        currency = transaction["currency"]
        amount_minor = minor(transaction["amount"], currency)
        fee_minor = amount_minor * _FEE_PER_MILLE // 1000
        tax_minor = fee_minor * 75 // 1000  # No field shows it.
        moved = self.move(
            account=key,
            number=str(transaction["id"]),
            amount_minor=amount_minor + (fee_minor if self.plan.payer_bears_fee else 0),
            fee_minor=fee_minor + tax_minor,
            currency=currency,
            reference=reference,
            payer=transaction["customer"]["email"],
        )
        transaction.update(
            status="successful",
            processor_response="Approved",
            charged_amount=major(moved.amount_minor, currency),
            amount_settled=major(moved.amount_minor - moved.fee_minor, currency),
        )
        self._announce(key, transaction)
        return moved

    def _announce(self, key: str, transaction: Row) -> None:
        data = {name: value for name, value in transaction.items() if name not in ("amount_settled", "card", "meta")}
        flat = {name: data[name] for name in ("id", "amount", "charged_amount", "currency", "status")}
        flat |= {"txRef": data["tx_ref"], "flwRef": data["flw_ref"], "createdAt": data["created_at"]}
        token = f"flw-t0-{secrets.token_hex(8)}"
        if self.charge_format == "v3":
            self.notify(key, {"event": "charge.completed", "data": data})
        elif self.charge_format == "legacy":
            self.notify(key, flat | {"customer": {"customertoken": token}})
        else:
            form = urlencode(flat | {"customer[customertoken]": token}).encode()
            self.notify(key, form, **{"Content-Type": "application/x-www-form-urlencoded"})


def _listed(row: Row) -> Row:
    kept = {name: value for name, value in row.items() if name not in ("customer", "card", "meta")}
    return kept | {
        "id": str(row["id"]),
        "customer_name": row["customer"]["name"],
        "customer_email": row["customer"]["email"],
    }
