from tests.support.trials import Scenario


def _other_results(departing):
    def result(body):
        if body.get("status") == "SUCCESSFUL":
            body |= {"financialTransactionId": "GH-7", "amount": "2"}
        elif body.get("status") == "FAILED":
            body["status"] = "REJECTED"

    departing.replies("/requesttopay/", result)
    departing.callback_bodies(lambda body: body.pop("externalId"))


def _other_gateway(departing):
    departing.replies("/requesttopay/", lambda _: (200, {"status": "PENDING"}))
    departing.replies("/disbursement/token", lambda _: (401, {"error": "invalid_client"}))


SCENARIOS = [
    Scenario("check", ("one_api_user", "unknown_id_not_found"), _other_gateway, ("check",)),
    Scenario(
        "prompts",
        ("decline_is_failed", "callback_has_external_id", "transaction_id_shape", "iso_decimals"),
        _other_results,
        ("payment", "decline"),
        credentials={"target_environment": "mtnghana"},
        options={"currency": "GHS", "phone": "+233241000101", "amount_minor": 150, "payout": None},
    ),
]
