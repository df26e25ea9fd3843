import hashlib
from datetime import datetime, timedelta

from risiti.testing.sandbox.monnify.envelope import LAGOS
from tests.support.trials import Scenario

_DAY_FIRST = "%d/%m/%Y %I:%M:%S %p"


def _refusal(status, words):
    return lambda _: (status, {"requestSuccessful": False, "responseCode": "99", "responseMessage": words})


def _an_account_with_a_past(departing):
    """It has a refund and a transfer to list, and its payers bear the fee."""
    simulator, connection = departing.simulator, departing.connection
    simulator.plan.payer_bears_fee = True
    # On a date such as 1 January, nothing shows whether the day or the month comes first.
    soon = [(simulator.clock.now() + timedelta(hours=hours)).astimezone(LAGOS) for hours in (0, 1)]
    if any(each.day == each.month for each in soon):
        simulator.clock.advance(timedelta(days=2))

    async def past():
        simulator.take_back(await simulator.deposit(connection.account, 50_000, "earlier"))

    simulator.spawn(past())
    simulator.open_payout(
        id="earlier-transfer",
        account=connection.account,
        amount_minor=50_000,
        currency="NGN",
        destination="058/0123456789",
        request={"narration": "Pay", "sourceAccountNumber": simulator.wallets[connection.account]},
    )


def _otherwise(departing):
    def plain_hash(callback):
        secret = departing.simulator.secret_keys[departing.connection.account]
        callback.headers["monnify-signature"] = hashlib.sha512(secret.encode() + callback.body).hexdigest()

    def month_first_in_utc(body):
        if (payment := body.get("responseBody", {})).get("paidOn"):
            in_lagos = datetime.strptime(payment["paidOn"], _DAY_FIRST).replace(tzinfo=LAGOS)
            payment["paidOn"] = f"{in_lagos - timedelta(hours=1):%m/%d/%Y %I:%M:%S %p}"

    def only_what_was_paid_with_its_fee(body):
        listed = body["responseBody"]
        listed["content"] = [row | {"amount": row["amount"] + 1.5} for row in listed["content"] if row["completed"]]

    def rows_without(name):
        def edit(body):
            for row in body.get("responseBody", {}).get("content", ()):
                del row[name]

        return edit

    departing.callback_bodies(lambda body: body["eventData"].pop("metaData", None), plain_hash)
    departing.replies("/transactions/query", month_first_in_utc)
    departing.replies("/transactions/search", only_what_was_paid_with_its_fee)
    departing.replies("/refunds", rows_without("refundAmount"))
    departing.replies("/single/transactions", rows_without("status"))


def _other_refusals(departing):
    departing.replies("/account/validate", _refusal(500, "Could not validate the account"))
    departing.replies("/single/summary", _refusal(404, "No such record"))


SCENARIOS = [
    Scenario(
        "collections",
        (
            *("hmac_signature", "meta_data_echoed", "lagos_time", "day_first"),
            *("listed_sum_is_asked", "listed_refund_fields", "listed_transfer_fields"),
        ),
        _otherwise,
        ("payment", "decline", "query", "pull"),
        prepare=_an_account_with_a_past,
    ),
    Scenario("check", ("unknown_account_status", "unknown_transfer_words"), _other_refusals, ("check",)),
]
