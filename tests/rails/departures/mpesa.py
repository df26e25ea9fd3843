from datetime import datetime, timedelta

from risiti.testing.sandbox.mpesa.simulator import Registration
from tests.support.trials import Scenario

STEPS = ("payment", "pull", "payout")
TILL = {"shortcode": "600100", "store_number": "600200", "till_number": "600300", "nominated_number": "0700000009"}


def _hashes_phones(departing):
    connection = departing.connection
    departing.simulator.registrations[connection.account] = Registration(connection.webhook_url, hashes_phones=True)


def _paybill(departing):
    def callback(body):
        if "Body" in body:
            items = {each["Name"]: each for each in body["Body"]["stkCallback"]["CallbackMetadata"]["Item"]}
            items["PhoneNumber"]["Value"] = "2547 ***** 001"
        elif "Result" in body:
            body["Result"]["OriginatorConversationID"] = "1236-7134259-1"
        else:
            in_utc = datetime.strptime(body["TransTime"] + "Z", "%Y%m%d%H%M%S%z") - timedelta(hours=3)
            body |= {"TransTime": f"{in_utc:%Y%m%d%H%M%S}", "BillRefNumber": "254700000001", "MSISDN": "ab" * 32}

    def pull(body):
        for row in body.get("Response", [[]])[0]:
            row |= {"transactionId": "UAA1000001", "trxDate": row["trxDate"].replace("+03:00", "+00:00")}

    departing.callback_bodies(callback)
    departing.replies("/pulltransactions/v1/query", pull)


def _till(departing):
    def another_number(body):
        if "BusinessShortCode" in body:
            body["BusinessShortCode"] = "600999"

    refusal = {"errorCode": "400.002.02", "errorMessage": "Bad Request - Invalid RecieverIdentifierType"}
    departing.patch(departing.simulator.pull, "finds_nothing", True)
    departing.callback_bodies(another_number)
    departing.replies("/b2b/", lambda _: (400, refusal))


SCENARIOS = [
    Scenario(
        "paybill",
        (
            *("nairobi_times", "pull_times", "one_code", "callback_phone"),
            *("phone_hash", "reference_comes_back", "b2c_bears_our_id"),
        ),
        _paybill,
        STEPS,
        credentials={"c2b_version": "v1"},
        prepare=_hashes_phones,
    ),
    Scenario(
        "till",
        ("confirmation_names_store", "pull_lists_store", "till_receiver_type"),
        _till,
        STEPS,
        credentials=TILL,
        options={"payout": {"till": "700100"}},
    ),
]
