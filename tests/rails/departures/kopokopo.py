import hmac

from tests.support.trials import Scenario


def _otherwise(departing):
    def callback(body):
        event = body["data"]["attributes"].get("event", {}) if "data" in body else body["event"]
        if event.get("errors"):
            event["errors"] = "The customer said no"
        elif "topic" in body:
            event["resource"]["hashed_sender_phone"] = "ab" * 32
        elif resource := event.get("resource"):
            resource["till_number"] = "K999999"
            resource["origination_time"] = resource["origination_time"].replace("+03:00", "Z")

    def sign_all_but_a_decline(callback):
        key = departing.connection.credentials["api_key"].encode()
        callback.headers["X-KopoKopo-Signature"] = hmac.digest(key, callback.body, "sha256").hex()
        if b'"Failed"' in callback.body:
            del callback.headers["X-KopoKopo-Signature"]

    def another_reference(body):
        for row in body["data"]["attributes"].get("transactions", []):
            row["resource"]["reference"] = "1614167265"

    departing.callback_bodies(callback, sign_all_but_a_decline)
    departing.replies("/polling/", another_reference)


SCENARIOS = [
    Scenario(
        "collections",
        (
            *("results_are_signed", "result_names_till", "true_times"),
            *("listing_has_prompts", "decline_wording", "phone_hash"),
        ),
        _otherwise,
        ("payment", "decline", "pull"),
    )
]
