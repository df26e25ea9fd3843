from tests.support.trials import Scenario


def _refusal(code):
    return lambda _: (200, {"status": {"response_code": code, "success": False, "message": "Refused"}})


def _other_results(departing):
    def enquiry(body):
        if not (told := body.get("data", {}).get("transaction")):
            body["status"]["response_code"] = "DP008001013"
        elif told["status"] == "TS":
            told["airtel_money_id"] = "zm/7"
        elif told["status"] == "TF":
            told["status"] = "TC"

    departing.replies("/standard/v1/payments/", enquiry)
    departing.callback_bodies(lambda body: body.update(body.pop("transaction")))


def _other_signatures(departing):
    departing.replies("/merchant/v2/payments", _refusal("DP00800001026"))
    departing.replies("/standard/v2/disbursements", _refusal("DP00900001016"))


SCENARIOS = [
    Scenario(
        "prompts",
        ("unknown_id_not_found", "status_words", "callback_has_our_id", "money_id_shape"),
        _other_results,
        ("check", "payment", "decline"),
    ),
    Scenario(
        "signatures",
        ("unsigned_v2_payouts", "signing_key_padding"),
        _other_signatures,
        ("payment", "payout"),
        credentials={"message_signing": True},
    ),
]
