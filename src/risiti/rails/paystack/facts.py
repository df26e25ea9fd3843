"""What the Paystack rail relies on without good evidence."""

from risiti.rails.exchanges import Exchange
from risiti.rails.facts import Fact, Seen, about, every, of_whole

_PAYOUTS_FAIL = "Such payouts fail before any money moves."


def _recipient_accepted(seen: Seen, type: str) -> bool | None:
    """A refusal counts only if it is about the type. It may as well be about a mistyped account."""
    named = [each for each in seen.calls("/transferrecipient") if each.ours["type"].text() == type]
    return every(each.ok for each in named if each.ok or _complains_of(each, "type"))


def _complains_of(call: Exchange, word: str) -> bool:
    return call.status in (400, 422) and word in (call.theirs["message"].text() or "").lower()


def _refund_keeps_its_note(seen: Seen) -> bool | None:
    if not (refund := seen.refund):
        return None
    # The reply to the request may only echo it.
    made = [each for each in about(refund, seen.calls("/refund", method="GET")) if each.ok]
    rows = [row for each in made for row in each.theirs["data"].each() if row["id"].text() == refund.provider_id]
    return every(row["merchant_note"].text() == refund.reference for row in rows)


def _wallet_number_is_local(seen: Seen) -> bool | None:
    named = [
        each
        for each in seen.calls("/transferrecipient")
        if (each.ours["type"].text(), each.ours["currency"].text()) == ("mobile_money", "KES")
    ]
    return every(each.ok for each in named if each.ok or _complains_of(each, "number"))


def _names_the_sum_asked(seen: Seen) -> bool | None:
    if not (payment := seen.payment):
        return None
    reports = about(payment, [*seen.callbacks(), *seen.calls("/transaction/verify")])
    paid = [each.theirs["data"] for each in reports if each.theirs["data"]["status"].text() == "success"]
    asked = payment.amount.major * 100
    # Without a fee on top, the field would have this value whether or not it leaves fees out.
    with_fee = [each for each in paid if each["amount"].decimal() > asked]
    named = (each["requested_amount"] for each in paid if each["requested_amount"] or each["amount"].decimal() > asked)
    return of_whole(every(bool(each) and each.decimal() == asked for each in named), saw_it_all=bool(with_fee))


FACTS = (
    Fact(
        "requested_amount",
        "`requested_amount` is the sum that Risiti asked for, in hundredths, whatever fee the payer added",
        "A fee that the payer bears counts as their money, and is credited to them or waits in suspense.",
        _names_the_sum_asked,
        needs="an account on which the payer bears the fee",
    ),
    Fact(
        "lists_by_creation",
        "Lists filter on the time of creation",
        "Nothing is lost: pulls only read more than they need.",
        harmless=True,
    ),
    Fact(
        "declined_stays_open", "A declined checkout can still be paid", "The payment stays open until it is abandoned."
    ),
    Fact(
        "declined_dispute_returns",
        "A dispute that is `declined` after it was lost has had its money returned",
        "The owner gets back money that Paystack kept. No such case is documented.",
    ),
    Fact(
        "dispute_refund_named",
        "The refund that pays a lost dispute names that dispute when it is listed",
        "After a dispute over part of a payment, its refund waits in review as a lookalike.",
    ),
    Fact(
        "refund_keeps_note",
        "A refund keeps its `merchant_note`, which holds Risiti's reference",
        "A refund whose reply was lost is not recognised, and goes to review.",
        _refund_keeps_its_note,
        needs="a refund, and the pull",
    ),
    Fact(
        "refund_listed_soon",
        "A refund shows in its payment's list of refunds within 30 minutes",
        "A refund whose reply was lost fails, and later completes as `late`. "
        "If you asked for a part of the payment again meanwhile, both are paid.",
    ),
    Fact(
        "kepss_recipients",
        "Kenyan bank accounts are accepted as recipients of type `kepss`, which the OpenAPI file lacks",
        _PAYOUTS_FAIL,
        lambda seen: _recipient_accepted(seen, "kepss"),
        needs="a payout to a Kenyan bank",
    ),
    Fact(
        "business_recipients",
        "A till or a paybill is accepted as a recipient of type `mobile_money_business`, which the OpenAPI file lacks",
        _PAYOUTS_FAIL,
        lambda seen: _recipient_accepted(seen, "mobile_money_business"),
        needs="a payout to a till or a paybill",
    ),
    Fact(
        "account_reference",
        "A transfer to a paybill carries its account as `account_reference`, which the OpenAPI file lacks",
        "The payout fails, or reaches the paybill without its account.",
    ),
    Fact(
        "local_wallet_number",
        "A Kenyan wallet is accepted as a recipient with its number as `07…`. "
        "Integrators disagree between that and `254…`",
        _PAYOUTS_FAIL,
        _wallet_number_is_local,
        needs="a payout to a Kenyan phone",
    ),
    Fact("whole_shillings", "M-Pesa takes whole shillings only", "Risiti refuses a payout that Paystack would accept."),
    Fact(
        "resend_otp_reason",
        "A transfer's password is sent again with the `reason` `transfer`. "
        "The OpenAPI file has that as the default, and `resend_otp` in its example",
        "The call gets 502, or the new password is refused. The payout can still be cancelled.",
    ),
    Fact(
        "rate_limits",
        "Rate limits of 600 calls a minute live and 100 in test mode",
        "Queries are throttled and tried again.",
    ),
    Fact(
        "effective_amount",
        "`effective_amount` is what reaches the bank. No example with `deductions` is published, "
        "so Risiti takes them to be `total_amount` less that",
        "The bank's credit does not match, and the settlement stays in transit.",
    ),
    Fact(
        "settles_to_bank",
        "Every listed settlement goes to the bank. "
        "Paystack can be asked to settle to the balance instead, and how it lists that is not known",
        "Such a settlement stays in transit, and the balance differs by its amount.",
    ),
    Fact(
        "settlement_narration",
        "The bank's narration has `PSTK_` and the settlement's `id`",
        "The credit is matched by its amount and date alone.",
    ),
    Fact(
        "top_up_wording",
        'The ledger says "top up" in a top-up\'s `model_responsible` or `reason`. '
        "This is a guess: no example is published",
        "The top-up is not booked, and shows as a difference in the balance. "
        "So does a top-up's fee, or stamp duty that is charged apart.",
    ),
    Fact(
        "accounts_name_their_customer",
        "A customer's dedicated accounts are listed with `assigned` and the customer's `id`",
        "A lost reply leads to a second account, and closing one does nothing at Paystack.",
    ),
    Fact(
        "customer_takes_a_name",
        "`PUT /customer/{code}` adds a name to a customer who has only paid at a checkout",
        "Their virtual account is refused. Add the name in the dashboard.",
    ),
)
