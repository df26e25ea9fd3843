from datetime import UTC

from tests.support.trials import Scenario


def _otherwise(departing):
    def callback(body):
        body["timestamp"] = f"{departing.simulator.clock.now().astimezone(UTC):%Y-%m-%d %H:%M:%S}"
        if body["status"] == "completed":
            body |= {"status": "success", "amount": body["amount"] * 100, "mpesa_receipt_number": "TUMA00000012345"}
        else:
            body |= {"result_code": 402, "checkout_request_id": "req_00000001"}

    departing.callback_bodies(callback, lambda each: each.headers.update({"X-Tuma-Signature": "ab" * 32}))


SCENARIOS = [
    Scenario(
        "callbacks",
        (
            *("signs_of_payment", "amount_in_shillings", "receipt_form", "callback_id"),
            *("nairobi_times", "mpesa_result_codes", "unsigned_callbacks"),
        ),
        _otherwise,
        ("payment", "decline"),
    )
]
