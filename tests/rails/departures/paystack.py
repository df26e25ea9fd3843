from tests.support.trials import Scenario


def _payer_bears_the_fee(departing):
    departing.simulator.plan.payer_bears_fee = True


def _otherwise(departing):
    def fee_included(body):
        if body.get("data"):
            body["data"]["requested_amount"] = body["data"]["amount"]

    def note_replaced(body):
        for row in body["data"] if isinstance(body["data"], list) else [body["data"]]:
            row["merchant_note"] = "Refund"

    departing.replies("/transaction/verify", fee_included)
    departing.replies("/refund", note_replaced)


def _payout(fact, refusal, **destination):
    def depart(departing):
        departing.replies("/transferrecipient", lambda _: (400, {"status": False, "message": refusal}))

    return Scenario(fact, (fact,), depart, ("payout",), options={"currency": "KES", "payout": destination})


SCENARIOS = [
    Scenario(
        "collections",
        ("requested_amount", "refund_keeps_note"),
        _otherwise,
        ("payment", "query", "pull", "refund"),
        prepare=_payer_bears_the_fee,
    ),
    _payout("kepss_recipients", "Invalid recipient type", bank_code="68", account="0123456789", name="A SUPPLIER"),
    _payout("business_recipients", "Invalid recipient type", till="123456", name="A SUPPLIER"),
    _payout("local_wallet_number", "Account number is invalid", phone="+254700000001", name="A SUPPLIER"),
]
