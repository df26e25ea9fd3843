from datetime import datetime, timedelta

from risiti.testing.sandbox.flutterwave import simulator as flutterwave
from risiti.testing.sandbox.flutterwave.envelope import page_of
from tests.support.trials import Scenario

_SENDER = {
    "sender_name": "A SHOP",
    "sender_country": "KE",
    "sender_phone": "254700000009",
    "sender_address": "1 Market Street",
}


def _refusal(words):
    return lambda _: (400, {"status": "error", "message": words, "data": None})


def _an_account_with_a_past(departing):
    """It has a refund and a chargeback to list."""
    simulator, account = departing.simulator, departing.connection.account

    async def past():
        refunded, disputed = [await simulator.deposit(account, minor, "earlier") for minor in (50_000, 60_000)]
        simulator.take_back(refunded)
        simulator.outgoing.open_chargeback(disputed, 60_000)

    simulator.spawn(past())


def _otherwise(departing):
    def v4(body):
        if body.pop("event", None):
            body["type"] = "charge.completed"

    def in_lagos_time_and_without_the_net(body):
        if paid := body["data"]:
            paid["created_at"] = (datetime.fromisoformat(paid["created_at"]) + timedelta(hours=1)).isoformat()
            del paid["amount_settled"]

    def rows_name_no_payment(body):
        for row in body["data"] if isinstance(body["data"], list) else ():
            del row["transaction_id"]

    def in_other_words(body):
        if isinstance(body["data"], dict):
            body["data"] |= {"comments": None, "status": "successful"}

    departing.callback_bodies(v4)
    departing.replies("verify", in_lagos_time_and_without_the_net)
    departing.replies("/refunds", rows_name_no_payment)
    departing.replies("/chargebacks", rows_name_no_payment)
    departing.replies("/refunds/", in_other_words)


def _other_filters(departing):
    """A list by `tx_ref` is empty, a list of refunds takes no days, and an unknown payment has other words."""
    departing.replies(
        "/verify_by_reference", lambda body: None if body["data"] else _refusal("Invalid reference")(body)
    )
    departing.patch(
        flutterwave,
        "page_of",
        lambda request, rows, view, tx_ref, **filters: page_of(request, [] if tx_ref else rows, view, **filters),
    )
    departing.replies("/refunds", _refusal("from is not allowed"))


def _payout(name, facts, refusal, currency, **destination):
    def depart(departing):
        departing.replies("/transfers", _refusal(refusal))
        departing.simulator.plan.payout = "waits"

    options = {"currency": currency, "payout": destination | {"name": "A SUPPLIER"}}
    return Scenario(name, facts, depart, ("payout",), _SENDER, options)


SCENARIOS = [
    Scenario(
        "collections",
        (
            *("v3_webhooks", "utc_time", "amount_settled"),
            *("refund_rows_name_payment", "chargeback_rows_name_payment", "refund_keeps_comments", "refund_moves_on"),
        ),
        _otherwise,
        ("payment", "pull", "refund"),
        prepare=_an_account_with_a_past,
    ),
    Scenario(
        "filters",
        ("unknown_payment_words", "lists_by_reference", "lists_take_days"),
        _other_filters,
        ("check", "payment", "query", "pull"),
    ),
    _payout(
        "wallet",
        ("wallet_codes", "meta_is_object"),
        "Invalid bank code, and meta must be an array",
        "KES",
        phone="+254700000001",
        network="mpesa",
    ),
    _payout(
        "tanzania",
        ("tanzanian_sender",),
        "meta.sender_id_number is required",
        "TZS",
        bank_code="TZ003",
        branch_code="TZ00301",
        account="0123456789",
    ),
]
