from datetime import datetime, timedelta

from tests.support.trials import Scenario


def _other_records(departing):
    def deposit(body):
        record = body["data"]
        local = datetime.fromisoformat(record["created"]) + timedelta(hours=2)
        record |= {"created": f"{local:%Y-%m-%dT%H:%M:%S}", "providerTransactionId": "rw/7", "amount": "101.00"}

    def enveloped(body):
        record = dict(body)
        body.clear()
        body["data"] = record

    departing.replies("/deposits/", deposit)
    departing.callback_bodies(enveloped)


def _refund_without_metadata(departing):
    departing.replies("/refunds/", lambda body: body["data"].update(metadata={}))


SCENARIOS = [
    Scenario(
        "deposits",
        ("amount_as_asked", "created_in_utc", "callback_is_bare_record", "operator_code_shape"),
        _other_records,
        ("payment",),
    ),
    Scenario("refunds", ("refund_keeps_metadata",), _refund_without_metadata, ("payment", "refund")),
]
