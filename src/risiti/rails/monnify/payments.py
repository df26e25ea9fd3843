"""Money in: a hosted checkout, or a deposit into a reserved account. A webhook and a query read the same."""

from dataclasses import replace

from risiti.common.money import Money
from risiti.common.text import in_ascii
from risiti.rails.calls import Duplicate, final_if, reading
from risiti.rails.collecting import Attempt, PayChannel, Started
from risiti.rails.monnify.api import Api, body_of, payment_key, time_of
from risiti.rails.monnify.results import DECLINES, not_found
from risiti.rails.notice import Failure, Movement, Notice, Pending
from risiti.rails.wire import Field

METHODS: dict[PayChannel, str] = {
    "card": "CARD",
    "bank": "PAY_WITH_BANK",
    "bank_transfer": "ACCOUNT_TRANSFER",
    "ussd": "USSD",
}
# The last two were paid first.
COLLECTED = {"PAID", "OVERPAID", "PARTIALLY_PAID", "UNDERPAID", "REVERSED", "REFUNDED"}
# Monnify reports what was due with any fee already added, so the sum that we asked for rides in `metaData`.
_ASKED = "risiti_amount"
# Monnify documents no limits on its texts, so they are kept short and plain.
_TEXT_LENGTH, _PUNCTUATION = 100, "-.,/_'"
_SHORTEST_DESCRIPTION = 3  # Monnify's own client refuses a shorter one.
_UNKNOWN = Field(None)


async def start(api: Api, attempt: Attempt) -> Started:
    order = {"order": attempt.order_reference} if attempt.order_reference else {}
    label = attempt.label(_TEXT_LENGTH, _PUNCTUATION)
    request: dict[str, object] = {
        "amount": attempt.amount,
        "currencyCode": attempt.amount.currency,
        "contractCode": api.credentials.contract_code,
        "paymentReference": attempt.provider_reference,
        "paymentDescription": label if len(label) >= _SHORTEST_DESCRIPTION else f"Payment {label}",
        "customerEmail": attempt.email,
        "redirectUrl": attempt.return_url,
        "metaData": {_ASKED: str(attempt.amount.major), **order},
    }
    if name := in_ascii(attempt.payer_name or "", _TEXT_LENGTH, _PUNCTUATION):
        request["customerName"] = name
    if attempt.channels:
        request["paymentMethods"] = [METHODS[each] for each in attempt.channels]
    response = await api.post("/api/v1/merchant/transactions/init-transaction", request)
    if "duplicate" in (said := response.json["responseMessage"].text() or "").lower():
        raise Duplicate(said)
    with final_if(response.json["requestSuccessful"].value is False):
        checkout = body_of(response)
    with reading():
        return Started(checkout_url=checkout["checkoutUrl"].long_text())


async def find(api: Api, **reference: str) -> Field:
    """Absent if Monnify has no such transaction."""
    response = await api.get("/api/v2/merchant/transactions/query", reference)
    return Field(None) if not_found(response) else body_of(response)


async def query(api: Api, attempt: Attempt) -> list[Notice]:
    payment = await find(api, paymentReference=str(attempt.provider_reference))
    if not payment:
        return [Notice("query", payment.raw(), Pending(), attempt.provider_reference)]
    with reading():
        return history(api, "query", payment, Field(attempt.amount.major))


def history(api: Api, kind: str, payment: Field, asked: Field = _UNKNOWN) -> list[Notice]:
    """The payment, and its reversal if it has one. Refunds may be partial, and are reported apart."""
    notice = read(api, kind, payment.raw(), payment, asked)
    if payment["paymentStatus"].text() != "REVERSED" or not isinstance(money := notice.says, Movement):
        return [notice]
    reversal = Movement(
        leg="reversal",
        keys=(f"monnify-reversal:{money.number}",),
        amount=money.amount,
        number=money.number,
        occurred_at=money.occurred_at,  # It has no time of its own.
        reverses=money.keys,
    )
    return [notice, replace(notice, kind=f"{kind}_reversal", says=reversal, provider_reference=None)]


def read(api: Api, kind: str, body: bytes, payment: Field, asked: Field = _UNKNOWN) -> Notice:
    reference, status = payment["paymentReference"].id(), payment["paymentStatus"].id()
    if status not in COLLECTED or (status == "REVERSED" and not payment["amountPaid"].decimal()):
        # No status is final: payers transfer after a page has expired, and Monnify takes the money.
        last_try = Failure("decline", status, DECLINES[status]) if status in DECLINES else None
        return Notice(kind, body, Pending(last_try), reference)
    number, amount = payment["transactionReference"].id(), payment["amountPaid"].money(payment["currency"].id())
    fee_minor = gap(payment["amountPaid"], payment["settlementAmount"], amount.currency)
    added_minor = gap(payment["totalPayable"], payment["metaData"][_ASKED] or asked, amount.currency)
    product = payment["product"]
    deposited_to = product["reference"].text() if product["type"].text() == "RESERVED_ACCOUNT" else None
    senders = (payment["paymentSourceInformation"] or payment["accountPayments"]).each()
    money = Movement(
        keys=(payment_key(number),),
        amount=amount,
        is_running_total=True,  # A payer who sent too little can send the rest under the same reference.
        number=number,
        occurred_at=time_of(payment["paidOn"]),
        fee_minor=fee_minor,
        surcharge_minor=min(added_minor, fee_minor),
        account_reference=deposited_to,
        payer_name=(senders and senders[0]["accountName"].text()) or payment["customer"]["name"].text(),
        payer_key=deposited_to and api.reference_key("monnify-account", deposited_to),
    )
    return Notice(kind, body, money, reference)


def read_rejection(kind: str, body: bytes, payment: Field) -> Notice:
    """A transfer of the wrong amount, which Monnify sends back. The page stays open."""
    reason = payment["paymentRejectionInformation"]["rejectionReason"].text() or kind
    last_try = Failure("decline", reason, DECLINES.get(reason, DECLINES["FAILED"]))
    return Notice(kind, body, Pending(last_try), payment["paymentReference"].id())


def gap(gross: Field, net: Field, currency: str) -> int:
    """A fee, in minor units. It is 0 unless both sums make sense: no money is refused over its fee."""
    try:
        whole, rest = gross.money(currency).minor, Money.rounded(net.decimal(), currency).minor
    except ValueError:
        return 0
    return whole - rest if 0 < rest < whole else 0
