"""Each try at paying is a transaction of its own, under the `tx_ref` of its checkout or its virtual account."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import UTC

from risiti.common.money import Money
from risiti.common.placeholders import is_placeholder
from risiti.rails.calls import ProviderError, final_if, reading
from risiti.rails.collecting import Attempt, PayChannel, Started
from risiti.rails.flutterwave import declines
from risiti.rails.flutterwave.api import Api, data_of, days, serial
from risiti.rails.notice import Movement, Notice, Pending
from risiti.rails.wire import Field

# The payer has done their part. A bare `pending` can be a try that they walked away from.
_IN_FLIGHT = ("success-pending-validation", "pending-capture")
# Flutterwave's name for each channel that a currency has besides cards.
_OPTIONS: dict[str, dict[PayChannel, str]] = {
    "NGN": {"bank": "account", "bank_transfer": "banktransfer", "ussd": "ussd", "qr": "nqr"},
    "KES": {"mobile_money": "mpesa"},
    "GHS": {"mobile_money": "mobilemoneyghana"},
    "UGX": {"mobile_money": "mobilemoneyuganda"},
    "TZS": {"mobile_money": "mobilemoneytanzania"},
    "RWF": {"mobile_money": "mobilemoneyrwanda"},
    "ZMW": {"mobile_money": "mobilemoneyzambia"},
    "MWK": {"mobile_money": "mobilemoneymalawi"},
    "XAF": {"mobile_money": "mobilemoneyxaf"},
    "XOF": {"mobile_money": "mobilemoneyxof"},
    **{currency: {"bank": "account"} for currency in ("ZAR", "USD", "EUR", "GBP")},
}


def read(api: Api, kind: str, charge: Field) -> Notice:
    reference, status = charge["tx_ref"].text(), charge["status"].id().lower()
    if status != "successful":
        # No failure is final: the hosted page stays open for another try.
        declined = declines.failure(declines.CHARGES, charge["processor_response"].text())
        return Notice(
            kind,
            charge.raw(),
            Pending(declined if status == "failed" else None, in_flight=status in _IN_FLIGHT),
            reference,
        )
    id, flw_ref, customer = serial(charge["id"]), _known(charge["flw_ref"]), charge["customer"]
    amount, added_minor = _paid(charge)
    fee_minor = _fee_minor(charge, amount)
    deposited_to = reference if charge["payment_type"].text() == "bank_transfer" else None
    money = Movement(
        keys=(f"flutterwave:{id}", *([f"flutterwave-ref:{flw_ref}"] if flw_ref else [])),
        amount=amount,
        number=id,
        occurred_at=charge["created_at"].time(UTC),
        fee_minor=fee_minor,
        surcharge_minor=min(added_minor, fee_minor or added_minor),
        account_reference=deposited_to,
        payer_name=_known(charge["meta"]["originatorname"] or customer["name"] or charge["customer_name"]),
        payer_phone=_known(customer["phone_number"]),
        payer_key=deposited_to and api.reference_key("flutterwave-account", deposited_to),
    )
    return Notice(kind, charge.raw(), money, reference)


def _known(field: Field) -> str | None:
    return None if is_placeholder(field.text() or "") else field.text()


def _paid(charge: Field) -> tuple[Money, int]:
    """What left the payer, and how much of that was added to what we asked. A fee may be finer than the currency."""
    currency, asked = charge["currency"].id(), charge["amount"].decimal()
    charged = charge["charged_amount"].decimal() if charge["charged_amount"] else asked
    added_minor = Money.rounded(max(charged, asked) - asked, currency).minor
    return Money(Money.from_major(min(charged, asked), currency).minor + added_minor, currency), added_minor


def _fee_minor(charge: Field, paid: Money) -> int:
    """All that was kept back. `app_fee` leaves out tax and stamp duty, so it serves only for want of better."""
    if charge["amount_settled"] and 0 < (settled := charge["amount_settled"].decimal()) <= paid.major:
        return Money.rounded(paid.major - settled, paid.currency).minor
    return Money.rounded(charge["app_fee"].decimal(), paid.currency).minor if charge["app_fee"] else 0


def options_in(currency: str) -> dict[PayChannel, str]:
    return {"card": "card", **_OPTIONS.get(currency, {})}


async def open_checkout(api: Api, attempt: Attempt) -> Started:
    options = options_in(attempt.amount.currency)
    request = _given(
        tx_ref=attempt.provider_reference,
        amount=str(attempt.amount.major),
        currency=attempt.amount.currency,
        redirect_url=attempt.return_url,
        customer=_given(email=attempt.email, phonenumber=attempt.phone, name=attempt.payer_name),
        meta=_given(order=attempt.order_reference, description=attempt.description),
        customizations=_given(description=attempt.description),
        payment_options=", ".join(options[each] for each in attempt.channels),
    )
    response = await api.send("POST", "/payments", json=request)
    with final_if(response.json["status"].value == "error"):
        checkout = data_of(response)
    with reading():
        return Started(checkout_url=checkout["link"].long_text())


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


async def by_id(api: Api, id: str) -> Field | None:
    return await api.find(f"/transactions/{id}/verify")


async def by_reference(api: Api, reference: str) -> Field | None:
    return await api.find("/transactions/verify_by_reference", tx_ref=reference)


async def undone_by(api: Api, row: Field, amount: Field) -> tuple[str, Money]:
    """The key of the charge behind a refund or a chargeback, and the sum. Only the charge knows the currency."""
    id = serial(row["transaction_id"] or row["tx_id"] or row["TransactionId"])
    if (charge := await by_id(api, id)) is None:
        raise ValueError(f"Flutterwave does not know transaction {id}, which it concerns")
    return f"flutterwave:{id}", amount.money(charge["currency"].id())


async def query(api: Api, attempt: Attempt) -> list[Notice]:
    """Verify shows one try of its own choosing, so the list is asked for any other that was paid or is in flight."""
    reference = str(attempt.provider_reference)
    if (charge := await by_reference(api, reference)) is None:
        return [Notice("verify", b"", Pending(), reference)]  # Nobody has tried to pay yet.
    with reading():
        shown = read(api, "verify", charge)
        paid = {charge["id"].text(): shown} if isinstance(shown.says, Movement) else {}
        try:
            async for row in _tries(api, attempt, "successful"):
                paid.setdefault(row["id"].text(), read(api, "transaction", row))
        except ProviderError:
            if not paid:  # Money in hand is booked now, and the next pull finds any more.
                raise
        if paid or shown.says == Pending(in_flight=True):
            return list(paid.values()) or [shown]
        # The list's filter is not documented to take this status, so a refusal of it is no failure.
        with suppress(ProviderError):
            return [read(api, "transaction", row) async for row in _tries(api, attempt, _IN_FLIGHT[0])] or [shown]
    return [shown]


async def _tries(api: Api, attempt: Attempt, status: str) -> AsyncIterator[Field]:
    reference, window = str(attempt.provider_reference), days(attempt.created_at, api.context.clock.now())
    wanted = {"tx_ref": reference, "status": status, "currency": attempt.amount.currency}
    async for rows in api.pages("/transactions", **wanted, **window):
        for row in rows:
            if (row["tx_ref"].text(), row["status"].text()) == (reference, status):
                yield row
